"""`shelfcast run`: the service on Kafka and ClickHouse."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from shelfcast.streams.mapping_options import Mapping, use_mapping


class Role(StrEnum):
    INGEST = "ingest"
    UPDATER = "updater"
    POOL = "pool"
    SINK = "sink"


def run(
    roles: Annotated[
        list[Role] | None,
        typer.Argument(
            help="Any of ingest, updater, pool and sink. All by default.", metavar="ROLE"
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="M", help="A bundle to activate, unless the last `run --model` named the same."
        ),
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Publish drafts but no final orders.")
    ] = False,
    mapping: Mapping = None,
    child: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run the service on Kafka and ClickHouse, creating its topics and tables.

    Set SHELFCAST_KAFKA_BOOTSTRAP and, for the sink, SHELFCAST_CLICKHOUSE_URL.

    One role runs in this process. Several run as child processes, restarted when they fail.
    """
    from shelfcast.streams.roles.launch import launch

    use_mapping(mapping)
    launch([role.value for role in dict.fromkeys(roles or Role)], model, shadow, child)


def register(app: typer.Typer) -> None:
    app.command()(run)
