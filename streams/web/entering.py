"""Puts a person's event where every other event goes: on the feed, or through a folder's state."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from shelfcast.streams.kafka.clients import plain_errors
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.feed_writer import FeedWriter
from shelfcast.streams.settings import Settings
from shelfcast.streams.warehouse.client import WarehouseUnavailable
from shelfcast.streams.web.forms import BadForm
from shelfcast.streams.web.source import Source

Event = dict[str, Any]

ENTERED = "entered.jsonl"
_KAFKA_TIMEOUT_MS = 10_000
# A service that works answers well within this. A stopped one finds the event when it starts.
_ANSWER_SECONDS = 5
_VERSION = """
SELECT version FROM latest_recommendations
WHERE store_id = {store_id:String} AND item_id = {item_id:String}
"""
_OUTCOME = """
SELECT outcome FROM decisions WHERE delivery_date = {delivery_date:Date}
  AND store_id = {store_id:String} AND decision_id = {event_id:String}
"""
_one_at_a_time = threading.Lock()


def enter(source: Source, event: Event) -> None:
    """Returns once the event is safe and, if that comes soon, once the page can show its effect."""

    def rows(sql: str) -> list[dict[str, Any]]:
        with source.open() as warehouse:
            return warehouse.rows(sql, event)

    # An event about an unknown store-item would create it.
    if not (before := rows(_VERSION)):
        raise BadForm(f"Store {event['store_id']!r} has no item {event['item_id']!r}.")
    if folder := source.replay_folder:
        with _one_at_a_time:
            _replay(folder, event)
        return
    _send(event)
    if event["type"] == "decision":
        _wait_until(lambda: bool(rows(_OUTCOME)))
    else:
        _wait_until(lambda: rows(_VERSION) != before)


def _wait_until(done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _ANSWER_SECONDS
    with suppress(WarehouseUnavailable):
        while time.monotonic() < deadline and not done():
            time.sleep(0.3)


def _line(event: Event, at: float) -> bytes:
    instant = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
    return json.dumps(event | {"occurred_at": instant}, default=str).encode()


@lru_cache(maxsize=10_000)
def _first_sent(event_id: str) -> float:
    """A form that comes twice repeats its event exactly, so that it counts once."""
    return time.time()


@plain_errors()
def _send(event: Event) -> None:
    settings = Settings.load()
    writer = FeedWriter(Cluster(settings), **{"message.timeout.ms": _KAFKA_TIMEOUT_MS})
    line = _line(event, _first_sent(event["event_id"]))
    writer.write(settings.topics.inventory, line, event["store_id"])
    writer.confirm()


def _replay(folder: Path, event: Event) -> None:
    """The folder keeps what was entered as an events file, since it has no other log."""
    from shelfcast.models.core.forecasting.forecaster import Forecaster
    from shelfcast.models.core.log.parsing import parse
    from shelfcast.streams.embedded.runner import Runner

    model = folder / "model"
    forecaster = Forecaster.load(model if model.exists() else None)
    with Runner(folder, forecaster, "replay", ENTERED) as runner:
        number, line = _keep(folder / "state" / ENTERED, event, runner.shard.clock)
        events, letters = parse([line], ENTERED, [number])
        runner.add_letters(letters)
        runner.enter(events)
    if runner.refused:
        raise BadForm(next(iter(runner.refused)))


def _keep(path: Path, event: Event, clock: int) -> tuple[int, bytes]:
    """The event's line and its number: new, unless the same form has come before."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    for number, line in enumerate(lines, 1):
        if json.dumps(event["event_id"]).encode() in line:
            return number, line
    # The clock stands still, so a millisecond a line keeps a second count after the first.
    line = _line(event, (clock + len(lines) + 1.5) / 1000)
    with path.open("ab") as file:
        file.write(line + b"\n")
        file.flush()
        os.fsync(file.fileno())
    return len(lines) + 1, line
