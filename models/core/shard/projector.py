"""When the projection is made. Like scoring, it only reads what the log has built."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.log.record import Tick
from shelfcast.models.core.ordering.projection import project
from shelfcast.models.core.ordering.replenishment import Replenishment
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.shard.scoring import CHUNK_ROWS, Scoring
from shelfcast.models.core.state.columns import Column, Columns

# A store that has grown by this much is projected again, as when a new service gets its catalog.
_GROWTH = 1.25
# About a tenth of a second's work, since sales wait meanwhile.
_ROWS_AT_ONCE = 2_048


class _Made(Columns):
    """Per store: the day of its last projection, and its store-items then and now."""

    day = Column("day", np.int32, fill=-1)
    rows_then = Column("rows_then", np.int32)
    rows = Column("rows", np.int32)


class Projector:
    """Nothing is stored, so a service that has just started projects every store."""

    def __init__(
        self, world: World, orders: Replenishment, scoring: Scoring, outbox: Outbox
    ) -> None:
        self._world, self._orders, self._scoring, self._outbox = world, orders, scoring, outbox
        self._made, self._counted, self._is_live = _Made("made"), 0, False

    def heed(self, tick: Tick) -> None:
        """Only a live service's today is worth it: nobody sees the days of a backlog or replay."""
        self._is_live = not tick.simulated and tick.wall is not None and tick.wall - tick.at < DAY

    def catch_up(self) -> None:
        """Project a few of the stores that are due, so that drafts and finals do not wait for the
        whole shard."""
        if not self._is_live:
            return
        made = self._up_to_date()
        due = (made.day != self._world.stores.today) | (made.rows > _GROWTH * made.rows_then)
        if len(stores := np.flatnonzero(due)):
            sizes = made.rows[stores]
            self.project(stores[np.cumsum(sizes) - sizes < _ROWS_AT_ONCE])

    def _up_to_date(self) -> _Made:
        world, made = self._world, self._made
        made.grow(len(world.stores))
        np.add.at(made.rows, world.rows.store[self._counted :], 1)
        self._counted = len(world.rows)
        return made

    def project(self, stores: Array) -> None:
        world, orders = self._world, self._orders
        if not (self._outbox.enabled and self._scoring.forecaster):
            return
        made = self._up_to_date()
        made.day[stores], made.rows_then[stores] = world.stores.today[stores], made.rows[stores]
        for rows in orders.groups.chunks(world.rows.of_stores(stores), CHUNK_ROWS):
            forecast = self._scoring.forecast(rows)
            self._outbox.add("projections", project(world, orders, rows, forecast))
