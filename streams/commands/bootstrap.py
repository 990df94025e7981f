"""`shelfcast bootstrap`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from shelfcast.schemas.wording import counted


def bootstrap(
    history: Annotated[Path, typer.Argument(metavar="HISTORY", help="A history folder.")],
    until: Annotated[
        str,
        typer.Option(
            metavar="T",
            help="Where history ends and the live feed begins: a date or time on each store's "
            "clock, or a time with an offset. Live sales before it are refused.",
        ),
    ],
    start: Annotated[
        str | None, typer.Option("--from", metavar="T", help="Leave out history before this.")
    ] = None,
    counts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="Stock at T, as CSV or Parquet: store_id, item_id, quantity, optional counted_at.",
        ),
    ] = None,
    orders: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="Orders open at T: store_id, item_id, delivery_date, quantity in units.",
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="M", help="A bundle from `train`. Default: the active model."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard the state that the service already has.")
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Build this many shards at once, each in a process of its own. "
            "Default: one for each core, up to 4.",
        ),
    ] = None,
) -> None:
    """Seed the stopped service's state from history. It issues no orders.

    With --replace and another SHELFCAST_SHARDS, it also changes the number of shards.
    """
    from shelfcast.streams.arguments import parse_moment
    from shelfcast.streams.bootstrap import seeding
    from shelfcast.streams.progress import share_bar
    from shelfcast.streams.settings import Settings

    first = None if start is None else parse_moment("--from", start)
    end = parse_moment("--until", until)
    settings = Settings.load(model=model)
    # As an exit, so that the workers are stopped and the temporary files removed.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    with share_bar("Loading history") as on_progress:
        request = seeding.Request(history, end, first, counts, orders, replace, workers)
        outcome = seeding.bootstrap(settings, request, on_progress, _tell)
    print(
        f"Seeded {counted(outcome.store_items, 'store-item')} "
        f"in {counted(outcome.stores, 'store')}, "
        f"in {counted(settings.shards, 'shard')}, with model {outcome.model}."
    )
    if outcome.days_missing:
        print(
            f"The history ends {counted(outcome.days_missing, 'day')} before --until. "
            f"The sales in between count as unknown."
        )
    for reason, count in outcome.refused.most_common():
        print(f"Refused {count:,}: {reason}")
    if counts is None:
        print("Without --counts, orders are on hold until a count arrives.")
    print("Next: shelfcast run --shadow")


def _tell(step: str) -> None:
    print(step, file=sys.stderr)


def register(app: typer.Typer) -> None:
    app.command()(bootstrap)
