"""`shelfcast replay`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from shelfcast.schemas.wording import counted
from shelfcast.streams.mapping_options import Feed, Mapping

_REASONS_SHOWN = 5


def replay(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE", exists=True, help="A JSON Lines file or a history folder."
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="Holds the state and ClickHouse. A later run continues it."
        ),
    ],
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="M",
            envvar="SHELFCAST_MODEL",
            help="A bundle from `train`. Default: the one last given for DIR, or the starter.",
        ),
    ] = None,
    publish_every: Annotated[
        int | None,
        typer.Option(
            metavar="HOURS",
            min=1,
            help="Store drafts this often in the data's time, as well as at the end. "
            "Default: daily for an events file, never for a history folder.",
        ),
    ] = None,
    shadow: Annotated[
        bool,
        typer.Option(
            "--shadow", help="Issue no final orders, and keep what would have been ordered."
        ),
    ] = False,
    mapping: Mapping = None,
    feed: Feed = None,
) -> None:
    """Run the whole service over recorded events, in one process, with no Kafka."""
    from shelfcast.models.offline.mapping.files import FileReader
    from shelfcast.streams.embedded.replay import replay as run
    from shelfcast.streams.progress import share_bar
    from shelfcast.streams.warehouse.terminal import printable

    reader = FileReader(source, mapping, feed)
    with share_bar("Replaying") as on_progress:
        runner = run(source, out, model, publish_every, on_progress, shadow, reader)
    world = runner.shard.world
    print(
        f"Read {counted(runner.applied, 'new event')} "
        f"and skipped {counted(runner.repeated, 'repeat')}. "
        f"{out} holds {counted(len(world.rows), 'store-item')} "
        f"in {counted(len(world.stores), 'store')}."
    )
    if reader.left_out:
        print(f"The mapping left out {counted(reader.left_out, 'message')}.")
    if runner.refused:
        print(f"Refused {runner.refused.total():,}; they are in the table dead_letters:")
        for reason, count in runner.refused.most_common(_REASONS_SHOWN):
            print(f"{count:>9,}  {printable(reader.examples.get(reason, reason))}")
    sql = "SELECT store_id, item_id, cases, demand_p80 FROM latest_recommendations LIMIT 10"
    print(f"Next: shelfcast query --db {shlex.quote(str(out))} {shlex.quote(sql)}")


def register(app: typer.Typer) -> None:
    app.command()(replay)
