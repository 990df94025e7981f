"""Rows as JSON messages. Polars writes all but the numbers of up to three decimals.

Those are most of a recommendation, and as whole thousandths they are far quicker to spell.
"""

import io
from collections.abc import Iterator
from itertools import groupby
from math import isnan
from typing import Annotated

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.kernels import Ints, Of, kernel, step

# This many messages stay in the processor's cache until the producer has copied them.
_BLOCK_ROWS = 256
_LARGEST, _LONGEST_NUMBER = 1e15, 18
_NULL = np.frombuffer(b"null", np.uint8)
_BRACE, _COMMA, _MINUS, _POINT, _ZERO = b"{,-.0"


@step
def _copy(source: Array, start: int, end: int, out: Array, at: int) -> int:
    for place in range(np.uint64(end - start)):
        out[np.uint64(at) + place] = source[np.uint64(start) + place]
    return at + end - start


@kernel
def _write(
    text: Annotated[Array, Of(np.uint8)],
    lines: Ints,
    sources: Ints,
    thousandths: Annotated[Array, Of(np.float64, 2)],
    first: int,
    out: Annotated[Array, Of(np.uint8, written=True)],
    ends: Annotated[Array, Of(np.int64, written=True)],
) -> None:
    """Fills `out` with the rows from `first` on, as many as there are `ends`.

    `text` has lines that each hold an object, and `lines` says where they begin. A source is
    either the first of such a line for each row, or minus the one line that holds a number's key.
    """
    at = 0
    for row in range(first, first + len(ends)):
        start, number = at, 0
        for source in sources:
            line = -source if source < 0 else source + row
            out[at] = _COMMA
            at = _copy(text, lines[line] + 1, lines[line + 1] - 2, out, at + 1)
            if source >= 0:
                continue
            value, number = thousandths[number, row], number + 1
            if isnan(value):
                at = _copy(_NULL, 0, 4, out, at)
                continue
            out[at] = _MINUS
            whole, part, at = int(abs(value)) // 1000, int(abs(value)) % 1000, at + (value < 0) + 1
            rest = whole
            while rest > 9:
                rest, at = rest // 10, at + 1
            out[at - 1], place = _ZERO + whole % 10, at - 1
            while whole > 9:
                whole, place = whole // 10, place - 1
                out[place] = _ZERO + whole % 10
            out[at], out[at + 1] = _POINT, _ZERO + part // 100
            out[at + 2], out[at + 3] = _ZERO + part // 10 % 10, _ZERO + part % 10
            at += 2 + (part % 100 > 0) + (part % 10 > 0)
        out[start], out[at] = _BRACE, _BRACE + 2
        at += 1
        ends[row - first] = at


def json_rows(frame: pl.DataFrame) -> Iterator[bytes]:
    """One object for each row, with the frame's columns in their order."""
    floats = [column for column in frame.get_columns() if column.dtype == pl.Float64]
    values = pl.DataFrame(floats).to_numpy(order="fortran").T if floats else np.empty((0, 0))
    with np.errstate(over="ignore"):
        thousandths = np.rint(values * 1000)
    exact = ((thousandths / 1000 == values) & (abs(thousandths) < _LARGEST)) | np.isnan(values)
    exact = exact.all(axis=1)
    thousandths = thousandths if exact.all() else thousandths[exact]
    short = [column.name for column, plain in zip(floats, exact, strict=True) if plain]

    text, sources, line = io.BytesIO(), [], 1 + len(short)
    text.write(b"\n" + "".join(f'{{"{name}":}}\n' for name in short).encode())
    keys_bytes = text.tell()
    for is_short, run in groupby(frame.get_columns(), lambda column: column.name in short):
        if is_short:
            sources += [-1 - short.index(column.name) for column in run]
        else:
            pl.DataFrame(list(run)).write_ndjson(text)
            sources.append(line)
            line += frame.height
    data = np.frombuffer(text.getbuffer(), np.uint8)
    lines = np.concatenate([[0], np.flatnonzero(data == ord("\n")) + 1])
    sizes = np.diff(lines[1 + len(short) :]).reshape(-1, max(frame.height, 1)).sum(axis=0)
    sizes += keys_bytes + len(short) * _LONGEST_NUMBER
    for first in range(0, frame.height, _BLOCK_ROWS):
        block = sizes[first : first + _BLOCK_ROWS]
        out, offsets = np.empty(block.sum(), np.uint8), np.zeros(len(block) + 1, np.int64)
        _write(data, lines, np.array(sources), thousandths, first, out, offsets[1:])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(out)]
        messages = pa.Array.from_buffers(pa.large_binary(), len(block), buffers)
        yield from messages.to_numpy(zero_copy_only=False).tolist()
