"""`shelfcast explain`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from shelfcast.streams.commands.query import Database

if TYPE_CHECKING:
    from shelfcast.streams.warehouse.explanation import Explanation


def explain(
    store: Annotated[str, typer.Argument(metavar="STORE", help="The store's id.")],
    item: Annotated[str, typer.Argument(metavar="ITEM", help="The item's id.")],
    db: Database = None,
    delivery: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"],
            metavar="DATE",
            help="The order for this delivery day, such as a past final. Default: the latest.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the order and its steps.")] = False,
) -> None:
    """Show why an order is what it is, in steps that add up to it."""
    from pydantic_core import to_json

    from shelfcast.streams.warehouse import explanation
    from shelfcast.streams.warehouse.client import Warehouse

    with Warehouse.open(db) as warehouse:
        found = explanation.explain(warehouse, store, item, delivery and delivery.date())
    if as_json:
        typer.echo(to_json(found.order | {"steps": found.steps()}))
    else:
        show(found)


def show(explanation: "Explanation") -> None:
    from rich import box
    from rich.table import Table

    from shelfcast.streams.warehouse.terminal import plain_console, printable

    facts = Table.grid(padding=(0, 2))
    for label, value in explanation.facts().items():
        facts.add_row(label, printable(value))
    steps = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False)
    steps.add_column("Step")
    steps.add_column("Units", justify="right")
    for step in explanation.steps():
        style = "bold" if step.subtotal else "dim" if step.shown == "+0.0" else None
        steps.add_row(step.label, step.shown, style=style, end_section=step.subtotal)

    console = plain_console()
    headline = f"{explanation.title}: {explanation.quantity} ({explanation.state})"
    console.print(printable(headline), style="bold")
    for reason in explanation.order["reasons"]:
        console.print(f"- {printable(reason)}")
    console.print("", facts, "", steps)


def register(app: typer.Typer) -> None:
    app.command()(explain)
