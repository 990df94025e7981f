"""The groups of features that training keeps or drops."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array

IDS = "ids"


@dataclass(frozen=True)
class Group:
    features: tuple[str, ...]
    # One that is particular to a retailer must earn its place; any other must do harm to lose it.
    particular: bool = False
    # A cycle cannot be told from chance until it has come round a few times.
    least_days: int = 0


GROUPS = {
    "baseline": Group(("plan.baseline", "plan.long_baseline")),
    "reference_price": Group(("plan.usual_cut", "lever.deep_cut", "lever.below_dearest")),
    "promotion_types": Group(("lever.open_cut",)),
    "department_sales": Group(("plan.department",)),
    "past_uplift": Group(("plan.uplift", "plan.elasticity", "plan.deal_days")),
    "similar_items": Group(("day.rivals", "plan.rank")),
    "stockpiling": Group(("plan.stockpiled",)),
    "day_of_month": Group(("day.month_sin", "day.month_cos"), particular=True, least_days=120),
    "week_of_year": Group(("day.year_sin", "day.year_cos"), particular=True, least_days=450),
    "long_memory": Group(
        ("plan.long_lift", "plan.long_first_day", "plan.long_promoted", "plan.long_plain"),
        particular=True,
        least_days=120,
    ),
    "last_year": Group(
        ("day.item_last_year", "day.store_last_year"), particular=True, least_days=450
    ),
    "weather": Group(("day.temperature", "day.precipitation"), particular=True),
    IDS: Group((), particular=True),
}
GENERAL = frozenset(name for name, group in GROUPS.items() if not group.particular)


def inputs_named(layout: Mapping[str, int], names: Collection[str]) -> Array:
    """[inputs]: whether each belongs to one of these features."""
    return np.repeat([name in names for name in layout], list(layout.values()))


def inputs_kept(layout: Mapping[str, int], groups: Collection[str]) -> Array:
    dropped = [
        name for each, group in GROUPS.items() if each not in groups for name in group.features
    ]
    return ~inputs_named(layout, dropped)
