"""Applies the SQL files of `shelfcast.schemas.migrations`, in order, once each.

ClickHouse has no transactions for DDL and no locks to take. So every statement is written to be
repeatable, and a file is recorded only after its last statement: a runner that was killed, or
that races another, repeats work and reaches the same schema.
"""

import re
from dataclasses import dataclass
from importlib.resources import files

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from shelfcast.schemas.errors import ShelfcastError

_UNKNOWN_TABLE, _UNKNOWN_DATABASE = 60, 81
# A Replicated database gives each table its path in Keeper, so only the engine's name changes.
_ENGINE = re.compile(r"(\bENGINE\s*=\s*)(?=\w*MergeTree\b)")
_CREATE_RECORD = """
CREATE TABLE IF NOT EXISTS shelfcast_migrations
(version UInt32, name String, applied_at DateTime('UTC') DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY version
"""


@dataclass(frozen=True)
class Migration:
    version: int
    name: str
    sql: str

    def statements(self) -> list[str]:
        """A statement ends at a semicolon that ends a line."""
        without_comments = re.sub(r"(?m)^\s*--.*$", "", self.sql)
        return [part.strip() for part in re.split(r"(?m);$", without_comments) if part.strip()]


def packaged_migrations() -> list[Migration]:
    found = [
        Migration(int(file.name[:4]), file.name.removesuffix(".sql"), file.read_text("utf-8"))
        for file in files("shelfcast.schemas.migrations").iterdir()
        if file.name.endswith(".sql")
    ]
    return sorted(found, key=lambda migration: migration.version)


def pending_migrations(client: Client) -> list[Migration]:
    known = packaged_migrations()
    try:
        recorded = client.query("SELECT version FROM shelfcast_migrations").result_rows
    except DatabaseError as error:
        if error.code in (_UNKNOWN_TABLE, _UNKNOWN_DATABASE):
            return known
        raise
    applied = {version for (version,) in recorded}
    if applied and max(applied) > known[-1].version:
        raise ShelfcastError(
            f"The database is at schema version {max(applied)}, and this Shelfcast knows only "
            f"{known[-1].version}. Upgrade Shelfcast, or use another database."
        )
    return [migration for migration in known if migration.version not in applied]


def migrate(client: Client, replicated: bool) -> list[Migration]:
    pending = pending_migrations(client)
    for migration in pending:
        for statement in [_CREATE_RECORD, *migration.statements()]:
            client.command(_ENGINE.sub(r"\1Replicated", statement) if replicated else statement)
        client.command(
            "INSERT INTO shelfcast_migrations (version, name) "
            "SELECT {version:UInt32}, {name:String}",
            parameters={"version": migration.version, "name": migration.name},
        )
    return pending
