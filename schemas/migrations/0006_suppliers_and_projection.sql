-- Every shard reports the same suppliers, and versions compare only within a shard: time decides.
CREATE TABLE IF NOT EXISTS stored_suppliers
(
    supplier_id String,
    version Int64,
    updated_at DateTime64(3, 'UTC'),
    name String
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (supplier_id, updated_at);

CREATE VIEW IF NOT EXISTS suppliers AS
SELECT * FROM stored_suppliers FINAL ORDER BY updated_at DESC LIMIT 1 BY supplier_id;

-- One row holds all of a store-item's days, so that a delivery which has moved leaves none behind.
CREATE TABLE IF NOT EXISTS stored_projections
(
    store_id LowCardinality(String),
    item_id String,
    version Int64,
    made_on Date,
    supplier_id LowCardinality(Nullable(String)),
    case_size Float64,
    days_ahead Array(Int64) CODEC(ZSTD),
    cases Array(Int64) CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (store_id, item_id);

CREATE VIEW IF NOT EXISTS projections AS SELECT * FROM stored_projections FINAL;

-- Where an order is final, what was really placed takes the place of what was projected, and a held
-- one counts until it is settled. Before that, the projection is on top of any `order` event.
CREATE OR REPLACE VIEW order_projection AS
WITH
    coming AS
    (
        SELECT o.store_id AS store_id, o.item_id AS item_id, o.delivery_date AS delivery_date,
            o.units + if(o.hold, coalesce(o.final_units, 0), 0) AS known_units,
            o.case_size AS known_size, toBool(o.final_units IS NOT NULL) AS is_final,
            s.made_on AS store_day
        FROM placed_orders AS o
        INNER JOIN (SELECT store_id, max(made_on) AS made_on FROM projections GROUP BY store_id) AS s
            ON s.store_id = o.store_id
        WHERE o.delivery_date >= (SELECT min(made_on) FROM projections)
            AND o.delivery_date BETWEEN s.made_on + 1 AND s.made_on + 14
    )
SELECT store_id, item_id, delivery_date, supplier_id,
    toInt64(ceil(known_units / known_size - 1e-6)) + planned AS cases,
    round(known_units + planned * planned_size, 3) AS units, is_final AS final, store_day AS made_on
FROM
(
    SELECT c.store_id AS store_id, c.item_id AS item_id, c.delivery_date AS delivery_date,
        if(c.is_final, f.supplier_id, p.supplier_id) AS supplier_id,
        if(c.is_final, 0, p.cases[indexOf(p.days_ahead, toInt64(c.delivery_date - p.made_on))]) AS planned,
        p.case_size AS planned_size, c.known_units AS known_units, c.known_size AS known_size,
        c.is_final AS is_final, c.store_day AS store_day
    FROM coming AS c
    LEFT JOIN
    (
        SELECT store_id, item_id, delivery_date, supplier_id
        FROM final_orders
        WHERE delivery_date >= (SELECT min(made_on) FROM projections)
    ) AS f ON f.store_id = c.store_id AND f.item_id = c.item_id AND f.delivery_date = c.delivery_date
    LEFT JOIN projections AS p ON p.store_id = c.store_id AND p.item_id = c.item_id
)
UNION ALL
SELECT store_id, item_id, delivery_date, supplier_id, planned AS cases, units, false AS final, made_on
FROM
(
    SELECT store_id, item_id, supplier_id, made_on, planned,
        made_on + toUInt8(days) AS delivery_date, round(planned * case_size, 3) AS units
    FROM projections
    ARRAY JOIN days_ahead AS days, cases AS planned
    WHERE days > 0
)
WHERE (store_id, item_id, delivery_date) NOT IN
    (SELECT store_id, item_id, delivery_date FROM coming);

CREATE OR REPLACE VIEW projection_totals AS
SELECT
    p.delivery_date AS delivery_date,
    p.supplier_id AS supplier_id,
    p.item_id AS item_id,
    any(i.name) AS name,
    countIf(p.cases > 0) AS stores,
    sum(p.cases) AS cases,
    sum(p.units) AS units,
    sumIf(p.units, p.final) AS final_units
FROM order_projection AS p
LEFT JOIN items AS i ON i.item_id = p.item_id
GROUP BY p.delivery_date, p.supplier_id, p.item_id;
