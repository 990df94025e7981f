"""Writes to the store log, and keeps the ingest's Pacer between runs."""

import json
from dataclasses import asdict, replace

from confluent_kafka import Message

from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.log.routing import route
from shelfcast.schemas import formats
from shelfcast.streams.kafka.clients import MAX_VALUE_BYTES, Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.settings import Settings

# Message keys. The first says that more is coming: scoring can wait, and a tick takes no slices.
BACKLOG = b"backlog"
# An empty record by which the updater has its shard carry on with a tick.
NEXT_SLICE = b"next slice"
# The first message of a bootstrapped log: a shard that meets it has lost its checkpoint.
BOOTSTRAPPED = b"bootstrapped"

_PACER_KEY = b"pacer"
# With the longest ids, every character escaped, a page takes 800 kB.
_PAGE_ZONES = 500


def append_to(
    writer: Writer, settings: Settings, shard: int, record: Record, key: bytes | None = None
) -> None:
    for message in record.to_messages(MAX_VALUE_BYTES):
        writer.write(settings.topics.store_log, message, key, partition=shard)


def append(writer: Writer, settings: Settings, record: Record, key: bytes | None = None) -> None:
    """Gives each shard its part of the record."""
    for shard, part in enumerate(route(record, settings.shards)):
        if part.events or part.tick or part.model:
            append_to(writer, settings, shard, part, key)


def is_live(cluster: Cluster) -> bool:
    """Whether the last tick came from a live feed."""

    def tick(message: Message) -> Tick | None:
        marked = message.key() == BOOTSTRAPPED
        return None if marked else Record.from_bytes(message.value() or b"").tick

    with PartitionReader(cluster, cluster.settings.topics.store_log) as reader:
        message = reader.last(lambda message: tick(message) is not None)
    last = None if message is None else tick(message)
    return last is not None and last.wall is not None and not last.simulated


def pacer_from_bytes(data: bytes) -> Pacer:
    """Format 1 holds the zones too. Later ones name the pages that do."""
    saved = json.loads(data)
    formats.PACER.check(saved["format"])
    return Pacer(**saved["pacer"])


class SavedPacer:
    """The pacer on its topic: pages of zones, then one small message with the clocks.

    That message names the offset of each page, so the pages are written only when they change.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._topic = cluster, cluster.settings.topics.pacer
        self._writer = Writer.keeping_offsets(cluster.settings)
        self._saved: Pacer | None = None
        self._pages: list[tuple[int, bytes]] = []

    def load(self) -> Pacer | None:
        with PartitionReader(self._cluster, self._topic) as reader:
            if (data := reader.latest(_PACER_KEY)) is None:
                return None
            pacer, offsets = pacer_from_bytes(data), json.loads(data).get("zone_pages", [])
            found = {message.offset(): message.value() for message in reader.at(offsets)}
            for number, offset in enumerate(offsets):
                # A save that did not finish may have replaced the page with a newer one.
                page = found.get(offset) or reader.latest(_page_key(number)) or b"{}"
                pacer.zones |= json.loads(page)
                self._pages.append((offset, page if offset in found else b""))
        return pacer

    def holds(self, pacer: Pacer) -> bool:
        return pacer == self._saved

    def save(self, pacer: Pacer) -> None:
        """Blocks until it is confirmed."""
        if self._saved and self._saved.zones == pacer.zones:
            zones = self._saved.zones
        else:
            zones = dict(pacer.zones)
            self._save_pages(list(zones.items()))
        clocks = asdict(replace(pacer, zones={}))
        pages = [offset for offset, _ in self._pages]
        saved = {"format": formats.PACER.version, "pacer": clocks, "zone_pages": pages}
        self._writer.write(self._topic, json.dumps(saved).encode(), _PACER_KEY, partition=0)
        self._writer.confirm()
        self._saved = replace(Pacer(**clocks), zones=zones)

    def _save_pages(self, zones: list[tuple[str, str]]) -> None:
        starts = range(0, len(zones), _PAGE_ZONES)
        pages = [json.dumps(dict(zones[start : start + _PAGE_ZONES])).encode() for start in starts]
        kept = {
            n: offset for n, (offset, page) in enumerate(self._pages) if [page] == pages[n : n + 1]
        }
        for number, page in enumerate(pages):
            if number not in kept:
                self._writer.write(self._topic, page, _page_key(number), partition=0)
        self._writer.confirm()
        written = self._writer.offsets
        self._pages = [
            (kept[number] if number in kept else written[_page_key(number)], page)
            for number, page in enumerate(pages)
        ]


def _page_key(number: int) -> bytes:
    return b"zones/%d" % number
