"""A replay's checkpoint on disk. Killed at any point, it holds the old one or the new one whole."""

import fcntl
import json
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.chunks import Manifest, from_chunks, to_chunks
from shelfcast.schemas import formats
from shelfcast.schemas.errors import ShelfcastError

# Most chunks are small, and each waits for the disk. A disk confirms many at once.
_WRITERS = 8


class StateFolder:
    """`checkpoint.json` names the chunks beside it, each in a file called by its content's hash."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path / "checkpoint.json"
        self._manifest: Manifest | None = None
        path.mkdir(parents=True, exist_ok=True)
        self._lock = (path / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise ShelfcastError(f"Another replay is writing to {path.parent}.") from None

    def close(self) -> None:
        self._lock.close()

    def load(self) -> tuple[dict[str, Array], dict[str, Any]] | None:
        """The arrays and notes last saved."""
        if not self._file.exists():
            return None
        try:
            saved = json.loads(self._file.read_bytes())
            version, manifest = saved["format"], saved["manifest"]
        except (ValueError, KeyError, TypeError):
            raise ShelfcastError(f"{self._file} is damaged. Replay into a new folder.") from None
        formats.REPLAY_FOLDER.check(version)
        self._manifest = manifest
        arrays = from_chunks(manifest, lambda key: self._chunk(manifest, key).read_bytes())
        return arrays, saved["notes"]

    def save(self, arrays: Mapping[str, Array], notes: Mapping[str, Any]) -> None:
        manifest, changed = to_chunks(arrays, self._manifest)
        # No saved checkpoint names the others, so they may be left half written.
        kept = set(self._manifest["chunks"].values()) if self._manifest else set()
        new = {
            self._chunk(manifest, key): data
            for key, data in changed.items()
            if manifest["chunks"][key] not in kept
        }
        with ThreadPoolExecutor(_WRITERS) as writers:
            list(writers.map(_write, new, new.values()))
        saved = {"format": formats.REPLAY_FOLDER.version, "notes": notes, "manifest": manifest}
        _write(partial := self._path / "partial", json.dumps(saved).encode())
        partial.replace(self._file)
        self._manifest = manifest
        in_use = {self._chunk(manifest, key) for key in manifest["chunks"]}
        for unused in set(self._path.glob("*.chunk")) - in_use:
            unused.unlink()

    def _chunk(self, manifest: Manifest, key: str) -> Path:
        return self._path / f"{manifest['chunks'][key]}.chunk"


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
