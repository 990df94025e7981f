"""`shelfcast dead-letters`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shelfcast.schemas.wording import counted

if TYPE_CHECKING:
    import polars as pl

_MOST_REASONS = 30


def dead_letters(
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Only letters whose reason contains this.")
    ] = "",
    db: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="A replay's folder. Default: the dead-letters topic.",
        ),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write them to a new events file, to mend and send."),
    ] = None,
    resend: Annotated[
        bool, typer.Option("--resend", help="Publish them again, unchanged, to their own topics.")
    ] = False,
) -> None:
    """List refused events by reason; export them to be mended, or resend them.

    Resending twice is harmless: an event counts once, by its event_id.
    """
    from shelfcast.streams import dead_letters as letters
    from shelfcast.streams.kafka.clients import plain_errors
    from shelfcast.streams.kafka.cluster import Cluster
    from shelfcast.streams.settings import Settings

    if resend and (db or export):
        raise typer.BadParameter(
            "it goes with neither --db nor --export. Use --export FILE, then send or replay FILE.",
            param_hint="--resend",
        )
    if export and export.exists():
        raise typer.BadParameter(f"{export} exists. Name a new file.", param_hint="--export")
    with plain_errors():
        source = (
            letters.letters_in_folder(db)
            if db
            else letters.letters_on_topic(Cluster(Settings.load()))
        )
        chosen = letters.matching(source, reason)
        if export:
            with export.open("xb") as file:
                typer.echo(f"Wrote {counted(letters.export(chosen, file), 'event')} to {export}.")
        elif resend:
            sent, skipped = letters.resend(chosen, Settings.load())
            typer.echo(f"Resent {counted(sent, 'event')}.")
            if skipped:
                typer.echo(f"{skipped:,} did not come from an input topic: --export those.")
        else:
            _show(letters.count_by_reason(chosen))


def _show(counts: "pl.DataFrame") -> None:
    from shelfcast.streams.warehouse.terminal import plain_console, printable

    console = plain_console()
    if counts.is_empty():
        console.print("No dead letters.")
    for source, reason, events, example in counts.head(_MOST_REASONS).iter_rows():
        console.print(printable(f"{events:>7,}  {source}  {reason}"), style="bold", soft_wrap=True)
        text = printable(example.decode(errors="backslashreplace"))
        console.print(f"{'':7}  {text}", style="dim", soft_wrap=True)
    if counts.height > _MOST_REASONS:
        rest = counts[_MOST_REASONS:]
        console.print(f"{rest['events'].sum():>7,}  for {rest.height:,} other reasons")


def register(app: typer.Typer) -> None:
    app.command("dead-letters")(dead_letters)
