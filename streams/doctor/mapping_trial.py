"""What `shelfcast map` shows."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from shelfcast.models.core.log.events import Events
from shelfcast.models.offline.events_file import read_batches
from shelfcast.models.offline.mapping.files import topic_of_file
from shelfcast.models.offline.mapping.samples import (
    is_named,
    nearest_value,
    with_sample,
    written_paths,
)
from shelfcast.models.offline.mapping.topics import Mapped, MappedTopic
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.wording import counted
from shelfcast.streams.warehouse.terminal import printable

_SHOWN_BYTES = 600
_REASONS_SHOWN = 10
# Each message's place in words, its bytes, and what they give.
_Trial = tuple[list[str], Sequence[bytes], Mapped]


def try_mapping(
    mapping: Path, sample: Path | None, name: str | None, show: int, out: Path | None
) -> bool:
    """Without a `sample`, `name` is a topic to read. Returns whether all is well."""
    if sample and out and out.exists() and (out.samefile(sample) or out.samefile(mapping)):
        raise ShelfcastError(f"--out would overwrite {out}. Name another file.")
    topic = topic_of_file(mapping, sample, name)
    read = used = given = 0
    refused, examples = Counter[str](), dict[str, str]()
    unseen = [(feed.name, *each) for feed in topic.feeds for each in written_paths(feed)]
    first = b""
    with out.open("wb") if out else nullcontext() as file:
        for places, messages, mapped in _of_file(topic, sample) if sample else _of_topic(topic):
            faults = {number: (reason, value) for number, reason, value in mapped.faults.rows()}
            unseen = [each for each in unseen if not is_named(each[2], messages)]
            first = first or next(filter(None, messages), b"")
            events = _as_json(mapped.events) if file or read < show else []
            for number, message in enumerate(messages[: max(show - read, 0)]):
                text = message[:_SHOWN_BYTES].decode(errors="replace")
                print(printable(f"{places[number]}: {text}{'...' * (len(message) > _SHOWN_BYTES)}"))
                own = [events[seq] for seq in (mapped.messages == number).nonzero()[0]]
                results = [f"event    {each}" for each in own] or ["left out"]
                if number in faults:
                    results = [f"REFUSED  {with_sample(*faults[number], message)}"]
                print("".join(f"  {printable(each)}\n" for each in results))
            if file:
                file.writelines(f"{each}\n".encode() for each in events)
            for number, (reason, value) in faults.items():
                refused[reason] += 1
                if reason not in examples:
                    examples[reason] = (
                        f"{places[number]}: {with_sample(reason, value, messages[number])}"
                    )
            read, given = read + len(messages), given + len(mapped.events)
            used += len(set(mapped.messages.tolist()))
    print(
        f"Of {counted(read, 'message')}, {used:,} gave {counted(given, 'event')}, "
        f"{read - used - refused.total():,} were left out and {refused.total():,} were refused."
    )
    for reason, count in refused.most_common(_REASONS_SHOWN):
        print(printable(f"{count:>9,}  such as {examples[reason]}"))
    # A path that may be absent is never refused, so a typo in it shows nowhere else.
    for feed, key, path in unseen[:_REASONS_SHOWN] if read else ():
        note = f"No message has {path}, which {key} reads ({mapping.name}, feeds.{feed})"
        print(printable(note + nearest_value(path, first)))
    return given > 0 and not refused


def _of_file(topic: MappedTopic, sample: Path) -> Iterator[_Trial]:
    for batch in read_batches(sample):
        mapped = topic.read(batch.messages, sample.name, batch.line_numbers)
        yield [f"line {number}" for number in batch.line_numbers], batch.messages, mapped


def _of_topic(topic: MappedTopic) -> Iterator[_Trial]:
    from shelfcast.streams.doctor.feeds import newest_messages
    from shelfcast.streams.kafka.clients import plain_errors
    from shelfcast.streams.kafka.cluster import Cluster
    from shelfcast.streams.registry import Unframer
    from shelfcast.streams.roles.decoding import unframe
    from shelfcast.streams.settings import Settings

    with plain_errors():
        cluster = Cluster(Settings.load())
        name = cluster.settings.topics.prefix + topic.name
        if not (messages := newest_messages(cluster, name)):
            raise ShelfcastError(f"Topic {name} is empty or missing, or hidden from this account.")
        values, unreadable = unframe(
            [each.value() or b"" for each in messages], name, Unframer.from_env()
        )
    mapped = topic.read(values, name, range(len(values)))
    told = pl.col("message").replace_strict(
        unreadable, default=pl.col("reason"), return_dtype=pl.String
    )
    places = [f"partition {each.partition()}, offset {each.offset()}" for each in messages]
    yield places, values, replace(mapped, faults=mapped.faults.with_columns(reason=told))


def _as_json(events: Events) -> list[str]:
    """By `seq`: the events themselves, in place of the messages that they keep."""
    bare = {k: f.with_columns(raw=pl.lit(None, pl.Binary)) for k, f in events.tables.items()}
    lines = Events(bare).json_lines()["json"]
    return [json.dumps(json.loads(line, object_hook=_stated), ensure_ascii=False) for line in lines]


def _stated(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
