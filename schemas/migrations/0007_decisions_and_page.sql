-- The outcome is in the key, so that a repeat which is refused does not replace what was accepted.
CREATE TABLE IF NOT EXISTS stored_decisions
(
    decision_id String,
    order_id String,
    store_id LowCardinality(String),
    item_id String,
    delivery_date Date,
    version Int64,
    decided_at DateTime64(3, 'UTC'),
    user String,
    action LowCardinality(String),
    cases Int64,
    reason Nullable(String),
    late Bool,
    outcome LowCardinality(String),
    refusal Nullable(String),
    revision Int64,
    units Nullable(Float64),
    order_by Nullable(DateTime64(3, 'UTC'))
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(delivery_date)
ORDER BY (delivery_date, store_id, item_id, decision_id, outcome)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS decisions AS SELECT * FROM stored_decisions FINAL;
