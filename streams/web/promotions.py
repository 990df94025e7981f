"""Promotions that run now or ended last night, those furthest from plan first."""

from typing import Any

import polars as pl

from shelfcast.models.core.clock import HISTORY_DAYS
from shelfcast.models.core.state.offers import DEAL_RATIO
from shelfcast.streams.web.paging import Paged
from shelfcast.streams.web.view import IN_STORE, Scope, View

# `planned` and `learned` are units over the orders' windows. An unnamed cut has no `promo_type`,
# so it is told by the regular price of the store-item's last closed day.
#
# No order is published without the correction, so it is estimated: demand and safety stock shrink
# by the correction's factor, and what would not have sold before the delivery is left as stock.
_RUNNING = f"""
WITH
    from_own_sales + from_chain_sales AS moved,
    from_baseline + from_calendar + from_promotion + from_display + from_uplift AS plan,
    greatest(correction, 0.01) AS factor,
    greatest(plan + moved - cover_demand, 0) AS early,
    early - early / factor AS spared,
    if(usable_stock > 0, greatest(usable_stock + spared, 0),
       greatest(least(coalesce(on_hand, 0) + on_order - early / factor, spared), 0)) AS left_over,
    greatest(cover_demand + safety_stock + presentation - usable_stock, 0) AS need,
    greatest((cover_demand + safety_stock) / factor + presentation - left_over, 0) AS plain_need
SELECT item_id, coalesce(any(promo_type), 'price cut') AS promotion, count() AS stores,
       avg(price) AS mean_price, sum(cases) AS case_count, sum(moved) AS learned,
       sum(plan) AS planned, argMax(store_id, abs(moved)) AS telling_store,
       sumIf(least(round((need - plain_need) / greatest(case_size, 0.001)), cases * 1.0),
             override_cases IS NULL) AS cases_moved
FROM latest_recommendations
LEFT JOIN (
    SELECT store_id, item_id, argMax(regular_price, day) AS regular FROM closed_days
    WHERE day >= {{today:Date}} - 2 AND {IN_STORE} GROUP BY store_id, item_id
) AS d USING (store_id, item_id)
WHERE coalesce(promo_type != 'markdown', price < regular * {DEAL_RATIO}) AND {IN_STORE}
GROUP BY item_id
"""

# As in the view `promo_performance`, which cannot be narrowed to a store.
_YESTERDAY = f"""
SELECT item_id, coalesce(any(promo_type), 'price cut') AS last_promotion,
       max(promo_day) AS days, argMax(store_id, units) AS last_store,
       sum(units) AS sold, sum(planned * exposure) AS planned_sold,
       sold / nullIf(sum(baseline * exposure), 0) AS actual_lift,
       planned_sold / nullIf(sum(baseline * exposure), 0) AS planned_lift
FROM closed_days
WHERE day = {{today:Date}} - 1 AND promo_day > 0 AND exposure > 0 AND planned IS NOT NULL
  AND coalesce(promo_type != 'markdown', true) AND {IN_STORE}
GROUP BY item_id
"""


def promotions(scope: Scope) -> pl.DataFrame:
    """One that has ended has no `stores`, and its units are those of its last day."""
    both = scope.frame(_RUNNING).join(scope.frame(_YESTERDAY), "item_id", "full", coalesce=True)
    return (
        both.join(scope.frame("SELECT item_id, name FROM items"), "item_id", "left")
        .with_columns(
            pl.col("stores").fill_null(0),
            pl.coalesce("promotion", "last_promotion"),
            pl.coalesce("telling_store", "last_store"),
            pl.coalesce("planned", "planned_sold"),
            pl.coalesce("learned", pl.col("sold") - pl.col("planned_sold")),
            is_long=pl.col("days") >= HISTORY_DAYS,
        )
        .sort(-pl.col("learned").abs(), "item_id")
    )


def promotions_page(view: View) -> dict[str, Any]:
    return {"promotions": Paged.of(view.summed(promotions), view.selection.page)}
