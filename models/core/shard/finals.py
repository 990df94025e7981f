"""Issues final orders, and names every cutoff that passes without one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from shelfcast.models.core.alerts import alerts
from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.log.record import Tick
from shelfcast.models.core.ordering.reasons import Reason
from shelfcast.models.core.ordering.replenishment import Replenishment
from shelfcast.models.core.ordering.schedule import FREEZE_MARGIN
from shelfcast.models.core.ordering.settling import Settling
from shelfcast.models.core.shard.outbox import Outbox, conform
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.part import Part

MISSED = "missed_cutoffs"
_LATE = "The final orders came out after their cutoff, and are held."
_EXPIRED = "The cutoff passed with no final order, and its delivery day is over."
_OVERDUE = "The cutoff has passed with no final order, as the store's clock stands. Check ingest."
_IS_LATE = pl.col("reasons").list.contains(Reason.LATE.value)

# Is given final orders, the instant at which each one's delivery day ends, and the tick.
# Returns those that went out, as they went out.
Publisher = Callable[[pl.DataFrame, Array, Tick], pl.DataFrame]


def as_issued_at(wall: int, finals: pl.DataFrame, expiry: Array) -> pl.DataFrame:
    """Those past their cutoff are held, and those whose delivery day is over are left out."""
    if (wall < expiry).all() and (wall <= finals["order_by"].cast(pl.Int64).to_numpy()).all():
        return finals
    late = (pl.col("order_by").dt.epoch("ms") < wall) & ~_IS_LATE
    reasons = pl.concat_list(pl.lit(Reason.LATE.value), "reasons")
    return finals.filter(wall < expiry).with_columns(
        hold=pl.col("hold") | late, reasons=pl.when(late).then(reasons).otherwise("reasons")
    )


def _at_once(finals: pl.DataFrame, expiry: Array, tick: Tick) -> pl.DataFrame:
    return finals if tick.simulated else as_issued_at(tick.wall or 0, finals, expiry)


class _Service(Columns):
    # Whether a live feed has ever ticked, and whether the last tick was in shadow mode.
    live = Column("live", bool)
    shadow = Column("shadow", bool)


class Finals(Part):
    """The order book follows what `publisher` says went out, not what was worked out here."""

    def __init__(
        self, world: World, orders: Replenishment, settling: Settling, outbox: Outbox
    ) -> None:
        self._settling = settling
        self._world, self._orders, self._outbox = world, orders, outbox
        self.service = _Service("service", size=1)
        self.publisher: Publisher = _at_once

    def heed(self, tick: Tick) -> Tick:
        """A feed that was live stays so, even if ingest has forgotten it."""
        self.service.live[0] |= tick.wall is not None and not tick.simulated
        self.service.shadow[0] = tick.shadow
        return replace(tick, wall=tick.at) if tick.wall is None and self.service.live[0] else tick

    def issue(self, rows: Array, finals: pl.DataFrame, tick: Tick) -> None:
        finals = conform("recommendations", finals, self._outbox.version)
        days = finals["delivery_date"].to_physical().to_numpy().astype(np.int64)
        expiry = self._world.stores.to_utc(self._world.rows.store[rows], (days + 1) * DAY)
        issued = self.publisher(finals, expiry, tick)
        if issued.height < finals.height:
            self._orders.close(rows, finals)
            self._alert(finals.join(issued, "order_id", "anti"), _EXPIRED)
        if issued is finals:
            self._place(rows, finals)
        else:
            self.adopt(issued)
        held = issued["store_id", "order_by", "reasons"].filter(issued["hold"])
        self._alert(held.filter(_IS_LATE), _LATE)
        self._outbox.add("recommendations", issued)

    def adopt(self, finals: pl.DataFrame) -> None:
        """Enters final orders that are out in the order book."""
        world = self._world
        stores = world.stores.ids.find(finals["store_id"])
        rows = world.rows.find_pairs(stores, world.catalog.ids.find(finals["item_id"]))
        if (known := rows >= 0).any():
            self._place(rows[known], finals.filter(known))

    def _place(self, rows: Array, finals: pl.DataFrame) -> None:
        self._orders.place(rows, finals)
        self._settling.note_finals(rows, finals)

    def overdue(self, wall: int) -> pl.DataFrame:
        """Alerts for the cutoffs before `wall` that no tick has reached. It changes nothing."""
        world, rows = self._world, np.empty(0, np.intp)
        if self.service.live[0] and not self.service.shadow[0]:
            behind = np.flatnonzero(world.stores.as_of < wall - FREEZE_MARGIN)
            rows = world.rows.of_stores(behind) if len(behind) else rows
        if not len(rows):
            return pl.DataFrame()
        stores = world.stores.ids_of(world.rows.store[rows])
        due = pl.DataFrame({"store_id": stores, "order_by": self._orders.next_cutoffs(rows)})
        return _missed(due.filter(pl.col("order_by") < wall), _OVERDUE)

    def _alert(self, orders: pl.DataFrame, message: str) -> None:
        if orders.height:
            self._outbox.add("alerts", _missed(orders, message))


def _missed(orders: pl.DataFrame, message: str) -> pl.DataFrame:
    cutoffs = orders.select("store_id", at="order_by").unique(maintain_order=True)
    return alerts(MISSED, cutoffs.with_columns(message=pl.lit(message)))
