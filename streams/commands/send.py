"""`shelfcast send`."""

from pathlib import Path
from typing import Annotated

import typer

from shelfcast.schemas.wording import counted
from shelfcast.streams.mapping_options import Feed, Mapping, use_mapping


def send(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE", exists=True, help="A JSON Lines file or a history folder."
        ),
    ],
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="T", help="Of a history folder: only from this date or time."
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="T", help="Of a history folder: only before this date or time."),
    ] = None,
    mapping: Mapping = None,
    feed: Feed = None,
) -> None:
    """Publish recorded events to the input topics, creating those that are missing.

    With a mapping, a file's messages go as they are to their feed's topic.
    The service may be running, or start later. Set SHELFCAST_KAFKA_BOOTSTRAP.
    """
    from shelfcast.streams.arguments import parse_moment
    from shelfcast.streams.kafka.sending import send_source
    from shelfcast.streams.progress import share_bar

    use_mapping(mapping)
    first = None if start is None else parse_moment("--from", start)
    end = None if until is None else parse_moment("--until", until)
    with share_bar("Sending") as on_progress:
        sender = send_source(source, first, end, on_progress, feed)
    print(f"Sent {counted(sender.sent.total(), 'event')}.")
    for topic, count in sender.sent.most_common():
        print(f"{count:>12,}  {topic}")
    if sender.invalid:
        print(f"{sender.invalid:,} of them are invalid; `shelfcast dead-letters` will say why.")


def register(app: typer.Typer) -> None:
    app.command()(send)
