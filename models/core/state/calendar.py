"""Holidays, closures, missed deliveries and weather, by store and day."""

from functools import lru_cache

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS, HORIZON_DAYS
from shelfcast.models.core.memo import Memo
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.named_days import a_year_before, public_holidays
from shelfcast.models.core.state.names import Facts, pair_keys
from shelfcast.models.core.state.part import Part
from shelfcast.models.core.state.stores import Stores

FLAGS = ("holiday", "closed", "no_delivery")
FIELDS = (*FLAGS, "temperature", "precipitation")
AHEAD_DAYS = 96
_WINDOW = np.arange(1 - HISTORY_DAYS, AHEAD_DAYS)
_STALE = -1


class _Days(Facts):
    values = Column("values", np.float64, fill=np.nan, fields=FIELDS)
    stated_at = Column("stated_at", np.int64, fields=FIELDS)


class StoreCalendar(Part):
    """Flags are boolean; unknown weather is NaN. An event overrules the country's holidays."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self.days = _Days("calendar")
        self._last_year: Memo[Array] = Memo()
        self.revision = 0  # counts the changes, for what is derived from the calendar
        self.restored()

    def restored(self) -> None:
        # Each field by store and day, and the `_cases` that each store's days were made for.
        shape = (len(self._stores), len(_WINDOW))
        self._window = {name: np.zeros(shape, bool if name in FLAGS else float) for name in FIELDS}
        self._made_for = np.full(len(self._stores), _STALE)
        self.changed()

    def stores_added(self) -> None:
        self.restored()

    def changed(self) -> None:
        """Call when a store changes its day or its country."""
        self._is_current, self.revision = False, self.revision + 1

    def update(self, stores: Array, at: Array, events: pl.DataFrame) -> None:
        values = np.full((events.height, len(FIELDS)), np.nan)
        for place, name in enumerate(FIELDS):
            if name in events:
                values[:, place] = events[name].cast(pl.Float64).to_numpy()
        self.days.merge(pair_keys(stores, events["date"].cast(pl.Int32).to_numpy()), at, values)
        self._made_for[stores if stores.min() >= 0 else slice(None)] = _STALE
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
        memo = self._last_year.given((cases := self._cases()).tobytes())
        if not memo:
            distinct, which = self._distinct(cases)
            days = [
                [a_year_before(country, today + n) for n in range(HORIZON_DAYS)]
                for country, today in distinct
            ]
            memo[None] = np.array(days, np.int32).reshape(-1, HORIZON_DAYS, 2)[which]
        return memo[None]

    def _cases(self) -> Array:
        """Each store's country and today, as one number."""
        return pair_keys(self._stores.country_numbers()[0], self._stores.today.view(np.uint32))

    def _distinct(self, cases: Array) -> tuple[list[tuple[str, int]], Array]:
        names = ["", *self._stores.country_numbers()[1]]
        distinct, which = np.unique(cases, return_inverse=True)
        countries, days = (distinct >> 32).tolist(), distinct.astype(np.int32).tolist()
        return [(names[n], today) for n, today in zip(countries, days, strict=True)], which

    def _field(self, name: str) -> Array:
        if not self._is_current:
            cases = self._cases()
            if len(stores := np.flatnonzero(self._made_for != cases)):
                self._make(stores, cases[stores])
            self._made_for, self._is_current = cases, True
        return self._window[name]

    def _make(self, stores: Array, cases: Array) -> None:
        values = np.full((len(stores), len(_WINDOW), len(FIELDS)), np.nan)
        distinct, which = self._distinct(cases)
        values[:, :, FIELDS.index("holiday")] = np.array([_public(*c) for c in distinct])[which]
        first = self._stores.today[stores] + _WINDOW[0]
        edges = np.maximum(first, 0), np.maximum(first + len(_WINDOW), 0)
        for scope in (-1, stores):
            entries, places = self.days.between(*(pair_keys(scope, days) for days in edges))
            cells = places, (self.days.key[entries] & 0xFFFFFFFF) - first[places]
            stated = self.days.values[entries]
            values[cells] = np.where(np.isnan(stated), values[cells], stated)
        for place, name in enumerate(FIELDS):
            field = values[:, :, place]
            self._window[name][stores] = field == 1 if name in FLAGS else field


@lru_cache(maxsize=256)
def _public(country: str, today: int) -> Array:
    """Which days of the window are public holidays."""
    days = np.maximum(today + _WINDOW, 0)
    first, last = days[[0, -1]].astype("datetime64[D]").astype("datetime64[Y]").astype(int).tolist()
    found = np.zeros(len(days), bool)
    for year in range(first, last + 1) if country else ():
        found |= np.isin(days, public_holidays(country, 1970 + year))
    return found
