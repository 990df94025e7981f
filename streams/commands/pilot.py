"""`shelfcast pilot`."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from shelfcast.streams.commands.query import Database

_LARGEST_SHOWN = 5


def _day(flag: str, meaning: str) -> Any:
    return typer.Option(flag, formats=["%Y-%m-%d"], metavar="DATE", help=meaning)


def pilot(
    db: Database = None,
    start: Annotated[datetime | None, _day("--from", "The first day of ordering.")] = None,
    until: Annotated[datetime | None, _day("--until", "The day after the last.")] = None,
    stores: Annotated[
        list[str] | None,
        typer.Option("--store", metavar="ID", help="Only this store. It can be repeated."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write an HTML page.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write every order that differed, as .csv or .parquet."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the figures as JSON, and nothing else.")
    ] = False,
) -> None:
    """Compare what Shelfcast would have ordered in shadow mode with what the old system did."""
    import polars as pl
    from rich.table import Column, Table

    from shelfcast.models.offline.pilot import report as reporting
    from shelfcast.models.offline.pilot.estimate import estimate
    from shelfcast.models.offline.reports.files import check_table_path, write_table
    from shelfcast.streams.warehouse.client import Warehouse
    from shelfcast.streams.warehouse.pilot import read_pilot
    from shelfcast.streams.warehouse.terminal import plain_console, printable

    if out:
        check_table_path(out)
    with Warehouse.open(db) as warehouse:
        first, end = (moment.date() if moment else None for moment in (start, until))
        tables = read_pilot(warehouse, first, end, stores or [])
        names = warehouse.frame("SELECT item_id, name FROM items")
    result = estimate(*tables)
    differences = reporting.differences(result).join(
        names, on="item_id", how="left", maintain_order="left"
    )
    differences = differences.select(
        "store_id", "item_id", "name", pl.exclude("store_id", "item_id", "name")
    )
    if out:
        write_table(differences, out)
    if report:
        reporting.report(result, differences).write(report)
    if as_json:
        print(json.dumps(reporting.summary(result), indent=2))
        return

    console = plain_console()

    def show(text: str, frame: pl.DataFrame, specs: dict[str, str] = reporting.FORMATS) -> None:
        columns = (
            Column(name.replace("_", " "), justify="right" if kind.is_numeric() else "left")
            for name, kind in frame.schema.items()
        )
        table, formats = (
            Table(*columns, box=None),
            [specs.get(n, "") for n in frame.columns],
        )
        for row in frame.iter_rows():
            cells = zip(row, formats, strict=True)
            table.add_row(*("" if v is None else printable(format(v, f)) for v, f in cells))
        console.print(f"\n{text}")
        console.print(table)

    console.print(f"{reporting.describe(result)}.")
    show(reporting.FORECASTS, result.forecast_errors())
    show(reporting.COSTS, reporting.by_direction(result), reporting.TOTALS)
    if differences.height:
        largest = differences.drop("name", "hold", "waste_cost", "lost_margin", "low", "high")
        show("The differences that mattered most (--out writes all):", largest.head(_LARGEST_SHOWN))
    console.print("", *reporting.notes(result), reporting.verdict(result), sep="\n")


def register(app: typer.Typer) -> None:
    app.command()(pilot)
