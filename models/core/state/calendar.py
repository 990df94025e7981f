"""Holidays, closures, missed deliveries and weather, by store and day."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS, HORIZON_DAYS
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.named_days import a_year_before, public_holidays
from shelfcast.models.core.state.names import Facts, pair_keys
from shelfcast.models.core.state.part import Part
from shelfcast.models.core.state.stores import Stores

FLAGS = ("holiday", "closed", "no_delivery")
FIELDS = (*FLAGS, "temperature", "precipitation")
AHEAD_DAYS = 96


class _Days(Facts):
    values = Column("values", np.float64, fill=np.nan, fields=FIELDS)
    stated_at = Column("stated_at", np.int64, fields=FIELDS)


class StoreCalendar(Part):
    """Flags are boolean; unknown weather is NaN. An event overrules the country's holidays."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self.days = _Days("calendar")
        self._window: dict[str, Array] = {}
        self.revision = 0  # counts the changes, for what is derived from the calendar

    def restored(self) -> None:
        self.changed()

    def stores_added(self) -> None:
        self.changed()

    def changed(self) -> None:
        """Call when a store changes its day or its country."""
        self._window, self.revision = {}, self.revision + 1

    def update(self, stores: Array, at: Array, events: pl.DataFrame) -> None:
        values = events.select(
            (pl.col(name) if name in events.columns else pl.lit(None)).cast(pl.Float64).alias(name)
            for name in FIELDS
        )
        days = events["date"].to_physical().to_numpy()
        self.days.merge(pair_keys(stores, days), at, values.to_numpy())
        self.changed()

    def forget_old(self, today: int) -> None:
        self.days.keep(self.days.key & 0xFFFFFFFF >= today - HISTORY_DAYS)

    def past(self, name: str) -> Array:
        """[stores, HISTORY_DAYS]: today, then each day before."""
        return self._field(name)[:, HISTORY_DAYS - 1 :: -1]

    def ahead(self, name: str) -> Array:
        """[stores, AHEAD_DAYS]: today, then each day after."""
        return self._field(name)[:, HISTORY_DAYS - 1 :]

    def last_year(self) -> Array:
        """[stores, HORIZON_DAYS, 2]: `a_year_before` of today and of each day after."""
        if "last_year" not in self._window:
            self._field("holiday")
            countries, names = self._stores.country_numbers()
            cases, which = np.unique(
                np.column_stack([countries, self._stores.today]), axis=0, return_inverse=True
            )
            days = [
                [a_year_before([*names, ""][country], today + n) for n in range(HORIZON_DAYS)]
                for country, today in cases.tolist()
            ]
            matches = np.array(days, np.int32).reshape(-1, HORIZON_DAYS, 2)
            self._window["last_year"] = matches[which]
        return self._window["last_year"]

    def _field(self, name: str) -> Array:
        if not self._window:
            clocks = self._stores.clocks
            days = np.maximum(clocks.today[:, None] + np.arange(1 - HISTORY_DAYS, AHEAD_DAYS), 0)
            values = self.days.for_store(np.arange(len(clocks))[:, None], days)
            self._window = dict(zip(FIELDS, np.moveaxis(values, -1, 0), strict=True))
            holiday = self._window["holiday"]
            self._window["holiday"] = np.where(np.isnan(holiday), self._public(days), holiday)
            self._window |= {flag: self._window[flag] == 1 for flag in FLAGS}
        return self._window[name]

    def _public(self, days: Array) -> Array:
        found = np.zeros(days.shape, bool)
        countries, names = self._stores.country_numbers()
        for number, country in enumerate(names):
            own = days[countries == number]
            years = np.unique(own[:, [0, -1]].astype("datetime64[D]").astype("datetime64[Y]"))
            for year in years.astype(np.int64).tolist():
                found[countries == number] |= np.isin(own, public_holidays(country, 1970 + year))
        return found
