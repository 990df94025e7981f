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
# About a twentieth of a second's work, since sales wait meanwhile. Fewer cost more for each row.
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
        self._left = np.empty(0, np.intp)

    def heed(self, tick: Tick) -> None:
        """Only a live service's today is worth it: nobody sees the days of a backlog or replay."""
        self._is_live = not tick.simulated and tick.wall is not None and tick.wall - tick.at < DAY

    def project_slice(self) -> bool:
        """Project a few of the rows that are due. False if there are none."""
        if not (self._is_live and self._outbox.enabled and self._scoring.forecaster):
            return False
        if not len(self._left):
            self._left = self._take_due()
        if (rows := next(self._orders.groups.chunks(self._left, _ROWS_AT_ONCE), None)) is None:
            return False
        self._left = np.setdiff1d(self._left, rows, assume_unique=True)
        self._project(rows)
        return True

    def project_all(self) -> None:
        if self._outbox.enabled and self._scoring.forecaster:
            for rows in self._orders.groups.chunks(np.arange(len(self._world.rows)), CHUNK_ROWS):
                self._project(rows)

    def _take_due(self) -> Array:
        """The rows of a few stores that are due, which then count as projected."""
        world, made = self._world, self._made
        made.grow(len(world.stores))
        np.add.at(made.rows, world.rows.store[self._counted :], 1)
        self._counted = len(world.rows)
        due = (made.day != world.stores.today) | (made.rows > _GROWTH * made.rows_then)
        stores = np.flatnonzero(due)
        stores = stores[np.cumsum(made.rows[stores]) - made.rows[stores] < CHUNK_ROWS]
        made.day[stores], made.rows_then[stores] = world.stores.today[stores], made.rows[stores]
        return world.rows.of_stores(stores) if len(stores) else stores

    def _project(self, rows: Array) -> None:
        forecast = self._scoring.forecast(rows)
        self._outbox.add("projections", project(self._world, self._orders, rows, forecast))
