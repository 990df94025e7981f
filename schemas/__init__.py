"""Contracts: input events, outputs, history tables and ClickHouse migrations."""
