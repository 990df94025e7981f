"""`shelfcast model`: which model the service uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from shelfcast.streams.kafka.models import ModelStore


@contextmanager
def _model_store() -> Iterator["ModelStore"]:
    from shelfcast.streams.kafka.clients import plain_errors
    from shelfcast.streams.kafka.models import ModelStore
    from shelfcast.streams.kafka.topics import prepare_cluster
    from shelfcast.streams.settings import Settings

    with plain_errors():
        yield ModelStore(prepare_cluster(Settings.load()))


def activate(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A folder that `train` wrote.")],
    history: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Compare on this history's last week. Default: on ClickHouse's."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Skip the comparison.")] = False,
) -> None:
    """Swap a model in, with no restart. A corrupt, unfitting or worse one is refused."""
    from shelfcast.models.core.forecasting.bundle import Bundle
    from shelfcast.models.core.shard.trial_run import try_out
    from shelfcast.streams.vetting import vet

    candidate = Bundle.read(bundle)
    try_out(candidate)
    with _model_store() as store:
        if not force and (active := store.active()).name != candidate.name:
            print(vet(candidate, active, history))
        store.activate(candidate)
    print(f"Activated {candidate.name}. Each shard swaps when it reaches this point of its log.")


def rollback() -> None:
    """Return to the model that was active before this one."""
    with _model_store() as store:
        print(f"Rolled back to {store.rollback()}.")


def list_models() -> None:
    """Show each change of model, oldest first, and the active one."""
    from shelfcast.models.core.forecasting.bundle import Bundle

    with _model_store() as store:
        starter, activations = Bundle.read(None).name, store.activations()
    lines = [(starter, "packaged", "")] + [(a.name, a.how, a.at) for a in activations]
    for number, (name, how, at) in enumerate(lines, 1):
        notes = ["starter"] * (name == starter) + ["active"] * (number == len(lines))
        print(f"{name}  {how:<9}  {at:<25}  {', '.join(notes)}".rstrip())


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Activate, roll back or list the service's models.", no_args_is_help=True
    )
    group.command()(activate)
    group.command()(rollback)
    group.command("list")(list_models)
    app.add_typer(group, name="model")
