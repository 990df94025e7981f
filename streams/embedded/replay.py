"""Replays an events file or a history folder into a folder."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

from shelfcast.models.core.clock import DAY, HOUR
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.offline.events_file import read_batches
from shelfcast.models.offline.history.events import BATCH_DAYS, history_events, share_of_history
from shelfcast.models.offline.history.folder import open_history
from shelfcast.models.offline.mapping.files import FileReader
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.embedded.runner import Runner

_Batch = TypeVar("_Batch")


def replay(
    source: Path,
    out: Path,
    model: Path | None = None,
    publish_hours: int | None = None,
    on_progress: Callable[[float], None] = lambda _share: None,
    shadow: bool = False,
    reader: FileReader | None = None,
) -> Runner:
    """Returns the closed runner, for its counts."""
    kept = out / "model"
    forecaster = Forecaster.load(model or (kept if kept.exists() else None))
    reader = reader or FileReader(source)
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    files += [reader.topic.file] if reader.topic else []
    stamps = [
        (file.name, file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
        if file.is_file()
    ]
    identity = f"{forecaster.name} {publish_hours} {stamps}" + " shadow" * shadow
    every = publish_hours * HOUR if publish_hours else None
    if out.exists() and not out.is_dir():
        raise ShelfcastError(f"--out names a folder, but {out} is a file.")

    if model and model.resolve() != kept.resolve():
        forecaster.bundle.write(kept)

    if source.is_dir():
        mode: Literal["replay", "history"] = "replay" if shadow else "history"
        # Other batches give other offsets, so such a run does not repeat a killed one.
        identity += f" by {BATCH_DAYS} days"
        with (
            open_history(source) as parts,
            _read_ahead(history_events(parts)) as batches,
            Runner(out, forecaster, mode, identity, every) as runner,
        ):
            runner.playback.pacer.shadow = shadow
            for events in batches:
                runner.feed(events)
                on_progress(share_of_history(parts.outline, events))
            runner.finish()
        return runner

    size = max(source.stat().st_size, 1)
    with Runner(out, forecaster, "replay", identity, every or DAY) as runner:
        runner.playback.pacer.shadow = shadow
        for batch in read_batches(source):
            events, letters = reader.read(batch)
            runner.add_letters(letters)
            runner.feed(events)
            on_progress(batch.bytes_read / size)
        runner.finish()
    return runner


@contextmanager
def _read_ahead(batches: Iterator[_Batch]) -> Iterator[Iterator[_Batch]]:
    """Makes the next batch on another core, while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:

        def take() -> Iterator[_Batch]:
            # The first needs the whole history sorted, and Ctrl-C cannot stop another thread.
            batch = next(batches, None)
            while batch is not None:
                coming = thread.submit(next, batches, None)
                yield batch
                batch = coming.result()

        yield take()
