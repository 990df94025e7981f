"""A store-item's terms of ordering: the catalog's, and defaults where it is silent."""

from collections.abc import Mapping

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.rule import Terms
from shelfcast.models.core.ordering.schedule import Deliveries
from shelfcast.models.core.state.prices import is_implausible
from shelfcast.schemas.fields import MAX_QUANTITY

DEFAULTS = {
    "case_size": 1,
    "min_cases": 0,
    "max_cases": MAX_QUANTITY,
    "lead_time_days": 1,
    "order_days": 0b1111111,
    "order_cutoff": 14 * 60,
    "shelf_life_days": 1_000_000,
}
# With neither a shelf life nor a cost there is no waste to weigh against the margin.
DEFAULT_SERVICE_LEVEL = 0.8
DEFAULT_MARGIN = 0.4  # of the price
# An item that is sold at or below cost is there to draw shoppers, so it must be on the shelf.
MARGIN_OVER_COST_LIMITS = (0.15, 100)


def or_default(name: str, values: Array) -> Array:
    return np.where(np.isnan(values), DEFAULTS[name], values)


def whole(world: World, name: str, rows: Array) -> Array:
    """One whole-numbered catalog field."""
    values = world.catalog_field(name, rows)
    return or_default(name, values).astype(np.int64)


def shelf_lives(world: World, rows: Array) -> Array:
    """Days on sale, the day of delivery included."""
    return np.maximum(whole(world, "shelf_life_days", rows), 1)


def margin_over_cost(world: World, rows: Array, day: Array, cost: Array) -> Array:
    """At the price planned for `day`, which has the row last. A markdown is no part of it."""
    margin = np.full(day.shape, np.nan)
    if len(costed := np.flatnonzero(~np.isnan(cost))):
        day = np.minimum(day[..., costed], HORIZON_DAYS - 1)
        offers = world.prices.plan(rows[costed], int(day.max()) + 1)
        price = offers.price[np.arange(len(costed)), day]
        usual = world.prices.reference(rows[costed], offers)
        price = np.where(np.isnan(price) | is_implausible(price, usual), usual, price)
        margin[..., costed] = price / np.maximum(cost[costed], 1e-9) - 1
    margin = np.where(np.isnan(margin), DEFAULT_MARGIN / (1 - DEFAULT_MARGIN), margin)
    limited: Array = np.clip(margin, *MARGIN_OVER_COST_LIMITS)
    return limited


def terms_of(world: World, rows: Array, fields: Mapping[str, Array], due: Deliveries) -> Terms:
    life, cost, level = (fields[n] for n in ("shelf_life_days", "unit_cost", "service_level"))
    unweighable = np.isnan(level) & np.isnan(life) & np.isnan(cost)
    return Terms(
        delivery=due.first,
        next_delivery=due.second,
        shelf_life=np.maximum(or_default("shelf_life_days", life), 1).astype(np.int64),
        case_size=or_default("case_size", fields["case_size"]),
        min_cases=or_default("min_cases", fields["min_cases"]),
        max_cases=or_default("max_cases", fields["max_cases"]),
        service_level=np.where(unweighable, DEFAULT_SERVICE_LEVEL, level),
        margin_over_cost=margin_over_cost(world, rows, due.first, cost),
        display=world.displays.capacity(rows, min(int(due.second.max()) + 2, HORIZON_DAYS)),
    )
