"""Alerts for the empty shelves that final orders cannot prevent."""

import numpy as np
import polars as pl

from shelfcast.models.core.alerts import alerts
from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.following import distinct
from shelfcast.models.core.ordering.ranges import Ranges
from shelfcast.models.core.ordering.reasons import Reason
from shelfcast.models.core.ordering.schedule import first_from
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
    stores, which = distinct(world.rows.store[rows])
    first = first_from(world.traffic.open_days(stores, AHEAD_DAYS))
    first = first[which, np.minimum(expiry, AHEAD_DAYS)]
    fields = world.catalog.fields(stores[which], world.rows.item[rows])
    bare = first < np.minimum(following, AHEAD_DAYS)
    if not (bare := bare & ~Ranges(world, rows, fields).on(first).stopped).any():
        return None
    rows, today = rows[bare], world.today_of(rows[bare])
    message = pl.format(
        "No delivery reaches {} within the item's shelf life. The next comes on {}.",
        *(pl.Series((today + days[bare]).astype("datetime64[D]")) for days in (first, following)),
    )
    subjects = pl.DataFrame(world.ids(rows) | {"at": world.as_of(rows)})
    return alerts("uncovered_day", subjects.with_columns(message=message))


def costly_waits(world: World, rows: Array, finals: pl.DataFrame) -> pl.DataFrame | None:
    """For each supplier's order that waits though some of its items will run out."""
    lacking = finals["cover_demand"].to_numpy() - finals["usable_stock"].to_numpy()
    if not (cut := (finals["supplier_adjustment"].to_numpy() < 0) & (lacking >= 1)).any():
        return None
    subjects = finals.select("supplier_id", "delivery_date", "reasons").filter(cut)
    subjects = subjects.with_columns(**world.ids(rows[cut]), at=world.as_of(rows[cut]))
    short = subjects.filter(pl.col("reasons").list.contains(Reason.SUPPLIER_WAIT.value))
    orders = short.group_by("store_id", "at", "supplier_id", "delivery_date", maintain_order=True)
    message = pl.format(
        "The order from supplier {} for {} waits, as its minimum costs more to reach than it earns,"
        " or a maximum puts it out of reach. Items that are expected to run out: {}.",
        "supplier_id",
        "delivery_date",
        "len",
    )
    return alerts("below_minimum", orders.len().with_columns(message=message))
