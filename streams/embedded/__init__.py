"""The whole service in one process, with its state and ClickHouse in a folder."""
