"""A read-only page over the views in ClickHouse."""
