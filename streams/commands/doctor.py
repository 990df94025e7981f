"""`shelfcast doctor`."""

import typer

from shelfcast.streams.mapping_options import Mapping, use_mapping

_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def doctor(mapping: Mapping = None) -> None:
    """Check Kafka, topics, roles, the model, each feed and ClickHouse, and say what to mend.

    It reads the same SHELFCAST_* variables as `run` and changes nothing. Exits with 1 on a failure.
    """
    from rich.text import Text

    from shelfcast.streams.doctor.checks import examine
    from shelfcast.streams.warehouse.terminal import plain_console, printable

    use_mapping(mapping)
    console, failed = plain_console(), False
    for finding in examine():
        failed |= finding.status == "fail"
        status = (f"{finding.status:<5}", _STYLES[finding.status])
        line = Text.assemble(status, (f"{finding.subject:<26} ", "bold"), printable(finding.text))
        console.print(line, soft_wrap=True)
    raise typer.Exit(int(failed))


def register(app: typer.Typer) -> None:
    app.command()(doctor)
