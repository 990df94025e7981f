"""Ingest's rate on a mapped feed, over its rate on the same receipts as native events.

Both run in turns in this process, through ingest's own stages from a batch of messages to the store
log's bytes. Kafka's client is left out: it costs both the same, so the service's ratio is higher.
"""

import argparse
import gc
import json
import os
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

os.environ.setdefault("POLARS_MAX_THREADS", "1")  # As in the service.

import numpy as np

from shelfcast.models.core.clock import DAY, FOREVER
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.parsing import parse
from shelfcast.models.core.log.routing import route
from shelfcast.models.offline.mapping.topics import read_mapping
from shelfcast.streams.kafka.clients import MAX_VALUE_BYTES
from shelfcast.streams.roles import merging

MAPPING = Path(__file__).parents[1] / "deploy/examples/mappings/till-and-prices.toml"
BATCH = 8_000
SHARDS = 4


def receipts(count: int, size: int) -> tuple[list[bytes], list[bytes]]:
    """Each receipt in both shapes. One line in 20 is a weight's label, and one in 50 a return."""
    rng, native, own = np.random.default_rng(0), [], []
    for number in range(count):
        at = datetime(2025, 3, 3, 8) + timedelta(seconds=number // 50)
        store, lines, items = f"{rng.integers(200):04}", [], []
        for item, chance in zip(rng.integers(5_000, size=size), rng.random(size), strict=True):
            weighed, sign = chance < 0.05, -1 if chance > 0.98 else 1
            item_id = f"{item:05}" if weighed else f"40{item:011}"
            ean = f"28{item_id}007500" if weighed else item_id
            kind = "ITEM" if sign > 0 else "RETURN"
            items.append({"ean": ean, "qty": 1, "amountCents": 199, "type": kind})
            quantity = sign * (0.75 if weighed else 1)
            lines.append({"item_id": item_id, "quantity": quantity, "amount": sign * 1.99})
        ids = {"event_id": f"2-{at.date()}-{number}", "store_id": store, "till_id": "2"}
        native.append(ids | {"occurred_at": at.isoformat(), "lines": lines})
        head = {"store": {"no": store}, "till": 2, "number": number, "endTime": str(at)}
        own.append({"transaction": head | {"status": "OK", "training": False, "items": items}})
    return [json.dumps(each).encode() for each in native], [json.dumps(e).encode() for e in own]


def ingest(read: Callable[[list[bytes], range], Events], messages: list[bytes]) -> np.ndarray:
    """CPU seconds: in reading the messages, and in all."""
    pacer, lane, reading, began = Pacer(), merging.Lane(0), 0.0, time.process_time()
    for start in range(0, len(messages), BATCH):
        batch, before = messages[start : start + BATCH], time.process_time()
        events = read(batch, range(start, start + len(batch)))
        reading += time.process_time() - before
        assert len(events) == len(batch)
        lane.add(events, pacer.utc_times(events.tables["sale"]))
        for record in pacer.pace(merging.release([lane], FOREVER, DAY), FOREVER)[0]:
            for part in route(record, SHARDS):
                list(part.to_messages(MAX_VALUE_BYTES))
    return np.array([reading, time.process_time() - began])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--receipts", type=int, default=32_000)
    parser.add_argument("--lines", type=int, default=8, help="in each receipt")
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    native, own = receipts(given.receipts, given.lines)
    topic = read_mapping(MAPPING)["till.transactions"]
    gc.freeze()
    gc.set_threshold(1_000_000)
    rounds = [
        (
            ingest(lambda batch, offsets: parse(batch, "t", offsets, ("sale",))[0], native),
            ingest(lambda batch, offsets: topic.read(batch, "t", offsets).events, own),
        )
        for _ in range(given.rounds)
    ]
    plain, mapped = np.median(rounds, axis=0) * 1e6 / (given.receipts * given.lines)
    for name, ours, theirs in zip(("Reading", "Ingest"), plain, mapped, strict=True):
        print(f"{name}: {ours:.2f} µs a line native, {theirs:.2f} mapped: {ours / theirs:.0%}")


if __name__ == "__main__":
    main()
