"""Plainly spelled JSON messages as columns. It leaves all other messages to its caller."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.log import scanning as s

# Fewer messages are not worth a scan's fixed cost.
SCAN_FROM = 64
LARGEST = 1e15
# A view's offset has 31 bits.
_MOST_BYTES = 2**31 - 1
# No list of receipt lines is denser than this.
_ENTRY_BYTES = 24
_ESCAPED = re.compile(r'["\\\x00-\x1f]')


@dataclass
class Node:
    """What a value may be, in the terms of `scanning.py`. The scanner fills in the last two."""

    kind: int
    traits: int = 0
    lowest: float = -LARGEST
    highest: float = LARGEST
    members: list["Node"] = field(default_factory=list)
    name: str = ""
    in_list: bool = False
    number: int = 0


@dataclass(frozen=True)
class Scanned:
    """`rows` has one for each message that was `taken`, and `raw` has its bytes.

    An instant is epoch milliseconds, and the last columns say in `NAME_local` if it had no offset.
    """

    taken: Array
    rows: pa.StructArray
    raw: pl.Series

    @cached_property
    def frame(self) -> pl.DataFrame:
        """Any one of its columns keeps all the messages in memory."""
        return pl.Series(self.rows).struct.unnest()


class Scanner:
    """It reads the first list in `root`, and leaves any message that holds another."""

    def __init__(self, root: Node, schema: Mapping[str, Any]) -> None:
        self._root, self._schema = root, schema
        self._nodes = nodes = [Node(s.IGNORED), root]
        table, names, has_list = [], b"", False
        for node in nodes:
            odd_name = any(_ESCAPED.search(member.name) for member in node.members)
            if odd_name or (node.kind == s.LIST and has_list):
                node.kind, node.members = s.UNUSUAL, []
            has_list |= node.kind == s.LIST
            members = [len(nodes), len(nodes) + len(node.members)]
            table.append([node.kind, node.traits, *members, len(names)])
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
        taken = taken[: counts[0]]
        raw = _views(pa.binary_view(), (starts[:-1] * s.SPAN + lengths)[taken], data, None)
        if self._root.kind == s.UNUSUAL:
            return Scanned(
                taken, pl.Series(dtype=pl.Struct(self._schema)).to_arrow(), pl.Series(raw)
            )
        found = {n.name: _array(n, self._schema[n.name], own, data) for n in self._root.members}
        for node in self._root.members:
            if node.kind == s.INSTANT:
                found[f"{node.name}_local"] = pa.array(np.modf(own[node.number])[0] > 0)
        rows = pa.StructArray.from_arrays(found.values(), list(found))
        return Scanned(taken, rows, pl.Series(raw))


def _array(node: Node, dtype: Any, cells: list[Array], data: Array) -> pa.Array:
    own = cells[node.number]
    if node.kind == s.RECORD:
        absent = ~np.isfinite(own)
        # The scan has written nothing for the members of a record that is absent.
        for member in node.members if absent.any() else ():
            cells[member.number][absent] = np.nan
        pairs = zip(node.members, dtype.fields, strict=True)
        members = [_array(member, declared.dtype, cells, data) for member, declared in pairs]
        names, mask = [m.name for m in node.members], pa.array(absent) if absent.any() else None
        return pa.StructArray.from_arrays(members, names, mask=mask)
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
