-- Writers insert into the stored_ tables, any number of times and in any order. Readers use the
-- views, which keep one row per key: the one with the highest version.
--
-- Retention counts from stored_at, the time of the insert. Counted from the time in the data, it
-- would delete a replay of old sales as it arrived.

CREATE TABLE IF NOT EXISTS stored_latest_recommendations
(
    store_id LowCardinality(String),
    item_id String,
    version Int64,
    as_of DateTime64(3, 'UTC'),
    sales_through Nullable(DateTime64(3, 'UTC')),
    order_id String CODEC(ZSTD),
    order_by DateTime64(3, 'UTC'),
    delivery_date Date,
    next_delivery_date Date,
    final Bool,
    cases Int64,
    units Float64,
    on_hand Nullable(Float64),
    on_order Float64,
    demand_p50 Float64,
    demand_p80 Float64,
    demand_p95 Float64,
    baseline Float64,
    correction Float64,
    hold Bool,
    reasons Array(String) CODEC(ZSTD),
    model LowCardinality(String),
    price Nullable(Float64),
    promo_type LowCardinality(Nullable(String)),
    from_baseline Float64,
    from_calendar Float64,
    from_promotion Float64,
    from_display Float64,
    from_own_sales Float64,
    from_chain_sales Float64,
    case_size Float64,
    unit_cost Nullable(Float64),
    service_level Nullable(Float64),
    recommended_cases Int64,
    override_cases Nullable(Int64),
    cover_demand Float64,
    safety_stock Float64,
    presentation Float64,
    usable_stock Float64,
    surplus Float64,
    rounding Float64,
    adjustment Float64,
    stored_at DateTime('UTC') MATERIALIZED now()
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (store_id, item_id)
SETTINGS index_granularity = 2048;

CREATE TABLE IF NOT EXISTS stored_recommendations AS stored_latest_recommendations
ENGINE = ReplacingMergeTree
PARTITION BY toMonday(stored_at)
ORDER BY (store_id, item_id, version)
TTL stored_at + INTERVAL 90 DAY
SETTINGS index_granularity = 8192, ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS stored_final_orders AS stored_latest_recommendations
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(delivery_date)
ORDER BY (delivery_date, store_id, item_id)
SETTINGS index_granularity = 8192, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS stored_copy_latest TO stored_latest_recommendations
AS SELECT * FROM stored_recommendations;

CREATE MATERIALIZED VIEW IF NOT EXISTS stored_copy_finals TO stored_final_orders
AS SELECT * FROM stored_recommendations WHERE final;

CREATE TABLE IF NOT EXISTS stored_daily_sales
(
    store_id LowCardinality(String),
    item_id String,
    day Date,
    version Int64,
    units Float64
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(day)
ORDER BY (store_id, item_id, day);

CREATE TABLE IF NOT EXISTS stored_closed_days
(
    store_id LowCardinality(String),
    item_id String,
    day Date,
    version Int64,
    units Float64,
    exposure Float64,
    lost_units Float64,
    waste_units Float64,
    baseline Float64,
    planned Nullable(Float64),
    expected Nullable(Float64),
    p50 Nullable(Float64),
    p80 Nullable(Float64),
    uncorrected_p80 Nullable(Float64),
    price Nullable(Float64),
    regular_price Nullable(Float64),
    unit_cost Nullable(Float64),
    promo_type LowCardinality(Nullable(String)),
    promo_day Int64,
    on_ad Bool,
    display_capacity Float64,
    holiday Bool,
    hourly_demand Array(Nullable(Float64)) CODEC(ZSTD),
    model LowCardinality(String)
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(day)
ORDER BY (store_id, item_id, day);

CREATE TABLE IF NOT EXISTS stored_store_health
(
    store_id String,
    version Int64,
    time_zone String,
    as_of DateTime64(3, 'UTC'),
    sales_through Nullable(DateTime64(3, 'UTC')),
    lines_today Int64,
    usual_lines_by_now Float64,
    status LowCardinality(String),
    stored_at DateTime('UTC') MATERIALIZED now()
)
ENGINE = ReplacingMergeTree(version)
ORDER BY store_id;

-- Every shard reports the same items, and versions compare only within a shard: time decides.
CREATE TABLE IF NOT EXISTS stored_items
(
    item_id String,
    version Int64,
    updated_at DateTime64(3, 'UTC'),
    name Nullable(String),
    department Nullable(String),
    category Nullable(String)
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (item_id, updated_at);

CREATE TABLE IF NOT EXISTS stored_overrides
(
    store_id LowCardinality(String),
    item_id String,
    delivery_date Date,
    version Int64,
    occurred_at DateTime64(3, 'UTC'),
    cases Int64,
    reason Nullable(String)
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (store_id, item_id, delivery_date, occurred_at);

CREATE TABLE IF NOT EXISTS stored_dead_letters
(
    letter_id String,
    origin String,
    position Int64,
    type LowCardinality(Nullable(String)),
    reason String,
    payload String CODEC(ZSTD),
    stored_at DateTime('UTC') MATERIALIZED now()
)
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(stored_at)
ORDER BY letter_id
TTL stored_at + INTERVAL 90 DAY
SETTINGS ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS stored_alerts
(
    alert_id String,
    kind LowCardinality(String),
    at DateTime64(3, 'UTC'),
    store_id Nullable(String),
    item_id Nullable(String),
    message String,
    stored_at DateTime('UTC') MATERIALIZED now()
)
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(stored_at)
ORDER BY alert_id
TTL stored_at + INTERVAL 400 DAY
SETTINGS ttl_only_drop_parts = 1;

CREATE VIEW IF NOT EXISTS latest_recommendations AS
SELECT * FROM stored_latest_recommendations FINAL;

CREATE VIEW IF NOT EXISTS recommendations AS SELECT * FROM stored_recommendations FINAL;

CREATE VIEW IF NOT EXISTS final_orders AS SELECT * FROM stored_final_orders FINAL;

CREATE VIEW IF NOT EXISTS daily_sales AS
SELECT store_id, item_id, day, units FROM stored_daily_sales FINAL;

CREATE VIEW IF NOT EXISTS closed_days AS SELECT * FROM stored_closed_days FINAL;

CREATE VIEW IF NOT EXISTS store_health AS SELECT *, stored_at FROM stored_store_health FINAL;

CREATE VIEW IF NOT EXISTS dead_letters AS SELECT *, stored_at FROM stored_dead_letters FINAL;

CREATE VIEW IF NOT EXISTS alerts AS SELECT * FROM stored_alerts FINAL;

CREATE VIEW IF NOT EXISTS items AS
SELECT * FROM stored_items FINAL ORDER BY updated_at DESC LIMIT 1 BY item_id;

CREATE VIEW IF NOT EXISTS overrides AS
SELECT * FROM stored_overrides FINAL
ORDER BY occurred_at DESC LIMIT 1 BY store_id, item_id, delivery_date;
