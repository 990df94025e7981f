"""Dead letters as JSON messages and back. One that is too long for a message goes in parts."""

import base64
import json
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
from confluent_kafka import Message
from pydantic_core import to_json

from shelfcast.streams.kafka.clients import MAX_VALUE_BYTES
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.reading import PartitionReader

MAX_PAYLOAD_BYTES = 2**20
# In Base64 this much leaves room for the other fields.
_PART_BYTES = MAX_VALUE_BYTES * 2 // 3
# Only a part starts so, which spares parsing all the other letters.
_PART_START = b'{"part":'


def letter_messages(letters: pl.DataFrame) -> Iterator[tuple[bytes, bytes | None]]:
    """Each message with its key. Those with a key must go to one partition, in this order."""
    for letter in letters.iter_rows(named=True):
        payload = (letter["payload"] or b"")[:MAX_PAYLOAD_BYTES]
        fitting = (each for each in _spellings(letter, payload) if len(each) <= MAX_VALUE_BYTES)
        if whole := next(fitting, None):
            yield whole, None
            continue
        starts = range(0, len(payload), _PART_BYTES)
        for part, start in enumerate(starts, 1):
            fields = {"part": part, "parts": len(starts)} | letter
            yield _in_base64(fields, payload[start : start + _PART_BYTES]), _key(letter, part)


def whole_letters(cluster: Cluster, messages: Sequence[Message]) -> list[bytes]:
    """The messages' values, with each letter that came in parts as one.

    A last part fetches the earlier ones from the topic, so a reader may stop and resume anywhere.
    """
    values = []
    for message in messages:
        value = message.value() or b""
        if not value.startswith(_PART_START):
            values.append(value)
            continue
        try:
            letter = json.loads(value)
            if (last := letter.pop("part")) == letter.pop("parts"):
                values.append(_joined(cluster, message, letter, last))
        except (ValueError, KeyError, TypeError):
            values.append(b"")  # Someone else wrote it, and it is no letter.
    return values


def _joined(cluster: Cluster, message: Message, letter: dict[str, Any], last: int) -> bytes:
    pieces = []
    with PartitionReader(cluster, message.topic() or "", message.partition() or 0) as reader:
        reader.end = message.offset() or 0
        for part in range(1, last):
            if (earlier := reader.latest(_key(letter, part))) is None:
                # Retention took its start. The rest alone would pass for the message.
                return _in_base64(letter, b"")
            pieces.append(json.loads(earlier)["payload"])
    return _in_base64(letter, b"".join(map(base64.b64decode, [*pieces, letter["payload"]])))


def _spellings(letter: dict[str, Any], payload: bytes) -> Iterator[bytes]:
    """As text first. Escapes can make that six times as long as the bytes."""
    try:
        text = payload.decode()
    except UnicodeDecodeError:
        pass
    else:
        yield to_json(letter | {"payload": text, "payload_encoding": "utf-8"})
    yield _in_base64(letter, payload)


def _in_base64(letter: dict[str, Any], payload: bytes) -> bytes:
    text = base64.b64encode(payload).decode()
    return to_json(letter | {"payload": text, "payload_encoding": "base64"})


def _key(letter: dict[str, Any], part: int) -> bytes:
    return f"{letter['letter_id']}/{part}".encode()
