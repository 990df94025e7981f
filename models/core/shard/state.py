"""All that a shard stores, and how it grows."""

from collections.abc import Mapping

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.replenishment import Replenishment
from shelfcast.models.core.ordering.settling import Settling
from shelfcast.models.core.shard.daily_forecasts import DailyForecasts
from shelfcast.models.core.shard.drafts import Drafts
from shelfcast.models.core.shard.finals import Finals
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.shard.projector import Projector
from shelfcast.models.core.shard.scoring import Scoring
from shelfcast.models.core.shard.slices import Slices
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part
from shelfcast.models.core.state.stored import restore_tables


class _Header(Columns):
    offset = Column("offset", np.int64, fill=-1)
    # The bundle that the log last named, if any.
    model = Column("model", "S128", fill=b"")


class State(Part):
    def __init__(self, world: World, outbox: Outbox, learn_online: bool) -> None:
        self.header = _Header("header", size=1)
        self.world, self.slices = world, Slices()
        self.orders = Replenishment(world)
        self.settling = Settling(world, self.orders)
        self.finals = Finals(world, self.orders, self.settling, outbox)
        self.scoring = Scoring(world, outbox, learn_online)
        self.projector = Projector(world, self.orders, self.scoring, outbox)
        self.drafts = Drafts("drafts", Per.STORE_ITEM)
        self.daily_forecasts = DailyForecasts("daily_forecasts", Per.STORE_ITEM)
        self._sizes = world.sizes()

    def grow(self) -> None:
        """Give every table its rows for new stores, items and store-items."""
        before = self._sizes
        if self.world.sizes() == before:
            return
        self._fill_tables()
        rows = np.arange(before[Per.STORE_ITEM], self._sizes[Per.STORE_ITEM])
        for part in self.parts:
            if self._sizes[Per.STORE] > before[Per.STORE]:
                part.stores_added()
            if len(rows):
                part.rows_added(rows)

    def restore(self, arrays: Mapping[str, Array]) -> None:
        restore_tables(self.tables, arrays)
        self._fill_tables()
        for part in self.parts:
            part.restored()

    def _fill_tables(self) -> None:
        self._sizes = self.world.sizes()
        for table in self.tables:
            table.grow(self._sizes.get(table.per, 0))
