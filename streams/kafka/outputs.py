"""Output tables as messages and back: JSON for the public topics, Arrow for the rest."""

import io
import json
import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat
from operator import add

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.core.log.record import frame_to_bytes
from shelfcast.models.core.log.scan_rules import scanner_of
from shelfcast.models.core.log.scanner import SCAN_FROM
from shelfcast.schemas import formats
from shelfcast.schemas.columnar import columns_of
from shelfcast.schemas.outputs import OUTPUT_TABLES, Recommendation
from shelfcast.streams.kafka.clients import MAX_VALUE_BYTES, Writer
from shelfcast.streams.kafka.letters import letter_messages
from shelfcast.streams.settings import Topics

# So many messages stay in the processor's cache, and are sent while the next are encoded.
_ENCODED_AT_ONCE = 1_000
_NO_VERSION = pl.selectors.by_name("version", require_all=False).is_null()


def to_json(table: str, frame: pl.DataFrame) -> list[bytes]:
    if table == "dead_letters":
        return [message for message, _ in letter_messages(frame)]
    return frame.to_struct().struct.json_encode().cast(pl.Binary).to_list()


def from_json(table: str, messages: Sequence[bytes]) -> pl.DataFrame:
    return pl.DataFrame(json_rows(table, messages))


def json_rows(table: str, messages: Sequence[bytes]) -> pa.Table:
    """Rows in the messages' order. Raises if any is no row of `table`."""
    if table != "recommendations" or len(messages) < SCAN_FROM:
        return _read_json(table, messages).to_arrow()
    plain, schema = scanner_of(Recommendation).read(messages), _recommendation_schema()
    # Scanned texts point into their messages, which this copy lets go.
    columns = [
        column if column.type == type_ else column.cast(type_)
        for column, type_ in zip(plain.rows.flatten(), schema.types, strict=False)
    ]
    rows = pa.Table.from_arrays(columns, schema=schema)
    if len(rows) == len(messages):
        return rows
    others = np.delete(np.arange(len(messages)), plain.taken)
    rest = _read_json(table, [messages[index] for index in others.tolist()]).to_arrow()
    if len(rest) != len(others):
        raise ValueError(f"not one row of {table} in each message")
    return pa.concat_tables([rows, rest]).take(np.argsort(np.concatenate([plain.taken, others])))


@cache
def _recommendation_schema() -> pa.Schema:
    return pl.DataFrame(schema=columns_of(Recommendation)).to_arrow().schema


def _read_json(table: str, messages: Sequence[bytes]) -> pl.DataFrame:
    schema = dict(columns_of(OUTPUT_TABLES[table]))
    if table == "dead_letters":
        schema |= {"payload": pl.String(), "payload_encoding": pl.String()}
    frame = pl.read_ndjson(b"\n".join(messages), schema=schema)
    if frame.select(pl.any_horizontal(pl.nth(0).is_null(), _NO_VERSION).any()).item():
        raise ValueError(f"not rows of {table}")
    if table != "dead_letters":
        return frame
    text = pl.col("payload")
    decoded = pl.when(payload_encoding="base64").then(text.str.decode("base64", strict=False))
    return frame.with_columns(decoded.otherwise(text.cast(pl.Binary))).drop("payload_encoding")


def to_batches(table: str, frame: pl.DataFrame) -> list[bytes]:
    """Messages of one line of JSON and an Arrow IPC stream each."""
    # The estimate leaves out the offsets of texts and lists.
    size = frame.estimated_size() + 8 * frame.width * frame.height
    if size <= MAX_VALUE_BYTES or frame.height == 1:
        header = json.dumps({"format": formats.TABLE_ROWS.version, "table": table}).encode()
        message = header + b"\n" + frame_to_bytes(frame)
        size = len(message)
        if size <= MAX_VALUE_BYTES or frame.height == 1:
            return [message]
    rows = math.ceil(frame.height / math.ceil(size / MAX_VALUE_BYTES))
    return [message for part in frame.iter_slices(rows) for message in to_batches(table, part)]


def open_batch(message: bytes) -> tuple[str, pa.Table]:
    """The rows stay where they are, in the message."""
    header = json.loads(line := io.BytesIO(message).readline())
    formats.TABLE_ROWS.check(header["format"])
    rows = pa.ipc.open_stream(pa.py_buffer(message)[len(line) :]).read_all()
    rows.validate(full=True)
    return header["table"], rows


def from_batch(message: bytes) -> tuple[str, pl.DataFrame]:
    table, rows = open_batch(message)
    return table, pl.DataFrame(rows)


def publish(writer: Writer, topics: Topics, table: str, frame: pl.DataFrame) -> None:
    """Queues the rows; they are safe only after `writer.confirm()`."""
    if frame.is_empty():
        return
    if table == "recommendations":
        _publish_keyed(writer, topics.recommendations, frame)
        if frame["final"].any():
            _publish_keyed(writer, topics.final_orders, frame.filter("final"))
    elif table == "dead_letters":
        for message, key in letter_messages(frame):
            writer.write(topics.dead_letters, message, key, partition=0)
    elif table in topics.json_outputs:
        writer.write_all(topics.json_outputs[table], to_json(table, frame), repeat(None))
    else:
        writer.write_all(topics.tables, to_batches(table, frame), repeat(None))


def publish_evidence(writer: Writer, topics: Topics, shard: int, evidence: pl.DataFrame) -> None:
    for message in to_batches("evidence", evidence):
        writer.write(topics.evidence, message, str(shard).encode(), partition=0)


def order_keys(orders: pl.DataFrame) -> list[bytes]:
    # Escaped, so that two store-items never share a key.
    stores, items = (orders[name].cast(pl.Binary).to_list() for name in ("store_id", "item_id"))
    heads = {s: s.replace(b"\\", b"\\\\").replace(b"|", b"\\|") + b"|" for s in set(stores)}
    return list(map(add, map(heads.__getitem__, stores), items))


def order_messages(orders: pl.DataFrame) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """Values and keys, a slice at a time."""
    for part in orders.iter_slices(_ENCODED_AT_ONCE):
        yield to_json("recommendations", part), order_keys(part)


def _publish_keyed(writer: Writer, topic: str, frame: pl.DataFrame) -> None:
    for messages, keys in order_messages(frame):
        writer.write_all(topic, messages, keys)
