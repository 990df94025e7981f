"""A shard's checkpoints: changed chunks and a manifest, in one transaction on a compacted topic.

The manifest names the offset of each chunk, so a restore skips superseded ones whether or not
the broker has compacted them yet.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace

from confluent_kafka import KafkaError, KafkaException

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.chunks import Manifest, from_chunks
from shelfcast.schemas import formats
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import KafkaUnavailableError, Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.kafka.topics import START_AGAIN

_MANIFEST_KEY = b"manifest"
_TRANSACTION_MS = 600_000
# Fencing shows as any of these, depending on the call that meets it.
_FENCED = (
    KafkaError._FENCED,
    KafkaError._FATAL,
    KafkaError.PRODUCER_FENCED,
    KafkaError.INVALID_PRODUCER_EPOCH,
)


class FencedError(KafkaUnavailableError):
    """Another worker has taken the shard."""


@dataclass(frozen=True)
class Checkpoint:
    """State as of just before `next_offset` of the log `log_id`.

    The core sees offsets plus `base`, so that versions keep rising when the log is replaced.
    """

    log_id: str
    shards: int
    next_offset: int = 0
    base: int = 0
    state: Manifest | None = None
    chunk_offsets: dict[str, int] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        fields = {"format": formats.CHECKPOINT.version} | asdict(self)
        return zlib.compress(json.dumps(fields).encode(), 1)

    @staticmethod
    def from_bytes(data: bytes) -> "Checkpoint":
        try:
            fields = json.loads(zlib.decompress(data))
            formats.CHECKPOINT.check(fields.pop("format"))
            return Checkpoint(**fields)
        except (zlib.error, ValueError, TypeError, KeyError):
            raise ShelfcastError(f"A checkpoint's manifest is damaged. {START_AGAIN}") from None


def last_checkpoint(cluster: Cluster, shard: int) -> Checkpoint | None:
    with PartitionReader(cluster, cluster.settings.topics.checkpoints, shard) as reader:
        data = reader.latest(_MANIFEST_KEY)
    return None if data is None else Checkpoint.from_bytes(data)


def read_state(cluster: Cluster, shard: int, checkpoint: Checkpoint) -> dict[str, Array]:
    if checkpoint.state is None:
        return {}
    with PartitionReader(cluster, cluster.settings.topics.checkpoints, shard) as reader:
        chunks = {m.key(): m.value() for m in reader.at(checkpoint.chunk_offsets.values())}
    return from_chunks(checkpoint.state, lambda key: chunks.pop(key.encode()) or b"")


class CheckpointWriter:
    """Making one fences every earlier writer of the shard, and aborts what it left unfinished."""

    def __init__(self, cluster: Cluster, shard: int) -> None:
        settings = cluster.settings
        self._topic, self._shard = settings.topics.checkpoints, shard
        self._patience = settings.stall_seconds
        config = {
            "transactional.id": settings.topics.group(f"checkpoints-{shard}"),
            "transaction.timeout.ms": _TRANSACTION_MS,
            "compression.type": "none",
            "retry.backoff.ms": 20,
            # With one partition, only this keeps a request waiting. See `Writer`.
            "batch.num.messages": 1,
            "max.in.flight": 4,
        }
        self._writer = Writer.keeping_offsets(settings, **config)
        self._writer.producer.init_transactions(self._patience)
        self.last = last_checkpoint(cluster, shard)

    def write(self, checkpoint: Checkpoint, changed: Mapping[str, bytes]) -> None:
        """Blocks until committed. `changed` holds the chunks that differ from `self.last`."""
        keys = checkpoint.state["chunks"] if checkpoint.state else {}
        earlier = self.last.chunk_offsets if self.last else {}
        with self._transaction():
            for key, chunk in changed.items():
                self._put(key.encode(), chunk)
            for key in earlier.keys() - keys:
                self._put(key.encode(), None)
            self._writer.confirm()
            written = {key: self._writer.offsets[key.encode()] for key in changed}
            offsets = {key: written[key] if key in written else earlier[key] for key in keys}
            checkpoint = replace(checkpoint, chunk_offsets=offsets)
            self._put(_MANIFEST_KEY, checkpoint.to_bytes())
        self.last = checkpoint

    def _put(self, key: bytes, value: bytes | None) -> None:
        self._writer.write(self._topic, value, key, partition=self._shard)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            self._writer.producer.begin_transaction()
            # A fatal error inside flush() reaches Python as a SystemError, at times with no cause.
            # The abort then fails too, and names it.
            try:
                yield
            except SystemError:
                self._writer.producer.abort_transaction(self._patience)
                raise
            self._writer.producer.commit_transaction(self._patience)
        except KafkaException as error:
            if error.args[0].code() in _FENCED:
                raise FencedError(f"Another worker has taken shard {self._shard}.") from None
            raise
