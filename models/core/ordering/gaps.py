"""Alerts for the empty shelves that final orders cannot prevent."""

import numpy as np
import polars as pl

from shelfcast.models.core.alerts import alerts
from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.ranges import Ranges
from shelfcast.models.core.ordering.reasons import Reason
from shelfcast.models.core.ordering.terms import shelf_lives
from shelfcast.models.core.state.calendar import AHEAD_DAYS


def uncovered_days(world: World, rows: Array, finals: pl.DataFrame) -> pl.DataFrame | None:
    """For each order that expires before the next delivery, the first open day in between."""
    delivery, following = (
        finals[name].to_physical().to_numpy() - world.today_of(rows)
        for name in ("delivery_date", "next_delivery_date")
    )
    expiry = delivery + shelf_lives(world, rows)
    if not (short := expiry < following).any():
        return None
    rows, expiry, following = rows[short], expiry[short], following[short]
    stores, days = world.rows.store[rows], np.arange(AHEAD_DAYS)
    bare = world.traffic.open_days(np.arange(len(world.stores)), AHEAD_DAYS)[stores]
    bare &= (days >= expiry[:, None]) & (days < following[:, None])
    first, fields = bare.argmax(axis=1), world.catalog.fields(stores, world.rows.item[rows])
    stopped = np.any(list(Ranges(world, rows, fields).on(first).stops.values()), axis=0)
    message = pl.format(
        "No delivery reaches {} within the item's shelf life. The next comes on {}.",
        pl.Series((world.today_of(rows) + first).astype("datetime64[D]")),
        finals["next_delivery_date"].filter(short),
    )
    subjects = pl.DataFrame(world.ids(rows) | {"at": world.as_of(rows)})
    subjects = subjects.with_columns(message=message).filter(bare.any(axis=1) & ~stopped)
    return alerts("uncovered_day", subjects)


def costly_waits(world: World, rows: Array, finals: pl.DataFrame) -> pl.DataFrame | None:
    """For each supplier's order that waits though some of its items will run out."""
    if not (finals["supplier_adjustment"] < 0).any():
        return None
    subjects = finals.with_columns(**world.ids(rows), at=world.as_of(rows))
    waits = pl.col("reasons").list.contains(Reason.SUPPLIER_WAIT.value)
    short = subjects.filter(waits & (pl.col("cover_demand") - pl.col("usable_stock") >= 1))
    orders = short.group_by("store_id", "at", "supplier_id", "delivery_date", maintain_order=True)
    message = pl.format(
        "The order from supplier {} for {} waits, as its minimum costs more to reach than it earns."
        " Items that are expected to run out: {}.",
        "supplier_id",
        "delivery_date",
        "len",
    )
    return alerts("below_minimum", orders.len().with_columns(message=message))
