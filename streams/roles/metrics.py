"""Every Prometheus metric. A role reports only those that it sets."""

from prometheus_client import Counter, Gauge

READY = Gauge(
    "shelfcast_ready", "1 while the role is connected and at work or on standby", ["role"]
)
LAG = Gauge("shelfcast_lag_messages", "Messages that the role has yet to process", ["role"])
DEAD_LETTERS = Counter("shelfcast_dead_letters_total", "Events refused", ["role"])
PUBLISHED = Counter("shelfcast_published_rows_total", "Output rows published", ["table"])

ACTIVE = Gauge("shelfcast_ingest_active", "1 on the active ingest, 0 on standby", ["role"])
MESSAGES = Counter("shelfcast_ingest_messages_total", "Messages read from the feeds", ["topic"])

FRESHNESS = Gauge(
    "shelfcast_freshness_seconds",
    "How long the oldest record that is not yet scored has been in the store log",
    ["shard"],
)
UNSCORED = Gauge(
    "shelfcast_unscored_store_items", "Store-items whose draft waits to be scored", ["role"]
)
CLOCK = Gauge("shelfcast_clock_timestamp_seconds", "Data time of the last tick applied", ["shard"])
MISSED_CUTOFF = Gauge(
    "shelfcast_missed_cutoff_timestamp_seconds",
    "When a cutoff was last found to have passed without its final orders; 0 if never",
    ["shard"],
)
CHECKPOINT_AGE = Gauge(
    "shelfcast_checkpoint_age_seconds",
    "How long the shard has held changes that no checkpoint covers",
    ["shard"],
)
CHECKPOINT_BYTES = Counter("shelfcast_checkpoint_bytes_total", "Bytes checkpointed", ["shard"])
RESTORE_SECONDS = Gauge("shelfcast_restore_seconds", "Duration of the last restore", ["shard"])
COVERAGE = Gauge(
    "shelfcast_p80_coverage_ratio",
    "Share of store-items that sold at most their P80 on the days closed last",
    ["shard"],
)

INSERTED = Counter("shelfcast_sink_rows_total", "Rows inserted into ClickHouse", ["table"])
INSERT_FAILURES = Counter("shelfcast_sink_failures_total", "Inserts that failed", ["table"])
