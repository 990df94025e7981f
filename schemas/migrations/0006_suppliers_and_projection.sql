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
