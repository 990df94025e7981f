"""`shelfcast check`."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer


def check(
    folder: Annotated[Path, typer.Argument(metavar="HISTORY", help="A history folder.")],
    out: Annotated[
        Path, typer.Option("--out", "--report", metavar="HTML", dir_okay=False, help="The report.")
    ] = Path("history-check.html"),
    findings: Annotated[
        Path | None, typer.Option(metavar="F", help="Every finding, as .csv or .parquet.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with status 1 if anything is found.")
    ] = False,
) -> None:
    """Look for gaps, lumped days, outliers and wrong prices in history, before training on it."""
    from shelfcast.models.offline.history.folder import open_history
    from shelfcast.models.offline.history.quality import KINDS, check_history
    from shelfcast.models.offline.history.quality_page import quality_page
    from shelfcast.models.offline.reports.files import write_table

    with open_history(folder) as parts:
        history, quality = parts.outline, check_history(parts, date.today())
    quality_page(folder.resolve().name, history, quality).write(out)
    if findings:
        write_table(quality.findings, findings)
    print(f"{folder}: {history.first_day} to {history.last_day}")
    for kind, (heading, _) in KINDS.items():
        found = quality.of_kind(kind)
        example = ""
        if found.height:
            store, item, day, detail = found.row(0)
            place = [store and f"store {store}", item and f"item {item}", day and str(day)]
            example = "  " + ", ".join(filter(None, [*place, detail]))
        print(f"  {heading:<20}{found.height:>7,}{example}")
    print(f"The report is in {out}.")
    if strict and quality.findings.height:
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command()(check)
