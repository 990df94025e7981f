"""`shelfcast train`."""

from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from shelfcast.schemas.history import History


def train(
    out: Annotated[
        Path, typer.Option(metavar="M", file_okay=False, help="The folder to write the bundle to.")
    ],
    history: Annotated[
        Path | None, typer.Argument(metavar="HISTORY", help="A history folder.")
    ] = None,
    until: Annotated[
        datetime | None,
        typer.Option(metavar="DATE", formats=["%Y-%m-%d"], help="Learn from days before this one."),
    ] = None,
    from_clickhouse: Annotated[
        bool,
        typer.Option(
            "--from-clickhouse", help="Learn from the days that the service closed, not a folder."
        ),
    ] = False,
    db: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Learn from the days that a replay into DIR closed."),
    ] = None,
    start: Annotated[
        Path | None,
        typer.Option(
            "--start-from", metavar="M", help="The bundle to improve on. Default: the starter."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Draws the examples.")] = 0,
    mlflow: Annotated[
        str | None,
        typer.Option(
            metavar="EXPERIMENT", help="Log the run to the MLflow at MLFLOW_TRACKING_URI."
        ),
    ] = None,
) -> None:
    """Train a model on a retailer's own history, and write it as a bundle."""
    from shelfcast.models.core.forecasting.bundle import Bundle
    from shelfcast.schemas.errors import ShelfcastError
    from shelfcast.streams import training

    if (history is None) != (from_clickhouse or db is not None):
        raise ShelfcastError("Name one source: a history folder, --from-clickhouse, or --db DIR.")
    training.require_extra("mlflow" if mlflow else "train")
    last = until.date() if until else None
    days, base = _read(history, db, last), Bundle.read(start)
    out.mkdir(parents=True, exist_ok=True)
    bundle = training.train_with_progress(days, last, base, seed)
    bundle.write(out)
    print(training.describe(bundle))
    print(f"Wrote model {bundle.name} to {out}. Serve it with --model {out}.")
    if mlflow:
        print(f"Logged as MLflow run {training.log_to_mlflow(bundle, out, mlflow)}.")


def _read(folder: Path | None, db: Path | None, until: date | None) -> "History":
    if folder is not None:
        from shelfcast.models.offline.history.folder import read_history

        return read_history(folder)
    from shelfcast.streams.warehouse import history
    from shelfcast.streams.warehouse.client import Warehouse

    with Warehouse.open(db) as warehouse:
        return history.read_history(warehouse, until=until)


def register(app: typer.Typer) -> None:
    app.command()(train)
