CREATE TABLE IF NOT EXISTS stored_shadow_orders
(
    store_id LowCardinality(String),
    item_id String,
    delivery_date Date,
    version Int64,
    order_by DateTime64(3, 'UTC'),
    ordered_on Date,
    next_delivery_date Date,
    cases Int64,
    units Float64,
    case_size Float64,
    hold Bool,
    reasons Array(String) CODEC(ZSTD),
    needs Array(Float64) CODEC(ZSTD),
    stock_step Float64,
    stock_estimate Nullable(Float64),
    stock_doubt Nullable(Float64),
    sold_today Float64,
    expected Array(Float64) CODEC(ZSTD),
    shelf_life_days Nullable(Int64),
    unit_cost Nullable(Float64),
    freshest_share Float64
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(delivery_date)
ORDER BY (store_id, item_id, delivery_date);

CREATE VIEW IF NOT EXISTS shadow_orders AS SELECT * FROM stored_shadow_orders FINAL;
