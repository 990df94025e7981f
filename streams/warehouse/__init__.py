"""ClickHouse: a server by URL, or chdb inside this process."""
