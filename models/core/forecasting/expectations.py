"""What was forecast at midnight for the day."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.base_forecast import BaseForecast
from shelfcast.models.core.forecasting.forecast import level_index
from shelfcast.models.core.forecasting.intraday import whole_day
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

_P50, _P80 = level_index(0.5), level_index(0.8)
# Stores in other time zones can be a day apart.
_SLOTS = 2
_FEW_UNITS = np.float32(0.1)


class _OfRow(Columns):
    """These are columns of the `closed_days` table."""

    planned = Column("planned", np.float32, fill=np.nan)
    expected = Column("expected", np.float32, fill=np.nan)
    p50 = Column("p50", np.float32, fill=np.nan)
    p80 = Column("p80", np.float32, fill=np.nan)
    uncorrected_p80 = Column("uncorrected_p80", np.float32, fill=np.nan)
    outside_forecast = Column("outside_forecast", np.float32, fill=np.nan)


class _OfItem(Columns):
    """Sums over the shard's stores, in thousandths. A day's slot is the day modulo _SLOTS."""

    day = Column("day", np.int32, _SLOTS, -1)
    expected = Column("expected", np.int64, _SLOTS)
    usual = Column("usual", np.int64, _SLOTS)


class Expectations(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.of_row = _OfRow("expectations", Per.STORE_ITEM)
        self.of_item = _OfItem("item_expectations", Per.ITEM)

    def clear(self, rows: Array) -> None:
        for name in self.of_row.declared:
            self.of_row[name][rows] = np.nan

    def freeze(self, rows: Array, base: BaseForecast, uncorrected: Array, outside: Array) -> None:
        """`uncorrected` is today's quantiles without online learning."""
        frozen, sums, today = self.of_row, self.of_item, self._world.today_of(rows)
        frozen.expected[rows] = mean = base.mean_today()
        frozen.planned[rows] = mean / np.exp(base.cause_logs(1)[2:, 0].sum(axis=0))
        quantiles = whole_day(base.steps(1)[0], base.trait()["in_pieces"])
        frozen.p50[rows], frozen.p80[rows] = quantiles[[_P50, _P80]]
        frozen.uncorrected_p80[rows], frozen.outside_forecast[rows] = uncorrected[_P80], outside

        cells = self._world.rows.item[rows] * _SLOTS + today % _SLOTS
        days = sums.day.reshape(-1)
        new = days[cells] != today
        days[cells] = today
        for name, units in (("expected", mean), ("usual", self._usual(rows) * (mean > 0))):
            flat = sums[name].reshape(-1)
            flat[cells[new]] = 0
            np.add.at(flat, cells, (np.nan_to_num(units) * 1000).astype(np.int64))

    def chain_over_own(self, rows: Array) -> Array:
        """How many usual days the item was expected to sell in all stores, over the same here.
        It is 1 where nothing was expected."""
        sums, today = self.of_item, self._world.today_of(rows)
        cell = (self._world.rows.item[rows], today % _SLOTS)
        expected, usual = (sums[name][cell] / 1000 + _FEW_UNITS for name in ("expected", "usual"))
        own = (self.of_row.expected[rows] + _FEW_UNITS) / (self._usual(rows) + _FEW_UNITS)
        is_known = (sums.day[cell] == today) & ~np.isnan(own)
        return np.where(is_known, expected / usual / own, 1).astype(np.float32)

    def _usual(self, rows: Array) -> Array:
        world = self._world
        factor = world.traffic.weekday_factors(1)[world.rows.store[rows], 0]
        units: Array = world.baseline.usual_level(rows) * factor
        return units
