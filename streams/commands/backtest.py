"""`shelfcast backtest`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer


def backtest(
    history: Annotated[Path, typer.Argument(metavar="HISTORY", help="A history folder.")],
    first: Annotated[
        datetime,
        typer.Option("--from", metavar="DATE", formats=["%Y-%m-%d"], help="The first day scored."),
    ],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="M",
            help="A bundle from `train`, or `starter`. Default: train on the days before DATE.",
        ),
    ] = None,
    at: Annotated[
        str, typer.Option(metavar="TIMES", help="When to forecast each day, on the store's clock.")
    ] = "00:00,14:00",
    days: Annotated[
        str, typer.Option(metavar="LENGTHS", help="Window lengths in days, from 1 to 15.")
    ] = "1,3",
    forecasts: Annotated[
        Path | None,
        typer.Option(metavar="F", dir_okay=False, help="Write every window to this Parquet file."),
    ] = None,
    report: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The HTML page to write.")
    ] = Path("backtest.html"),
) -> None:
    """Replay history with no look-ahead, and score the forecasts against what then sold."""
    hours, lengths = _hours(at), _lengths(days)

    from rich.console import Console
    from rich.table import Column, Table

    from shelfcast.models.core.forecasting.bundle import Bundle
    from shelfcast.models.core.forecasting.forecaster import Forecaster
    from shelfcast.models.offline.evaluation import backtest as testing
    from shelfcast.models.offline.evaluation import report as reporting
    from shelfcast.models.offline.evaluation.scores import TIME, beside_outside, summary
    from shelfcast.models.offline.history.folder import read_history
    from shelfcast.streams import training
    from shelfcast.streams.progress import share_bar

    past, trial = read_history(history), testing.Trial(first.date(), hours, lengths, ablations=True)
    # Faults in the dates and the paths show now, not after minutes of training.
    trial.stops(past)
    for path in filter(None, (forecasts, report)):
        path.parent.mkdir(parents=True, exist_ok=True)
    if model is None:
        training.require_extra("train", " Or test the packaged model, with --model starter.")
        bundle = training.train_with_progress(past, trial.first)
        print(training.describe(bundle))
    else:
        bundle = Bundle.read(model)
    if bundle.manifest.training.get("until", "") > trial.first.isoformat():
        typer.echo(
            f"Warning: the model learnt from days up to {bundle.manifest.training['until']}. "
            "If they were this history's, the scores flatter it.",
            err=True,
        )
    with share_bar("Replaying") as on_progress:
        windows = testing.backtest(past, Forecaster(bundle), trial, on_progress)

    if forecasts:
        windows.write_parquet(forecasts)
    reporting.report(windows, bundle.name).write(report)
    tables = {"": summary(windows, TIME, "days").drop("units")}
    if (compared := beside_outside(windows)).height:
        tables |= {reporting.OUTSIDE_NOTE: compared}
    for title, scores in tables.items():
        columns = (Column(name.replace("_", " "), justify="right") for name in scores.columns)
        table = Table(*columns, title=title)
        for row in scores.iter_rows(named=True):
            table.add_row(*(format(v, reporting.FORMATS.get(k, "")) for k, v in row.items()))
        Console().print(table)
    print(f"Report: {report}" + (f"\nForecasts: {forecasts}" if forecasts else ""))


def _hours(times: str) -> list[float]:
    try:
        parsed = [datetime.strptime(part.strip(), "%H:%M") for part in times.split(",")]
    except ValueError:
        raise typer.BadParameter("Write times like 00:00,14:00.", param_hint="--at") from None
    return [moment.hour + moment.minute / 60 for moment in parsed]


def _lengths(days: str) -> list[int]:
    try:
        return [int(part) for part in days.split(",")]
    except ValueError:
        raise typer.BadParameter("Write lengths like 1,3.", param_hint="--days") from None


def register(app: typer.Typer) -> None:
    app.command()(backtest)
