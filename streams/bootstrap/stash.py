"""What waits on disk for one shard, between two passes."""

import io
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from shelfcast.models.core.log.record import frame_to_bytes
from shelfcast.models.offline.history.spill import temporary_writes

_CODEC = pa.Codec("lz4")


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pl.DataFrame):
            return pl.read_ipc_stream, (frame_to_bytes(value),)
        return NotImplemented


@dataclass(frozen=True)
class Stash:
    """Named queues of values. They are pickled, so `folder` must be this user's alone."""

    folder: Path
    number: int
    shards: int

    def add(self, name: str, value: object) -> None:
        pickled = io.BytesIO()
        _Pickler(pickled, pickle.HIGHEST_PROTOCOL).dump(value)
        packed = _CODEC.compress(pickled.getbuffer(), asbytes=True)
        with temporary_writes(), self._path(name).open("ab") as file:
            pickle.dump((packed, pickled.tell()), file)

    def take(self, name: str) -> Iterator[Any]:
        """In the order in which they were added. Their room on disk is then freed."""
        path = self._path(name)
        if not path.exists():
            return
        with path.open("rb") as file:
            path.unlink()
            while file.peek(1):
                yield pickle.loads(_CODEC.decompress(*pickle.load(file)))

    def _path(self, name: str) -> Path:
        return self.folder / f"{self.number}-{name}"
