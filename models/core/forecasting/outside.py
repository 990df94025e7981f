"""The retailer's own forecasts, from `forecast` events."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, expand_ranges, last_per_group
from shelfcast.models.core.clock import HORIZON_DAYS, MINUTE
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.names import Keyed, pair_keys
from shelfcast.models.core.state.part import Part
from shelfcast.schemas.events import MAX_FORECAST_DAYS

_BLOCK_DAYS = 16
_FURTHEST_DAYS = 2 * MAX_FORECAST_DAYS
_BLOCK_MASK = 0xFFFFFFFF


class _Blocks(Keyed):
    """By row and block of days."""

    units = Column("units", np.float32, _BLOCK_DAYS, np.nan)
    made_at = Column("made_at", np.int64, _BLOCK_DAYS)


class Outside(Part):
    """It takes no memory for a store-item that gets no such event."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.blocks = _Blocks("outside_forecasts")

    def record(self, rows: Array, at: Array, events: pl.DataFrame) -> None:
        """The latest statement for a day holds."""
        world, blocks = self._world, self.blocks
        starts, lengths = events["start"].to_physical(), events["units"].list.len()
        days, event = expand_ranges(*(v.to_numpy().astype(np.int64) for v in (starts, lengths)))
        units = events["units"].explode().to_numpy()
        # The forecast of a pack's barcode must not replace that of the item it sells as.
        own = world.catalog.item_numbers(events["item_id"]) == world.rows.item[rows]
        ahead = days - world.today_of(rows)[event]
        kept = own[event] & (ahead >= 0) & (ahead < _FURTHEST_DAYS)
        days, event, units = days[kept], event[kept], units[kept]
        if not len(days):
            return
        entries = blocks.add(pair_keys(rows[event], days // _BLOCK_DAYS))
        cells = entries * np.int64(_BLOCK_DAYS) + days % _BLOCK_DAYS
        last = last_per_group(cells, at[event])
        last = last[at[event[last]] >= blocks.made_at.reshape(-1)[cells[last]]]
        blocks.units.reshape(-1)[cells[last]] = units[last]
        blocks.made_at.reshape(-1)[cells[last]] = at[event[last]]

    def ahead(self, rows: Array) -> tuple[Array, Array]:
        """[HORIZON_DAYS, rows]: units, NaN where there is no forecast, and its age in minutes."""
        blocks, today = self.blocks, self._world.today_of(rows)
        if not len(blocks):
            nothing = np.full((HORIZON_DAYS, len(rows)), np.nan, np.float32)
            return nothing, nothing
        first, start = np.divmod(today, _BLOCK_DAYS)
        entries = np.array([blocks.find(pair_keys(rows, first + later)) for later in (0, 1)])
        later, place = np.divmod(start + np.arange(HORIZON_DAYS)[:, None], _BLOCK_DAYS)
        entry = np.take_along_axis(entries, later, axis=0)
        units = np.where(entry >= 0, blocks.units[entry, place], np.float32("nan"))
        return units, (self._world.as_of(rows) - blocks.made_at[entry, place]) // MINUTE

    def forget_old(self, today: int) -> None:
        self.blocks.keep(self.blocks.key & _BLOCK_MASK >= today // _BLOCK_DAYS)
