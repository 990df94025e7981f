"""The page: views over ClickHouse, and forms that become input events."""
