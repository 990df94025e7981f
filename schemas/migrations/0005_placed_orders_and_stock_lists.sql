CREATE TABLE IF NOT EXISTS stored_order_events
(
    store_id LowCardinality(String),
    item_id String,
    delivery_date Date,
    version Int64,
    occurred_at DateTime64(3, 'UTC'),
    units Float64,
    case_size Float64
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(delivery_date)
ORDER BY (delivery_date, store_id, item_id, occurred_at, units);

-- Per delivery the latest event holds, and of two at one instant the smaller, as in the order book.
CREATE OR REPLACE VIEW order_events AS
SELECT
    e.store_id AS store_id,
    e.item_id AS item_id,
    e.delivery_date AS delivery_date,
    max(e.version) AS version,
    max(e.occurred_at) AS occurred_at,
    argMax(e.units, (e.occurred_at, -e.units)) AS units,
    argMax(e.case_size, e.version) AS case_size
FROM stored_order_events AS e
GROUP BY e.delivery_date, e.store_id, e.item_id;

-- A final order adds to what was placed before its freeze, and yields to a later `order` event.
-- A held one is not placed until such an event says so.
CREATE OR REPLACE VIEW placed_orders AS
WITH
    maxIf(l.at, NOT l.is_final) AS stated_at,
    maxIf(l.at, l.is_final) AS frozen_at
SELECT
    l.store_id AS store_id,
    l.item_id AS item_id,
    l.delivery_date AS delivery_date,
    concat(
        replaceAll(replaceAll(l.store_id, '%', '%25'), ':', '%3A'), ':',
        replaceAll(replaceAll(l.item_id, '%', '%25'), ':', '%3A'), ':', toString(l.delivery_date)
    ) AS order_id,
    coalesce(stated_units, 0) + if(settled OR hold, 0, coalesce(final_units, 0)) AS units,
    toInt64(ceil(units / case_size - 1e-6)) AS cases,
    argMax(l.case_size, l.is_final) AS case_size,
    max(l.unit_cost) AS unit_cost,
    sumOrNullIf(l.units, l.is_final) AS final_units,
    sumOrNullIf(l.units, NOT l.is_final) AS stated_units,
    toBool(final_units IS NOT NULL AND stated_units IS NOT NULL AND stated_at >= frozen_at) AS settled,
    toBool(max(l.hold) AND NOT settled) AS hold
FROM
(
    SELECT store_id, item_id, delivery_date, true AS is_final, as_of AS at, units, case_size, unit_cost, hold
    FROM final_orders
    UNION ALL
    SELECT store_id, item_id, delivery_date, false, occurred_at, units, case_size, NULL, false
    FROM order_events
) AS l
GROUP BY l.delivery_date, l.store_id, l.item_id;

CREATE OR REPLACE VIEW delivery_totals AS
SELECT
    o.delivery_date AS delivery_date,
    o.item_id AS item_id,
    any(i.name) AS name,
    any(i.department) AS department,
    uniqExactIf(o.store_id, o.placed + o.waiting > 0) AS stores,
    sum(o.all_cases) AS cases,
    sum(o.placed + o.waiting) AS units,
    sum(o.placed) AS final_units,
    sumIf(o.waiting, o.hold) AS held_units
FROM
(
    SELECT
        store_id, item_id, delivery_date, hold, units AS placed,
        if(hold, coalesce(final_units, 0), 0) AS waiting,
        cases + toInt64(round(waiting / case_size)) AS all_cases
    FROM placed_orders
    UNION ALL
    SELECT store_id, item_id, delivery_date, hold, 0, units, cases
    FROM latest_recommendations
    WHERE NOT final
) AS o
LEFT JOIN items AS i ON i.item_id = o.item_id
GROUP BY o.delivery_date, o.item_id;

-- "Today" is the data's own, so that a replay of last year shows the exceptions of its last day.
CREATE OR REPLACE VIEW order_exceptions AS
WITH (SELECT toDate(max(as_of)) FROM store_health) AS today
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
LEFT JOIN (SELECT * FROM order_events WHERE delivery_date >= today) AS e
    ON e.store_id = o.store_id AND e.item_id = o.item_id AND e.delivery_date = o.delivery_date
WHERE o.hold AND o.delivery_date >= today AND NOT (o.final AND coalesce(e.occurred_at >= o.as_of, false));

-- The twenty items of each store whose count is worth most, and all whose order asks for one.
CREATE OR REPLACE VIEW count_list AS
SELECT
    r.store_id AS store_id,
    r.line.2 AS item_id,
    i.name AS name,
    r.rank AS rank,
    multiIf(
        r.line.3 != '', r.line.3,
        r.line.4 IS NULL, 'The stock is unknown.',
        'The stock may differ from the records by enough to change an order.'
    ) AS reason,
    -r.line.1 AS value,
    r.line.4 AS on_hand,
    r.line.5 AS stock_estimate,
    r.line.6 AS stock_doubt
FROM
(
    -- Grouped, since a filter on the store would not reach the table through a window function.
    SELECT store_id, line, toUInt64(place) AS rank
    FROM
    (
        SELECT store_id, arraySort(one -> (one.1, one.2), groupArray((
            -count_value, item_id,
            arrayFirst(sentence -> endsWith(sentence, 'Count the item.'), reasons),
            on_hand, stock_estimate, stock_doubt
        ))) AS lines
        FROM latest_recommendations
        WHERE count_value > 0
        GROUP BY store_id
    )
    ARRAY JOIN lines AS line, arrayEnumerate(lines) AS place
    WHERE place <= 20 OR (line.3 != '' AND line.4 IS NOT NULL)
) AS r
LEFT JOIN items AS i ON i.item_id = r.line.2;

CREATE OR REPLACE VIEW expiring_stock AS
SELECT
    r.store_id AS store_id,
    r.item_id AS item_id,
    i.name AS name,
    r.expiring_units AS units,
    r.expiring_units * coalesce(r.unit_cost, r.price) AS value,
    r.stock_estimate AS stock_estimate,
    r.price AS price,
    r.as_of AS as_of
FROM latest_recommendations AS r
LEFT JOIN items AS i ON i.item_id = r.item_id
WHERE r.expiring_units > 0;
