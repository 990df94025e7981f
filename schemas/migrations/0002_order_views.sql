-- Every order as it stands: the final ones, and the draft of each store-item's next one.
CREATE OR REPLACE VIEW orders AS
SELECT * FROM final_orders
UNION ALL
SELECT * FROM latest_recommendations WHERE NOT final;

CREATE OR REPLACE VIEW delivery_totals AS
SELECT
    o.delivery_date AS delivery_date,
    o.item_id AS item_id,
    any(i.name) AS name,
    any(i.department) AS department,
    countIf(o.cases > 0) AS stores,
    sum(o.cases) AS cases,
    sum(o.units) AS units,
    sumIf(o.units, o.final) AS final_units,
    sumIf(o.units, o.hold) AS held_units
FROM orders AS o
LEFT JOIN items AS i ON i.item_id = o.item_id
GROUP BY o.delivery_date, o.item_id;

-- "Today" is the data's own, so that a replay of last year shows the exceptions of its last day.
CREATE OR REPLACE VIEW order_exceptions AS
SELECT
    o.store_id AS store_id,
    o.item_id AS item_id,
    i.name AS name,
    o.order_id AS order_id,
    o.order_by AS order_by,
    o.delivery_date AS delivery_date,
    o.final AS final,
    o.cases AS cases,
    o.units AS units,
    o.units * coalesce(o.unit_cost, o.price) AS value,
    o.reasons AS reasons
FROM orders AS o
LEFT JOIN items AS i ON i.item_id = o.item_id
WHERE o.hold AND o.delivery_date >= (SELECT toDate(max(as_of)) FROM store_health);

-- Shares `supply` units among the stores that ordered the item, a whole case at a time. Each case
-- goes where it is expected to earn the most; no store gets more than it ordered.
--
-- Demand between this delivery and the next is taken as normal around cover_demand. Its spread is
-- that of the published quantiles, scaled from their longer window by the root of the demand.
CREATE OR REPLACE VIEW allocation AS
WITH
    wanted AS
    (
        SELECT
            store_id, cases, case_size, usable_stock, cover_demand,
            greatest(
                (demand_p95 - demand_p50) / 1.645
                    * sqrt(least(1, cover_demand / greatest(demand_p50, 1e-9))),
                1e-3
            ) AS spread,
            price - coalesce(unit_cost, 0) AS margin,
            -- Without a price, or at a loss, the units that would sell decide.
            greatest(coalesce(margin, avg(margin) OVER (), 1), 1e-6) AS weight
        FROM orders
        WHERE item_id = {item_id:String} AND delivery_date = {delivery_date:Date} AND cases > 0
    ),
    single_cases AS
    (
        WITH z -> exp(-z * z / 2) / sqrt(2 * pi()) - z * erfc(z / sqrt(2)) / 2 AS shortfall
        SELECT
            store_id, cases, case_size, margin, weight, earlier_cases,
            (usable_stock + earlier_cases * case_size - cover_demand) / spread AS start,
            spread * (shortfall(start) - shortfall(start + case_size / spread)) AS sold
        FROM wanted
        ARRAY JOIN range(toUInt64(cases)) AS earlier_cases
    ),
    ranked AS
    (
        SELECT
            *,
            sum(case_size) OVER (
                ORDER BY round(weight * sold / case_size, 12) DESC, earlier_cases, store_id
                ROWS UNBOUNDED PRECEDING
            ) <= {supply:Float64} + 1e-6 AS granted
        FROM single_cases
    )
SELECT
    r.store_id AS store_id,
    any(r.cases) AS ordered_cases,
    countIf(r.granted) AS cases,
    sumIf(r.case_size, r.granted) AS units,
    sum(r.granted * r.sold) AS expected_sales,
    sum(r.granted * r.sold * r.margin) AS expected_margin
FROM ranked AS r
GROUP BY r.store_id;

-- Each overridden final order beside the recommendation, once the days that it covers have closed.
-- Demand on those days is what sold plus the estimate of lost sales.
CREATE OR REPLACE VIEW override_outcomes AS
WITH
    overridden AS (SELECT * FROM final_orders WHERE override_cases IS NOT NULL),
    outcomes AS
    (
        SELECT
            o.order_id AS order_id,
            sum(d.units + d.lost_units) AS demand,
            sum(d.waste_units) AS waste_units,
            sum(d.lost_units) AS lost_units
        FROM
        (
            SELECT store_id, item_id, day, units, lost_units, waste_units
            FROM closed_days
            WHERE (store_id, item_id) IN (SELECT store_id, item_id FROM overridden)
        ) AS d
        INNER JOIN overridden AS o ON o.store_id = d.store_id AND o.item_id = d.item_id
        WHERE d.day >= o.delivery_date AND d.day < o.next_delivery_date
        GROUP BY o.order_id
        HAVING max(d.day) + 1 = any(o.next_delivery_date)
    )
SELECT
    o.store_id AS store_id,
    o.item_id AS item_id,
    o.delivery_date AS delivery_date,
    v.reason AS reason,
    o.recommended_cases AS recommended_cases,
    o.cases AS cases,
    c.demand AS demand,
    c.waste_units AS waste_units,
    c.lost_units AS lost_units,
    least(c.demand, o.usable_stock + o.units)
        - least(c.demand, o.usable_stock + o.recommended_cases * o.case_size) AS extra_sold,
    o.units - o.recommended_cases * o.case_size - extra_sold AS extra_left,
    extra_sold * (o.price - o.unit_cost) AS extra_margin,
    extra_left * o.unit_cost AS extra_left_cost
FROM overridden AS o
INNER JOIN outcomes AS c ON c.order_id = o.order_id
LEFT JOIN overrides AS v
    ON v.store_id = o.store_id AND v.item_id = o.item_id AND v.delivery_date = o.delivery_date;
