"""The `shelfcast` command."""

import importlib
import os
import pkgutil
import sys

import typer

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams import commands
from shelfcast.streams.roles.memory import keep_freed_memory
from shelfcast.streams.startup import prepare_process, put_off_collecting, quick_exit

_MAKE_ARROW_ARRAYS = frozenset({"bootstrap", "demo", "map", "replay", "send", "simulate"})
# They run a shard as an updater does, and each midnight needs the memory that the last one freed.
_CLOSE_MANY_DAYS = frozenset({"backtest", "demo", "replay", "simulate"})


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Keeps a grocer's order recommendations current as the day's sales arrive.",
        no_args_is_help=True,
        add_completion=False,
        # Typer's tracebacks can print local variables, and those can hold passwords.
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        importlib.import_module(module.name).register(app)
    return app


def main() -> None:
    # The core's matrices are small: BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Like onnxruntime, MLflow would report its use to its makers.
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    with quick_exit():
        if closes_days := not _CLOSE_MANY_DAYS.isdisjoint(sys.argv[1:2]):
            keep_freed_memory("updater")
        prepare_process(not _MAKE_ARROW_ARRAYS.isdisjoint(sys.argv[1:2]))
        if closes_days:
            put_off_collecting()
        try:
            build_app()(prog_name="shelfcast")
        except (ShelfcastError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(1)
