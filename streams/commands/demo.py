"""`shelfcast demo`."""

import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shelfcast.schemas.errors import ShelfcastError

if TYPE_CHECKING:
    from shelfcast.streams.embedded.demo import Story

_MARKER = "written-by-demo"


def demo(
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="Where to keep the results. An earlier demo's are replaced."
        ),
    ] = Path("shelfcast-demo"),
    seed: Annotated[int, typer.Option(min=0, help="Picks the simulated chain.")] = 0,
) -> None:
    """Run a simulated chain through its promotions, and show what changed and why."""
    from shelfcast.streams.embedded.demo import ITEMS, STORES, run_demo
    from shelfcast.streams.progress import share_bar

    _clear(out)
    print(f"Simulating {STORES} stores with {ITEMS} fresh items each, which order by Shelfcast.\n")
    with share_bar("Trading") as on_progress:
        story = run_demo(out, seed, on_progress)
    _show(story)
    folder = shlex.quote(str(out))
    print(
        f"\nThe results are in {out}. Next:\n"
        f"  shelfcast explain {story.store_id} {story.item_id} --db {folder}\n"
        f"  shelfcast query --db {folder} 'SELECT * FROM order_exceptions LIMIT 5'\n"
        f"  shelfcast web --db {folder}    # serves a page to open in your browser"
    )


def _clear(out: Path) -> None:
    if (out / _MARKER).exists():
        for part in ("state", "clickhouse"):
            shutil.rmtree(out / part, ignore_errors=True)
    elif out.exists() and any(out.iterdir()):
        raise ShelfcastError(f"{out} holds files that a demo did not write. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()


def _show(story: "Story") -> None:
    from rich.console import Console
    from rich.table import Table

    console, looks = Console(markup=False, highlight=False), story.looks.to_dicts()
    first, last = looks[0], looks[-1]
    console.print(
        f"On {first['as_of']:%A}, {story.name} ({story.item_id}) goes on promotion in store "
        f"{story.store_id}, from {story.regular_price:.2f} to {first['price']:.2f}. It usually "
        f"sells {first['baseline']:.0f} a day. Its first morning:"
    )
    table = Table()
    for heading in ("Time", "Sold today", "Correction", "Forecast for tomorrow", "Order (cases)"):
        table.add_column(heading, justify="right")
    for look in looks:
        table.add_row(
            f"{look['as_of']:%H:%M}",
            f"{look['sold']:.0f}",
            f"x{look['correction']:.2f}",
            f"{look['tomorrow']:.0f}",
            f"{look['cases']} draft",
        )
    final = story.final
    table.add_row(
        f"{final['as_of']:%H:%M}", "", f"x{final['correction']:.2f}", "", f"{final['cases']} final"
    )
    console.print(table)
    console.print(
        f"Why: by {last['as_of']:%H:%M}, this store's sales had added "
        f"{last['from_own_sales'] - first['from_own_sales']:+.0f} units to the demand that the "
        f"order covers, and the other stores' sales "
        f"{last['from_chain_sales'] - first['from_chain_sales']:+.0f}. A nightly job would have "
        f"stopped at the first row. The next day, shoppers wanted {story.demand_next_day:.0f}."
    )


def register(app: typer.Typer) -> None:
    app.command()(demo)
