"""What `train` and `backtest` share around training, and its record in MLflow."""

from datetime import date
from importlib.util import find_spec
from pathlib import Path

from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History
from shelfcast.streams.progress import share_bar

_MODULES = {"train": ("torch", "onnx", "lightgbm"), "mlflow": ("mlflow",)}


def require_extra(extra: str, otherwise: str = "") -> None:
    """`train` is needed in any case."""
    for name in dict.fromkeys(("train", extra)):
        if missing := [module for module in _MODULES[name] if not find_spec(module)]:
            raise ShelfcastError(
                f"This needs {', '.join(missing)}. Install the `{name}` extra: "
                f"in a clone, `uv sync --extra {name}` or `pip install '.[{name}]'`.{otherwise}"
            )


def train_with_progress(
    history: History, until: date | None, start: Bundle | None = None, seed: int = 0
) -> Bundle:
    from shelfcast.models.offline.training.train import train

    with share_bar("Training") as on_progress:
        return train(history, until, start=start, seed=seed, on_progress=on_progress)


def describe(bundle: Bundle) -> str:
    training, metrics, groups = (
        bundle.manifest.training,
        bundle.manifest.metrics,
        bundle.manifest.groups,
    )
    lines = [
        f"Trained on {training['examples']:,} examples, from {training['first_day']} and before "
        f"{training['until']}."
    ]
    weights = (f"{name} {weight:.0%}" for name, weight in bundle.manifest.voices.items())
    lines.append(f"Starting weights: {', '.join(weights)}.")
    if not metrics:
        return "\n".join([*lines, "The history is too small to hold out validation days."])
    lines.append(
        f"The network's P80 loss on validation days: {metrics['validation_p80_loss']:.3f}, against "
        f"{metrics['validation_p80_loss_at_start']:.3f} for the model that it started from."
    )
    for verb, wanted in (("kept", True), ("dropped", False)):
        names = [name.replace("_", " ") for name, kept in groups.items() if kept == wanted]
        lines.append(f"Features {verb}: {', '.join(names) or 'none'}.")
    return "\n".join(lines)


def log_to_mlflow(bundle: Bundle, folder: Path, experiment: str) -> str:
    """Its settings, metrics and files. Returns the run's id."""
    import mlflow

    manifest = bundle.manifest
    try:
        mlflow.set_experiment(experiment)
        with mlflow.start_run(run_name=bundle.name) as run:
            mlflow.log_params(manifest.training | manifest.groups | manifest.versions)
            mlflow.log_metrics(manifest.metrics)
            for name in bundle.files:
                mlflow.log_artifact(str(folder / name), "bundle")
    except mlflow.MlflowException as error:
        # Its message can hold the tracking address, and that can hold a password.
        raise ShelfcastError(
            f"The bundle is written, but MLflow did not take the run ({error.error_code}). "
            "Check MLFLOW_TRACKING_URI."
        ) from None
    return str(run.info.run_id)
