"""`shelfcast map`."""

from pathlib import Path
from typing import Annotated

import typer

from shelfcast.streams.mapping_options import Feed


def map_sample(
    mapping: Annotated[
        Path, typer.Argument(metavar="MAPPING", exists=True, dir_okay=False, help="A mapping file.")
    ],
    sample: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", exists=True, dir_okay=False, help="Messages, one on each line."
        ),
    ] = None,
    topic: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Read the newest messages of this topic of the mapping."),
    ] = None,
    feed: Feed = None,
    show: Annotated[
        int, typer.Option(metavar="N", min=0, help="Messages to show. All are counted.")
    ] = 20,
    out: Annotated[
        Path | None,
        typer.Option(metavar="F", dir_okay=False, help="Write the events, as JSON Lines."),
    ] = None,
) -> None:
    """Try a mapping on a file or a topic, and show each message beside its events or its fault.

    It sends nothing. Exits with 1 if a message is refused, or if none gives an event.
    """
    from shelfcast.streams.doctor.mapping_trial import try_mapping

    if (sample is None) == (topic is None):
        raise typer.BadParameter("Give either a FILE or --topic NAME.")
    if not try_mapping(mapping, sample, topic or feed, show, out):
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command("map")(map_sample)
