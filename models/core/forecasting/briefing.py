"""What the daily voices know of some rows: everything but today's sales.

It changes at midnight, with the plan and with late sales, but not with a sale of today.
Arrays have days first and rows last.
"""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.forecasting.anchor import days_first
from shelfcast.models.core.forecasting.memory import Recall


@dataclass(frozen=True)
class Briefing:
    # [rows]
    today: Array
    baseline: Array
    long_baseline: Array
    purchase: Array  # units in a purchase, at most 1
    rivals: Array
    # [56, rows]: yesterday, then each day before. `cut` is minus the log of the price ratio.
    sold: Array
    exposure: Array
    past_cut: Array
    past_promoted: Array
    # [7, rows], likewise: the item in other stores, and all items in this one.
    past_holiday: Array
    past_display: Array
    chain_sold: Array
    chain_usual: Array
    store_sold: Array
    store_usual: Array
    # [HORIZON_DAYS, rows]: today, then each day after.
    cut: Array
    promoted: Array
    on_ad: Array
    display: Array
    holiday: Array
    is_open: Array
    weekday_factor: Array
    rivals_promoted: Array
    # `Recall`, transposed.
    kind_sold: Array
    kind_usual: Array
    kind_days: Array
    item_sold: Array
    item_usual: Array
    item_day: Array
    item_week: Array
    store_day: Array
    store_week: Array
    to_holiday: Array

    @classmethod
    def of(cls, seen: Observation, recall: Recall) -> "Briefing":
        past, plan, pooled = seen.past, seen.plan, seen.pooled
        before = (seen.sold, seen.exposure, _cut(past.price_ratio), past.promo > 0)
        week = [past.holiday, past.display, pooled.sold, pooled.baseline]
        week += [pooled.store_sold, pooled.store_baseline]
        ahead = [_cut(plan.price_ratio), plan.promo > 0, plan.on_ad, plan.display, plan.holiday]
        ahead += [seen.is_open, seen.weekday_factor, seen.neighbours["promoted"]]
        purchase = np.clip(np.nan_to_num(seen.line_size, nan=1), 1e-3, 1)
        of_row = (seen.today, seen.baseline, seen.long_baseline, purchase)
        return cls(
            *(values.astype(np.float32) for values in (*of_row, seen.neighbours["rivals"])),
            *(days_first(values[:, 1:]) for values in before),
            *(days_first(values[:, 1:8]) for values in week),
            *(days_first(values) for values in (*ahead, *vars(recall).values())),
        )

    def take(self, places: Array) -> "Briefing":
        return Briefing(*(values.take(places, axis=-1) for values in vars(self).values()))


def _cut(price_ratio: Array) -> Array:
    cut: Array = -np.log(np.clip(price_ratio, 0.2, 4))
    return cut
