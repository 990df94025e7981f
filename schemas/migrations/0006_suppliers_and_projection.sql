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

-- A final order takes the place of what was projected for its delivery.
CREATE OR REPLACE VIEW order_projection AS
WITH coming_finals AS
(
    SELECT f.store_id AS store_id, f.item_id AS item_id, f.delivery_date AS delivery_date,
        f.supplier_id AS supplier_id, f.cases AS cases, f.units AS units, s.made_on AS made_on
    FROM final_orders AS f
    INNER JOIN (SELECT store_id, max(made_on) AS made_on FROM projections GROUP BY store_id) AS s
        ON s.store_id = f.store_id
    WHERE f.delivery_date >= (SELECT min(made_on) FROM projections)
        AND f.delivery_date BETWEEN s.made_on + 1 AND s.made_on + 14
)
SELECT store_id, item_id, delivery_date, supplier_id, cases, units, true AS final, made_on
FROM coming_finals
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
    (SELECT store_id, item_id, delivery_date FROM coming_finals);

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
