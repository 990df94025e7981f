"""The options by which commands take a mapping file."""

import os
from pathlib import Path
from typing import Annotated

import typer

Mapping = Annotated[
    Path | None,
    typer.Option(
        metavar="TOML",
        envvar="SHELFCAST_MAPPING",
        exists=True,
        dir_okay=False,
        help="A mapping file, for feeds in your own shape.",
    ),
]
Feed = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The mapping's feed or topic that the file holds. Default: the file's own name.",
    ),
]


def use_mapping(path: Path | None) -> None:
    """For the settings of this process, and of the roles that it starts."""
    if path:
        os.environ["SHELFCAST_MAPPING"] = str(path.resolve())
