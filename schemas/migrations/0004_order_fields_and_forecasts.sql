ALTER TABLE stored_latest_recommendations
    ADD COLUMN IF NOT EXISTS supplier_id LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS stock_estimate Nullable(Float64),
    ADD COLUMN IF NOT EXISTS stock_doubt Nullable(Float64),
    ADD COLUMN IF NOT EXISTS count_value Float64,
    ADD COLUMN IF NOT EXISTS expiring_units Float64,
    ADD COLUMN IF NOT EXISTS supplier_adjustment Float64,
    ADD COLUMN IF NOT EXISTS from_uplift Float64;

ALTER TABLE stored_final_orders
    ADD COLUMN IF NOT EXISTS supplier_id LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS stock_estimate Nullable(Float64),
    ADD COLUMN IF NOT EXISTS stock_doubt Nullable(Float64),
    ADD COLUMN IF NOT EXISTS count_value Float64,
    ADD COLUMN IF NOT EXISTS expiring_units Float64,
    ADD COLUMN IF NOT EXISTS supplier_adjustment Float64,
    ADD COLUMN IF NOT EXISTS from_uplift Float64;

ALTER TABLE stored_recommendations
    ADD COLUMN IF NOT EXISTS supplier_id LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS stock_estimate Nullable(Float64),
    ADD COLUMN IF NOT EXISTS stock_doubt Nullable(Float64),
    ADD COLUMN IF NOT EXISTS count_value Float64,
    ADD COLUMN IF NOT EXISTS expiring_units Float64,
    ADD COLUMN IF NOT EXISTS supplier_adjustment Float64,
    ADD COLUMN IF NOT EXISTS from_uplift Float64;

-- A view keeps the columns that `*` stood for when it was made.
ALTER TABLE stored_copy_latest MODIFY QUERY SELECT * FROM stored_recommendations;

ALTER TABLE stored_copy_finals MODIFY QUERY SELECT * FROM stored_recommendations WHERE final;

CREATE OR REPLACE VIEW latest_recommendations AS SELECT * FROM stored_latest_recommendations FINAL;

CREATE OR REPLACE VIEW recommendations AS SELECT * FROM stored_recommendations FINAL;

CREATE OR REPLACE VIEW final_orders AS SELECT * FROM stored_final_orders FINAL;

CREATE OR REPLACE VIEW orders AS
SELECT * FROM final_orders
UNION ALL
SELECT * FROM latest_recommendations WHERE NOT final;

ALTER TABLE stored_closed_days ADD COLUMN IF NOT EXISTS uplift Float64 DEFAULT 1;

ALTER TABLE stored_closed_days ADD COLUMN IF NOT EXISTS outside_forecast Nullable(Float64);

CREATE OR REPLACE VIEW closed_days AS SELECT * FROM stored_closed_days FINAL;

-- Errors are absolute, in units, over the part of each day in which the item could be bought.
CREATE OR REPLACE VIEW uplift_outcomes AS
SELECT
    d.day AS day,
    d.store_id AS store_id,
    coalesce(i.category, '') AS category,
    d.uplift AS uplift,
    count() AS store_items,
    sum(d.units) AS units,
    sum(d.expected * d.exposure) AS expected,
    sum(d.expected * d.exposure / d.uplift) AS expected_without,
    sum(d.units) / nullIf(expected_without, 0) AS actual_uplift,
    sum(abs(d.units - d.expected * d.exposure)) AS error,
    sum(abs(d.units - d.expected * d.exposure / d.uplift)) AS error_without,
    error < error_without AS helped
FROM closed_days AS d
LEFT JOIN items AS i ON i.item_id = d.item_id
WHERE d.uplift NOT IN (0, 1) AND d.exposure > 0 AND d.expected IS NOT NULL
GROUP BY day, store_id, category, uplift;

CREATE TABLE IF NOT EXISTS stored_forecasts
(
    store_id LowCardinality(String),
    item_id String,
    version Int64,
    as_of DateTime64(3, 'UTC'),
    first_day Date,
    mean Array(Float64) CODEC(ZSTD),
    p50 Array(Float64) CODEC(ZSTD),
    p80 Array(Float64) CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (store_id, item_id)
SETTINGS index_granularity = 2048;

CREATE OR REPLACE VIEW forecasts AS SELECT * FROM stored_forecasts FINAL;

CREATE OR REPLACE VIEW daily_forecasts AS
SELECT store_id, item_id, first_day + toInt32(place - 1) AS day, mean, p50, p80, as_of
FROM forecasts
ARRAY JOIN mean, p50, p80, arrayEnumerate(mean) AS place;
