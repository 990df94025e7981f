"""ClickHouse migrations: NNNN_name.sql, applied in order. Every statement is repeatable."""
