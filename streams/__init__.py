"""Everything that moves data: Kafka roles, ClickHouse, the embedded runner, the command line."""
