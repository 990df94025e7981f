"""Plainly spelled JSON messages as columns, by rules that are read from pydantic's schema.

Whatever it takes, pydantic would have taken with the same result. It leaves the rest to its
caller, and so also any message with a field whose rule it does not know.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pydantic import TypeAdapter

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.log import scanning as s
from shelfcast.schemas.columnar import columns_of

Schema = Mapping[str, Any]
# Fewer messages are not worth a scan's fixed cost.
SCAN_FROM = 64
_LARGEST = 1e15
_LAST_INSTANT = 7e12
# A view's offset has 31 bits.
_MOST_BYTES = 2**31 - 1
# No list of receipt lines is denser than this.
_ENTRY_BYTES = 24
# By the type of a schema: its kind, and the keys that are heeded here or cannot refuse a value.
_KNOWN = {
    "str": (s.TEXT, {"min_length", "max_length", "strip_whitespace"}),
    "float": (s.NUMBER, {"ge", "le", "allow_inf_nan"}),
    "int": (s.INTEGER, {"ge", "le"}),
    "bool": (s.FLAG, set()),
    "date": (s.DATE, set()),
    "datetime": (s.INSTANT, {"microseconds_precision"}),
    "literal": (s.WORD, {"expected"}),
    "list": (s.LIST, {"items_schema", "min_length", "max_length", "fail_fast"}),
    "typed-dict": (s.RECORD, {"fields", "cls", "computed_fields", "extra_behavior", "config"}),
}
_NEUTRAL = {"type", "strict", "metadata", "ref"}


@dataclass
class _Node:
    kind: int
    traits: int = 0
    lowest: float = -_LARGEST
    highest: float = _LARGEST
    members: list["_Node"] = field(default_factory=list)
    name: str = ""
    in_list: bool = False
    number: int = 0


def _node(schema: Schema, config: Schema) -> _Node:
    if schema["type"] == "nullable":
        inner = _node(schema["schema"], config)
        inner = _Node(s.UNUSUAL) if inner.kind == s.RECORD else inner
        return replace(inner, traits=inner.traits | s.NULLABLE)
    if schema["type"] == "union" and schema.get("mode") == "left_to_right":
        return _first_choice(*schema["choices"][:2], config)
    kind, keys = _KNOWN.get(schema["type"], (s.UNUSUAL, set()))
    if kind == s.UNUSUAL or schema.keys() - keys - _NEUTRAL:
        return _Node(s.UNUSUAL)
    if kind == s.RECORD:
        return _record(schema)
    if kind == s.INSTANT:
        counted = config.get("val_temporal_unit") == "milliseconds" and not schema.get("strict")
        truncates = schema.get("microseconds_precision") != "error"
        return _Node(kind if truncates else s.UNUSUAL, s.COUNTED * counted, 0, _LAST_INSTANT)
    lowest = schema.get("ge", schema.get("min_length", -_LARGEST))
    highest = schema.get("le", schema.get("max_length", _LARGEST))
    node = _Node(kind, s.TRIMMED * schema.get("strip_whitespace", False), lowest, highest)
    if kind == s.TEXT and lowest > 1:
        node.lowest *= 4  # The scan counts bytes.
    elif kind == s.WORD:
        words = [word for word in schema["expected"] if isinstance(word, str)]
        node.members = [_Node(s.UNUSUAL, name=word) for word in words]
    elif kind == s.LIST:
        node.members = [_node(schema["items_schema"], config)]
    return node


def _first_choice(first: Schema, second: Schema, config: Schema) -> _Node:
    """The second choice counts where it is another spelling of the first."""
    node = _node(first, config)
    if node.kind == s.TEXT and first.get("strict") and second["type"] == "function-after":
        integer = _node(second["schema"], config)
        unbounded = integer.lowest <= -_LARGEST and integer.highest >= _LARGEST
        if second["function"]["function"] is str and integer.kind == s.INTEGER and unbounded:
            node.traits |= s.COUNTED
    elif node.kind == s.NUMBER and second["type"] == "chain":
        lax = {key: value for key, value in first.items() if key != "strict"}
        node.traits |= s.QUOTED * (second["steps"] == [{"type": "str", "strict": True}, lax])
    return node


def _record(schema: Schema) -> _Node:
    config = schema.get("config", {})
    if config.keys() - {"title", "val_temporal_unit"} or schema["extra_behavior"] != "ignore":
        return _Node(s.UNUSUAL)
    record = _Node(s.RECORD)
    for name, member in schema["fields"].items():
        if member.keys() - {"schema", "required"} - _NEUTRAL:
            return _Node(s.UNUSUAL)
        node = _node(member["schema"], config)
        traits = node.traits | s.REQUIRED * member["required"]
        record.members.append(replace(node, name=name, traits=traits))
    return record


@dataclass(frozen=True)
class Scanned:
    """`frame` has a row for each message that was `taken`, and `raw` has its bytes.

    An instant is epoch milliseconds, and the last columns say in `NAME_local` if it had no offset.
    """

    taken: Array
    frame: pl.DataFrame
    raw: pl.Series


class Scanner:
    """For a TypedDict of single values and one list. It must have the fields in `required` too."""

    def __init__(self, contract: type, required: Sequence[str] = ()) -> None:
        self._schema = columns_of(contract)
        self._root = _node(TypeAdapter(contract).core_schema, {})
        self._nodes = nodes = [_Node(s.IGNORED), self._root]
        table, names, has_list = [], b"", False
        for node in nodes:
            if node.kind == s.LIST and has_list:
                node.kind, node.members = s.UNUSUAL, []
            has_list |= node.kind == s.LIST
            traits = node.traits | s.REQUIRED * (node.name in required and not node.in_list)
            table.append(
                [node.kind, traits, len(nodes), len(nodes) + len(node.members), len(names)]
            )
            names += node.name.encode() + b'"'
            for member in node.members:
                member.number, member.in_list = len(nodes), node.in_list or node.kind == s.LIST
                nodes.append(member)
        self._rules = (
            np.array(table),
            np.frombuffer(names, np.uint8),
            np.array([node.lowest for node in nodes], np.float64),
            np.array([node.highest for node in nodes], np.float64),
        )
        self._in_list = np.array([node.in_list for node in nodes])

    def read(self, messages: Sequence[bytes], longest: int = s.SPAN - 1) -> Scanned:
        """It takes no message of over `longest` bytes."""
        lengths = np.fromiter(map(len, messages), np.int64, len(messages))
        unread = (lengths > longest) | (np.cumsum(lengths + 1) > _MOST_BYTES)
        if unread.any():
            messages = [b"" if skip else each for skip, each in zip(unread, messages, strict=True)]
            lengths[unread] = 0
        starts = np.concatenate([[0], np.cumsum(lengths + 1)])
        data = np.frombuffer(b"\0".join([*messages, b"\0"]), np.uint8)
        most_entries = len(data) // _ENTRY_BYTES
        ends = np.cumsum(np.where(self._in_list, most_entries, len(messages)))
        columns = np.concatenate([[0], ends[:-1]])
        cells, taken = np.empty(ends[-1]), np.empty(len(messages), np.int64)
        stack = np.empty(3 * s.DEPTH, np.int64)
        counts = s.scan(data, starts, *self._rules, columns, most_entries, cells, taken, stack)

        own = [cells[columns[node.number] :][: counts[node.in_list]] for node in self._nodes]
        found = {n.name: _array(n, self._schema[n.name], own, data) for n in self._root.members}
        for node in self._root.members:
            if node.kind == s.INSTANT:
                found[f"{node.name}_local"] = pa.array(np.modf(own[node.number])[0] > 0)
        taken = taken[: counts[0]]
        raw = _views(pa.binary_view(), (starts[:-1] * s.SPAN + lengths)[taken], data, None)
        frame = pl.Series(pa.StructArray.from_arrays(found.values(), list(found))).struct.unnest()
        return Scanned(taken, frame, pl.Series(raw))


def _array(node: _Node, dtype: Any, cells: list[Array], data: Array) -> pa.Array:
    own = cells[node.number]
    if node.kind == s.RECORD:
        pairs = zip(node.members, dtype.fields, strict=True)
        members = [_array(member, declared.dtype, cells, data) for member, declared in pairs]
        return pa.StructArray.from_arrays(members, [member.name for member in node.members])
    if node.kind == s.LIST:
        return _lists(own, _array(node.members[0], dtype.inner, cells, data))
    if node.kind == s.UNUSUAL:
        return pl.Series(dtype=dtype).clear(len(own)).to_arrow()
    return _values(node.kind, own, data)


def _bits(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _views(type_: pa.DataType, spans: Array, data: Array, valid: pa.Buffer | None) -> pa.Array:
    views = np.empty(2 * len(spans), np.int64)
    s.fill_views(data, spans, views)
    return pa.Array.from_buffers(type_, len(spans), [valid, *map(pa.py_buffer, (views, data))])


def _values(kind: int, cells: Array, data: Array) -> pa.Array:
    stated = np.isfinite(cells)
    valid = None if stated.all() else _bits(stated)
    if kind in (s.TEXT, s.WORD):
        return _views(pa.string_view(), cells, data, valid)
    if kind == s.FLAG:
        return pa.Array.from_buffers(pa.bool_(), len(cells), [valid, _bits(cells == 1)])
    type_, dtype = {s.NUMBER: (pa.float64(), "f8"), s.DATE: (pa.date32(), "i4")}.get(
        kind, (pa.int64(), "i8")
    )
    values = (cells if valid is None else np.where(stated, cells, 0)).astype(dtype)
    return pa.Array.from_buffers(type_, len(cells), [valid, pa.py_buffer(values)])


def _lists(lengths: Array, entries: pa.Array) -> pa.Array:
    stated = np.isfinite(lengths)
    offsets = np.concatenate([[0], np.cumsum(np.where(stated, lengths, 0).astype(np.int64))])
    mask = None if stated.all() else pa.array(~stated)
    return pa.LargeListArray.from_arrays(offsets, entries, mask=mask)
