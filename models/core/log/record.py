"""One record of the store log, and its bytes."""

import io
import json
import math
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import polars as pl

from shelfcast.models.core.log.events import Events
from shelfcast.schemas import formats
from shelfcast.schemas.errors import ShelfcastError

_CHAIN = "chain"
_USUAL_COMPRESSION = 3


@dataclass(frozen=True)
class Tick:
    """Moves a shard's time to `at`. Nothing else does.

    `wall` is the writer's clock, or None while history is loading, when no order becomes final.
    A `simulated` tick stands for a service that was on time at every step up to `at`.
    In `shadow` mode orders stay drafts.
    """

    at: int
    wall: int | None = None
    simulated: bool = False
    shadow: bool = False


@dataclass(frozen=True)
class Record:
    """Applied in order: `model` (a bundle's name), `chain` (from the pool), `tick`, `events`."""

    events: Events = field(default_factory=Events)
    tick: Tick | None = None
    chain: pl.DataFrame | None = None
    model: str | None = None

    def to_bytes(self, compressed: bool = False) -> bytes:
        """A line of JSON, then one Arrow IPC stream per table."""
        tables = self.events.tables | ({} if self.chain is None else {_CHAIN: self.chain})
        streams = {name: frame_to_bytes(frame, compressed) for name, frame in tables.items()}
        header = {
            "format": formats.LOG_RECORD.version,
            "tick": self.tick and asdict(self.tick),
            "model": self.model,
            "tables": {name: len(stream) for name, stream in streams.items()},
        }
        return b"".join([json.dumps(header).encode(), b"\n", *streams.values()])

    @staticmethod
    def from_bytes(data: bytes) -> "Record":
        source = io.BytesIO(data)
        try:
            header = json.loads(source.readline())
            version = header["format"]
        except (ValueError, TypeError, KeyError):
            raise ShelfcastError(
                "The store log holds a message that Shelfcast did not write. "
                "Only its own roles may write to it."
            ) from None
        formats.LOG_RECORD.check(version)
        tables = {
            name: pl.read_ipc_stream(source.read(size)) for name, size in header["tables"].items()
        }
        chain = tables.pop(_CHAIN, None)
        if unknown := (header["tick"] or {}).keys() - vars(Tick(0)):
            raise formats.NewerReleaseError(f"The store log's ticks hold {min(unknown)}")
        tick = Tick(**header["tick"]) if header["tick"] else None
        return Record(Events.from_stored(tables), tick, chain, header["model"])

    def to_messages(self, max_bytes: int) -> list[bytes]:
        """The record as one or more messages that apply to the same effect."""
        size = sum(frame.estimated_size() for frame in self.events.tables.values())
        # Each message costs its reader a few milliseconds, so a large record is packed into few.
        compressed = size > max_bytes // 2
        size /= _USUAL_COMPRESSION if compressed else 1
        if size <= max_bytes or len(self.events) == 1:
            data = self.to_bytes(compressed)
            size = len(data)
            if size <= max_bytes or (len(self.events) <= 1 and self.chain is None):
                return [data]
        parts = self._parts(math.ceil(size / max_bytes))
        return [data for part in parts for data in part.to_messages(max_bytes)]

    def _parts(self, count: int) -> list["Record"]:
        if self.chain is not None:
            middle = self.chain.height // 2
            return [
                Record(chain=self.chain[:middle], model=self.model),
                Record(chain=self.chain[middle:]),
                *([Record(self.events, self.tick)] if self.events or self.tick else []),
            ]
        order = np.sort(np.concatenate([f["seq"].to_numpy() for f in self.events.tables.values()]))
        count = min(count, len(order))
        first, *rest = self.events.split_at(order[np.arange(1, count) * len(order) // count])
        return [replace(self, events=first), *map(Record, rest)]


def frame_to_bytes(frame: pl.DataFrame, compressed: bool = False) -> bytes:
    # The oldest layout has plain strings; a filtered frame's string views point at unused bytes.
    stream = frame.write_ipc_stream(
        None,
        compression="lz4" if compressed else "uncompressed",
        compat_level=pl.CompatLevel.oldest(),
    )
    return stream.getvalue()
