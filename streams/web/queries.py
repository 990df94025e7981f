"""The page's SQL. `{store}` is empty for the whole chain."""

from shelfcast.models.core.state.offers import DEAL_RATIO

_IN_STORE = "({store:String} = '' OR store_id = {store:String})"
_LAST_WEEKS = "day >= {today:Date} - 28"
_LEARNED = "from_own_sales + from_chain_sales"

FEEDS = """
SELECT * FROM feed_health ORDER BY status IN ('ok', 'closed'), traffic, store_id
"""

DRAFTS = f"""
SELECT count() AS store_items, countIf(cases > 0 AND NOT final) AS orders,
       sumIf(cases, NOT final) AS case_count, max(as_of) AS newest
FROM latest_recommendations WHERE {_IN_STORE}
"""

# The empty reason counts every order.
REASONS = f"""
SELECT arrayJoin(arrayPushBack(reasons, '')) AS reason, count() AS orders
FROM order_exceptions WHERE {_IN_STORE} GROUP BY reason
"""

EXCEPTIONS = f"""
SELECT *, count() OVER () AS total FROM order_exceptions
WHERE {_IN_STORE} AND has(arrayPushBack(reasons, ''), {{reason:String}})
ORDER BY delivery_date, value DESC, units DESC, store_id, item_id LIMIT {{limit:UInt32}}
"""

# `planned` and `learned` are units over the orders' windows. An unnamed cut has no `promo_type`,
# so it is told by the regular price of the store-item's last closed day.
PROMOTIONS = f"""
SELECT *, count() OVER () AS total
FROM (
    SELECT item_id, coalesce(any(promo_type), 'price cut') AS promotion, count() AS stores,
           avg(price) AS mean_price, sum(cases) AS case_count, sum({_LEARNED}) AS learned,
           sum(from_baseline + from_calendar + from_promotion + from_display) AS planned,
           argMax(store_id, abs({_LEARNED})) AS telling_store
    FROM latest_recommendations
    LEFT JOIN (
        SELECT store_id, item_id, argMax(regular_price, day) AS regular FROM closed_days
        WHERE day >= {{today:Date}} - 2 AND {_IN_STORE} GROUP BY store_id, item_id
    ) AS d USING (store_id, item_id)
    WHERE coalesce(promo_type != 'markdown', price < regular * {DEAL_RATIO}) AND {_IN_STORE}
    GROUP BY item_id
) AS r
LEFT JOIN (SELECT item_id, name FROM items) AS i USING item_id
LEFT JOIN (
    SELECT item_id, promo_day, planned_lift, actual_lift FROM promo_performance
    WHERE day = {{today:Date}} - 1
    ORDER BY stores DESC LIMIT 1 BY item_id
) AS p USING item_id
ORDER BY abs(learned) DESC, item_id LIMIT {{limit:UInt32}}
"""

# With nothing asked for, the order that learning moved most. An id wins over a name.
FIND_ORDER = f"""
SELECT store_id, item_id FROM latest_recommendations
WHERE {_IN_STORE} AND (
    {{item:String}} IN ('', item_id)
    OR item_id IN (
        SELECT item_id FROM items WHERE positionCaseInsensitiveUTF8(name, {{item:String}})
    )
)
ORDER BY item_id = {{item:String}} DESC, promo_type IS NOT NULL DESC, abs({_LEARNED}) DESC,
         store_id, item_id
LIMIT 1
"""

# Answered from the table's metadata. The id changes when a folder is written anew.
CLOSED_DAYS_STAMP = """
SELECT uuid, total_rows, total_bytes FROM system.tables
WHERE database = currentDatabase() AND name = 'stored_closed_days'
"""

# Not avgWeighted: with whole-number weights, ClickHouse 26.12 cuts the values to whole numbers too.
ACCURACY = f"""
SELECT day, sum(a.store_items) AS store_items,
       sum(a.loss * a.store_items) / store_items AS loss,
       sum(a.uncorrected_loss * a.store_items) / store_items AS uncorrected_loss,
       sum(a.coverage * a.store_items) / store_items AS coverage
FROM forecast_accuracy AS a WHERE {_LAST_WEEKS} AND {_IN_STORE} GROUP BY day ORDER BY day
"""

LOSSES = f"""
SELECT day, sum(waste_cost) AS waste, sum(lost_margin) AS lost
FROM waste_and_lost_sales WHERE {_LAST_WEEKS} AND {_IN_STORE} GROUP BY day ORDER BY day
"""

ALERTS = f"""
SELECT *, count() OVER () AS total FROM alerts
WHERE at >= {{today:Date}} - 7 AND (store_id IS NULL OR {_IN_STORE})
ORDER BY at DESC, alert_id LIMIT {{limit:UInt32}}
"""

_STORE_ITEM = "store_id = {store:String} AND item_id = {item:String}"
_CHART_DAYS = "BETWEEN {last:Date} - 28 AND {last:Date}"

ITEM_SALES = f"SELECT day, units FROM daily_sales WHERE {_STORE_ITEM} AND day {_CHART_DAYS}"

ITEM_DAYS = f"SELECT * FROM closed_days WHERE {_STORE_ITEM} AND day {_CHART_DAYS} ORDER BY day"

ITEM_ORDERS = f"""
SELECT delivery_date, units FROM orders WHERE {_STORE_ITEM} AND delivery_date {_CHART_DAYS}
"""

ORDER_VERSIONS = f"""
SELECT as_of, units FROM recommendations
WHERE {_STORE_ITEM} AND delivery_date = {{last:Date}} ORDER BY version DESC LIMIT 400
"""
