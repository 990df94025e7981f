"""`shelfcast query`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

Database = Annotated[
    Path | None,
    typer.Option(
        "--db",
        metavar="DIR",
        exists=True,
        file_okay=False,
        help="A folder written by replay or demo. Default: SHELFCAST_CLICKHOUSE_URL.",
    ),
]


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One statement, or - to read stdin.")],
    db: Database = None,
    output_format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="F",
            help="A ClickHouse format, such as JSONEachRow, CSVWithNames or Parquet. "
            "Default: a table on a terminal, TabSeparated in a pipe.",
        ),
    ] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Run a statement that changes the database.")
    ] = False,
) -> None:
    """Run SQL on the recommendations, orders and sales in ClickHouse.

    Start with: shelfcast query "SHOW TABLES"
    """
    from shelfcast.streams.warehouse.client import Warehouse

    statement = sys.stdin.read() if sql == "-" else sql
    if not statement.strip():
        raise typer.BadParameter("it is empty.", param_hint="SQL")
    default_format = "PrettyCompact" if sys.stdout.isatty() else "TabSeparated"
    with Warehouse.open(db, read_only=not write) as warehouse:
        if write:
            warehouse.execute(statement)
            return
        result = warehouse.query(statement, output_format or default_format)
    # Written after closing, so that a pager does not keep other processes out of the database.
    sys.stdout.buffer.write(result)


def register(app: typer.Typer) -> None:
    app.command()(query)
