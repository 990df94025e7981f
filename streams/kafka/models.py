"""Model bundles on a compacted topic, and the swap, which is a record in the store log.

Because the swap has a place in the log, a replay after a crash uses each model where it served.
"""

import json
import logging
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from shelfcast.models.core.forecasting.bundle import Bundle, UnknownFeatureError
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.trial_run import try_out
from shelfcast.schemas import formats
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka import store_log
from shelfcast.streams.kafka.clients import MAX_VALUE_BYTES, Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.settings import Settings

logger = logging.getLogger(__name__)

_ACTIVATIONS = "activations"
_KEPT_ACTIVATIONS = 1_000

How = Literal["activate", "rollback", "run", "bootstrap"]


@dataclass(frozen=True)
class Activation:
    name: str
    at: str
    how: How


def standing(activations: list[Activation]) -> list[str]:
    """The models that were activated and not rolled back. The last is the active one."""
    stack: list[str] = []
    for activation in activations:
        if activation.how == "rollback":
            del stack[-1:]
        if stack[-1:] != [activation.name]:
            stack.append(activation.name)
    return stack


class ModelStore:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._settings = cluster, cluster.settings
        self._topic = self._settings.topics.models

    def activations(self) -> list[Activation]:
        with PartitionReader(self._cluster, self._topic) as reader:
            data = reader.latest(_ACTIVATIONS.encode())
        return [] if data is None else activations_from_bytes(data)

    def active(self) -> Bundle:
        names = standing(self.activations())
        return self.load(names[-1]) if names else Bundle.read(None)

    def load(self, name: str) -> Bundle:
        with PartitionReader(self._cluster, self._topic) as reader:
            offsets = json.loads(reader.latest(name.encode()) or b"[]")
            data = b"".join(message.value() or b"" for message in reader.at(offsets))
        try:
            return Bundle.from_bytes(data)
        except (formats.NewerReleaseError, UnknownFeatureError):
            raise  # Activating it again would not help.
        except ShelfcastError as error:
            raise ShelfcastError(
                f"Model {name} is {f'unusable ({error})' if data else 'missing'} in topic "
                f"{self._topic}. Run `shelfcast model activate BUNDLE --force` with that bundle."
            ) from None

    def upload(self, bundle: Bundle) -> None:
        """In parts, followed by the list of their offsets."""
        data, writer = bundle.to_bytes(), Writer.keeping_offsets(self._settings)
        for start in range(0, len(data), MAX_VALUE_BYTES):
            key, part = f"{bundle.name}/{start}".encode(), data[start : start + MAX_VALUE_BYTES]
            writer.write(self._topic, part, key, partition=0)
        writer.confirm()
        offsets = json.dumps(sorted(writer.offsets.values())).encode()
        writer.write(self._topic, offsets, bundle.name.encode(), partition=0)
        writer.confirm()

    def activate(self, bundle: Bundle, how: How = "activate") -> None:
        """If this is interrupted, running it again completes it."""
        self.upload(bundle)
        writer = Writer(self._settings)
        store_log.append(writer, self._settings, Record(model=bundle.name))
        writer.confirm()
        self.note(bundle.name, how)

    def rollback(self) -> str:
        names, starter = standing(self.activations()), Bundle.read(None)
        if names in ([], [starter.name]):
            raise ShelfcastError("The starter model is active, and there is none before it.")
        earlier = self.load(names[-2]) if len(names) > 1 else starter
        self.activate(earlier, "rollback")
        return earlier.name

    def note(self, name: str, how: How) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        entries = [*self.activations(), Activation(name, now, how)][-_KEPT_ACTIVATIONS:]
        writer = Writer(self._settings)
        writer.write(self._topic, activations_to_bytes(entries), _ACTIVATIONS.encode(), partition=0)
        writer.confirm()


def activations_to_bytes(activations: list[Activation]) -> bytes:
    entries = list(map(asdict, activations))
    return json.dumps({"format": formats.ACTIVATIONS.version, "activations": entries}).encode()


def activations_from_bytes(data: bytes) -> list[Activation]:
    saved = json.loads(data)
    formats.ACTIVATIONS.check(saved["format"])
    return [Activation(**entry) for entry in saved["activations"]]


def activate_at_start(settings: Settings, path: Path) -> None:
    """A restart with an unchanged `--model` must not undo a later swap or rollback."""
    bundle = Bundle.read(path)
    try_out(bundle)
    name, store = bundle.name, ModelStore(prepare_cluster(settings))
    activations = store.activations()
    if [entry.name for entry in activations if entry.how == "run"][-1:] != [name]:
        store.activate(bundle, "run")
    elif activations[-1].name != name:
        logger.warning(
            "Model %s stays active: it replaced %s, which --model names. "
            "`shelfcast model activate` swaps them.",
            activations[-1].name,
            name,
        )
