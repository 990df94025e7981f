"""One client for both kinds of ClickHouse."""

import logging
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from clickhouse_connect.driver import Client

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse import migrations
from shelfcast.streams.warehouse.embedded import is_waited_for, open_embedded
from shelfcast.streams.warehouse.errors import WarehouseUnavailable, translated
from shelfcast.streams.warehouse.server import open_server
from shelfcast.streams.warehouse.settings import Server, WarehouseSettings

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

__all__ = ["Warehouse", "WarehouseUnavailable"]

logger = logging.getLogger(__name__)

Parameters = Mapping[str, Any] | None

OLDEST_VERSION = "24.8"
_WAIT = 15  # seconds, for another process to close an embedded database
_ROWS_PER_INSERT = 1_000_000
_INSERT_SETTINGS = {
    # Tables are partitioned by month, and one insert of history may span any number of them.
    "max_partitions_per_insert_block": 0,
    # The caller takes a reply to mean that the rows are stored, not merely buffered.
    "async_insert": 0,
    # Rows of one key are left for the views and the merges to pick from, which do so anyway.
    "optimize_on_insert": 0,
}
_REPLICATED_INSERT_SETTINGS = {
    # The sink commits on the reply, so the rows must outlive the replica that took them.
    "insert_quorum": "auto",
    # A repeat that is dropped would not reach the tables that a failed insert left without it.
    "insert_deduplicate": 0,
}
_OWN_FORMAT = re.compile(r"\bFORMAT\s+(?!(?:ASC|DESC)$)\w+$", re.IGNORECASE)


class Warehouse:
    """Every call blocks. It raises `WarehouseUnavailable` when repeating it may help, and
    `ShelfcastError` otherwise. Repeating an insert is harmless: each row has a key and a version.
    """

    def __init__(self, client: Client, location: Server | Path, read_only: bool) -> None:
        self._client = client
        self._location = location
        self.place = str(location)
        self.version = client.server_version
        if not client.min_version(OLDEST_VERSION):
            client.close()
            raise ShelfcastError(
                f"ClickHouse at {self.place} is version {self.version}, and Shelfcast needs "
                f"{OLDEST_VERSION} or later. Upgrade it."
            )
        self._columns: dict[str, set[str]] = {}
        self._reported: set[tuple[str, str]] = set()
        # An account that is already read-only may not even set this.
        if read_only and client.server_settings["readonly"].value == "0":
            client.set_client_setting("readonly", 2)

    @classmethod
    def embedded(
        cls, directory: Path, *, read_only: bool = False, wait_seconds: float = _WAIT
    ) -> Self:
        """The database in `directory/clickhouse`. Other processes wait until it is closed, and
        this process can have only one such folder open at a time."""
        with translated(str(directory)):
            client = open_embedded(Path(directory), not read_only, wait_seconds)
            return cls(client, Path(directory), read_only)

    @classmethod
    def connect(
        cls, settings: WarehouseSettings, *, read_only: bool = False, wait_seconds: float = _WAIT
    ) -> Self:
        location = settings.location()
        if isinstance(location, Path):
            return cls.embedded(location, read_only=read_only, wait_seconds=wait_seconds)
        with translated(str(location)):
            return cls(open_server(location, settings, not read_only), location, read_only)

    @classmethod
    def open(
        cls, directory: Path | None, *, read_only: bool = True, wait_seconds: float = _WAIT
    ) -> Self:
        """What `--db` means: that folder if given, else the configured server."""
        if directory is None:
            return cls.connect(WarehouseSettings(), read_only=read_only, wait_seconds=wait_seconds)
        return cls.embedded(directory, read_only=read_only, wait_seconds=wait_seconds)

    @property
    def is_wanted(self) -> bool:
        """Another process waits for this embedded database. Close it, and open it again later."""
        return isinstance(self._location, Path) and is_waited_for(self._location)

    @cached_property
    def is_replicated(self) -> bool:
        """The database copies its schema to each replica, so its tables must copy their rows."""
        found = self.rows("SELECT engine FROM system.databases WHERE name = currentDatabase()")
        return found == [{"engine": "Replicated"}]

    def migrate(self) -> list[str]:
        """Brings the schema up to date and names the migrations that this call applied."""
        self._columns.clear()
        with translated(self.place):
            applied = migrations.migrate(self._client, self.is_replicated)
        return [migration.name for migration in applied]

    def pending_migrations(self) -> list[str]:
        with translated(self.place):
            return [migration.name for migration in migrations.pending_migrations(self._client)]

    def insert(self, table: str, frame: "pl.DataFrame") -> None:
        """Stores rows of the output `table`. Queries see them once this returns."""
        for part in frame.iter_slices(_ROWS_PER_INSERT):
            self.insert_arrow(table, part.to_arrow())

    def insert_arrow(self, table: str, rows: "pa.Table") -> None:
        """The same, as one insert."""
        # `shelfcast query` starts faster without pyarrow.
        from shelfcast.streams.warehouse.streaming import arrow_stream

        columns = self._storable(table, rows.column_names)
        body = arrow_stream(rows.select(columns), self._client.write_compression)
        settings = _INSERT_SETTINGS | (_REPLICATED_INSERT_SETTINGS if self.is_replicated else {})
        with translated(self.place):
            self._client.raw_insert(
                f"stored_{table}", columns, body, settings=settings, fmt="ArrowStream"
            )

    def query(self, sql: str, format: str = "TabSeparated", parameters: Parameters = None) -> bytes:
        """The result in a ClickHouse format. `{name:Type}` in `sql` takes `parameters[name]`."""
        if not re.fullmatch(r"\w+", format):
            raise ShelfcastError(f"{format!r} is not a ClickHouse format. Try JSONEachRow or CSV.")
        sql = sql.rstrip("; \t\r\n")
        with translated(self.place):
            return self._client.raw_query(
                sql,
                parameters=dict(parameters or {}),
                fmt=None if _OWN_FORMAT.search(sql) else format,
            )

    def execute(self, sql: str) -> None:
        """Runs a statement that has no result."""
        with translated(self.place):
            self._client.command(sql)

    def rows(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        """A small result, as Python values. Instants are in UTC."""
        with translated(self.place):
            result = self._client.query(sql, dict(parameters or {}), tz_mode="aware")
            return list(result.named_results())

    def frame(self, sql: str, parameters: Parameters = None) -> "pl.DataFrame":
        """A large result, as columns."""
        # `shelfcast query` starts faster without polars.
        from shelfcast.streams.warehouse.frames import read_frame

        def describe() -> list[str]:
            return [column["type"] for column in self.rows(f"DESCRIBE ({sql}\n)", parameters)]

        return read_frame(self.query(sql, "Parquet", parameters), describe)

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _storable(self, table: str, columns: list[str]) -> list[str]:
        """During a rolling upgrade a newer updater may send columns that the table lacks."""
        if table not in self._columns:
            described = self.rows(
                "SELECT name FROM system.columns "
                "WHERE database = currentDatabase() AND table = {table:String}",
                {"table": f"stored_{table}"},
            )
            if not described:
                raise ShelfcastError(
                    f"ClickHouse at {self.place} has no table for {table!r}. "
                    "Upgrade this Shelfcast and start it again: it creates its tables."
                )
            self._columns[table] = {row["name"] for row in described}
        for column in columns:
            if column not in self._columns[table] and (table, column) not in self._reported:
                self._reported.add((table, column))
                logger.warning("%s.%s is not stored until the schema is upgraded", table, column)
        return [column for column in columns if column in self._columns[table]]
