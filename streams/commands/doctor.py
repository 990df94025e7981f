"""`shelfcast doctor`."""

import typer

_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def doctor() -> None:
    """Check Kafka, topics, roles, the model, each feed and ClickHouse, and say what to mend.

    It reads the same SHELFCAST_* variables as `run` and changes nothing. Exits with 1 on a failure.
    """
    from rich.text import Text

    from shelfcast.streams.doctor.checks import examine
    from shelfcast.streams.warehouse.terminal import plain_console, printable

    console, failed = plain_console(), False
    for finding in examine():
        failed |= finding.status == "fail"
        status = (f"{finding.status:<5}", _STYLES[finding.status])
        line = Text.assemble(status, (f"{finding.subject:<26} ", "bold"), printable(finding.text))
        console.print(line, soft_wrap=True)
    raise typer.Exit(int(failed))


def register(app: typer.Typer) -> None:
    app.command()(doctor)
