"""`shelfcast orders`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from shelfcast.streams.commands.query import Database


def orders(
    delivery: Annotated[
        datetime, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The delivery day.")
    ],
    db: Database = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Default: standard output."),
    ] = None,
    output_format: Annotated[
        Literal["csv", "xlsx", "json"] | None,
        typer.Option("--format", help="Default: by the ending of --out, or csv."),
    ] = None,
    store: Annotated[str | None, typer.Option(metavar="ID", help="Only this store.")] = None,
    supplier: Annotated[str | None, typer.Option(metavar="ID", help="Only this supplier.")] = None,
) -> None:
    """Export a delivery day's final orders, as one purchase order per store and supplier.

    A held order is left out until a person has settled it.
    """
    from shelfcast.streams.warehouse.client import Warehouse
    from shelfcast.streams.warehouse.order_files import FORMATS
    from shelfcast.streams.warehouse.purchase_orders import purchase_orders

    kind = output_format or (out.suffix.lower().removeprefix(".") if out else "csv")
    if kind not in FORMATS:
        raise typer.BadParameter("it must end in .csv, .xlsx or .json.", param_hint="--out")
    if kind == "xlsx" and not out and sys.stdout.isatty():
        raise typer.BadParameter("xlsx needs --out.", param_hint="--format")
    if "" in (store, supplier):
        raise typer.BadParameter("it is empty.", param_hint="--store or --supplier")
    with Warehouse.open(db) as warehouse:
        found = purchase_orders(warehouse, delivery.date(), store, supplier)
    content = FORMATS[kind](found)
    if out:
        _write_whole(out, content)
    else:
        typer.echo(content, nl=False)
    counts = {
        "Purchase orders": found.totals().height,
        "Lines": found.lines.height,
        "Left out on hold": found.held,
        "Not yet final": found.drafts,
    }
    typer.echo(" ".join(f"{label}: {count:,}." for label, count in counts.items()), err=True)


def _write_whole(path: Path, content: bytes) -> None:
    """An order system that watches the folder must never read half a file."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def register(app: typer.Typer) -> None:
    app.command()(orders)
