"""A frame's rows as JSON objects, as polars writes them, at a third of the cost.

Most of polars' time goes into finding each float's shortest digits. Nearly all of ours are whole
thousandths, which a table spells, and polars is asked only for the others.
"""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Annotated

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, HOUR, MINUTE
from shelfcast.models.core.kernels import Ints, Of, kernel, step
from shelfcast.models.core.series import filled, stated
from shelfcast.schemas.columnar import INSTANT, columns_of

_NUMBER, _INTEGER, _FLAG, _DATE, _INSTANT, _TEXT, _LIST = range(7)
_TYPES = (pl.Float64, pl.Int64, pl.Boolean, pl.Date, INSTANT, pl.String, pl.List(pl.String))
# A cell is an integer: a number's thousandths, a text's place among the texts, or that of a list's
# first text times _SPAN plus its length. A number above _SPELLED is the text that many places on.
_NULL, _SPELLED, _SPAN = -(2**63), 2**60, 2**24
# Up to 15 digits, no shorter decimal stands for the same float.
_MOST_THOUSANDTHS = 1e15
_MOST_CELL_BYTES = 40
# So many bytes stay in the processor's cache until they are sent.
_BLOCK_BYTES = 2**18


def _words(texts: Iterable[str]) -> Array:
    """Each holds up to seven bytes, and in its last one how many."""
    packed = (each.encode("latin-1").ljust(7) + bytes([len(each)]) for each in texts)
    return np.frombuffer(b"".join(packed), "<i8")


_DIGITS, _TWO, _THREE = (_words(f"{n:0{width}}" for n in range(1000)) for width in (1, 2, 3))
_FRACTION = _words("." + (f"{n:03}".rstrip("0") or "0") for n in range(1000))
_ESCAPED = _words(json.dumps(chr(code), ensure_ascii=False)[1:-1] for code in range(256))
_FLAGS = _words(["false", "true"])
_NULL_WORD, _UTC = _words(["null", '+00:00"'])
_QUOTE, _MINUS, _T, _COLON, _POINT, _COMMA, _OPEN, _CLOSE, _END = _words('"-T:.,[]}')


def json_rows(contract: type, frame: pl.DataFrame) -> Iterator[bytes]:
    """`frame` has the contract's columns: plain values or lists of texts. A zero has no sign."""
    if frame.is_empty():
        return
    kinds, names, name_ends = _layout(contract)
    cells, texts, most_listed = _cells(
        [frame.get_column(name) for name in columns_of(contract)], kinds
    )
    _, edges, data = texts.to_arrow(compat_level=pl.CompatLevel.oldest()).buffers()
    edges, data = np.frombuffer(edges, np.int64, len(texts) + 1), np.frombuffer(data, np.uint8)
    longest_text = 6 * int(np.diff(edges).max(initial=0)) + 3
    longest_row = 7 * len(names) + len(kinds) * _MOST_CELL_BYTES
    longest_row += (np.count_nonzero(kinds == _TEXT) + most_listed) * longest_text
    out, ends = np.empty(_BLOCK_BYTES + longest_row, np.uint8), np.zeros(frame.height + 1, np.int64)
    buffers, row = [None, pa.py_buffer(ends), pa.py_buffer(out)], 0
    while row < frame.height:
        count = _write(cells, kinds, names, name_ends, edges, data, row, out, ends)
        block = pa.Array.from_buffers(pa.large_binary(), count, buffers)
        yield from block.to_numpy(zero_copy_only=False).tolist()
        row += count


@cache
def _layout(contract: type) -> tuple[Array, Array, Array]:
    """Each column's kind, the words that come before the values, and where each column's end."""
    schema = columns_of(contract)
    heads = [("," if at else "{") + json.dumps(name) + ":" for at, name in enumerate(schema)]
    pieces = [[head[at : at + 7] for at in range(0, len(head), 7)] for head in heads]
    words = _words(piece for own in pieces for piece in own)
    kinds = np.array([_TYPES.index(dtype) for dtype in schema.values()])
    return kinds, words, np.cumsum(list(map(len, pieces)))


def _cells(columns: list[pl.Series], kinds: Array) -> tuple[Array, pl.Series, int]:
    """[column, row], the texts that those name, and the most that a row has in its lists."""
    cells = np.empty((len(columns), len(columns[0])), np.int64)
    numbers = np.flatnonzero(kinds == _NUMBER)
    values = np.array([columns[place].to_numpy() for place in numbers.tolist()])
    odd = np.empty(values.size)
    odd = odd[: _scale(values, numbers, np.full(cells.shape[1], 1000.0), cells, odd)]
    texts, most_listed = pl.Series(odd).cast(pl.String), 0
    for place in np.flatnonzero(kinds != _NUMBER).tolist():
        column = columns[place]
        if kinds[place] == _TEXT:
            cells[place] = np.arange(len(texts), len(texts) + len(column))
            texts.append(column)
        elif kinds[place] == _LIST:
            lists = column.to_arrow()
            edges = lists.offsets.to_numpy()
            cells[place] = (len(texts) + edges[:-1]) * _SPAN + (lengths := np.diff(edges))
            texts.append(pl.Series(lists.values))
            most_listed += int(lengths.max())
        else:
            cells[place] = filled(column.cast(pl.Int64), 0)
        if column.has_nulls():
            cells[place, ~stated(column)] = _NULL
    return cells, texts.rechunk(), most_listed


@kernel
def _scale(
    values: Annotated[Array, Of(np.float64, 2)],
    columns: Ints,
    thousands: Annotated[Array, Of(np.float64)],
    cells: Annotated[Array, Of(np.int64, 2, written=True)],
    odd: Annotated[Array, Of(np.float64, written=True)],
) -> int:
    """Returns how many values are `odd`: not whole thousandths. A constant in place of `thousands`
    would let the compiler turn the division into an inexact multiplication."""
    count = 0
    for at in range(len(columns)):
        own = cells[columns[at]]
        for row in range(len(own)):
            value = values[at, row]
            scaled = np.rint(value * 1000)
            if abs(scaled) < _MOST_THOUSANDTHS and scaled / thousands[row] == value:
                own[row] = scaled
            elif np.isfinite(value):
                own[row], odd[count] = _SPELLED + count, value
                count += 1
            else:
                own[row] = _NULL
    return count


@step
def _put(out: Array, at: int, word: int) -> int:
    """The compiler makes one store of these."""
    for place in range(8):
        out[np.uint64(at) + np.uint64(place)] = np.uint64(word) >> np.uint64(8 * place)
    return at + (word >> 56)


@step
def _put_whole(out: Array, at: int, value: int) -> int:
    return _put(out, at, _DIGITS[np.uint64(value)]) if value < 1000 else _put_long(out, at, value)


@step
def _put_long(out: Array, at: int, value: int) -> int:
    unit = 1000
    while value // unit >= 1000:
        unit *= 1000
    at = _put(out, at, _DIGITS[value // unit])
    while unit > 1:
        unit //= 1000
        at = _put(out, at, _THREE[value // unit % 1000])
    return at


@step
def _put_date(out: Array, at: int, day: int) -> int:
    """By eras of 400 years, and years that begin in March."""
    era, day = (day + 719_468) // 146_097, (day + 719_468) % 146_097
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    year += 400 * era + (month >= 10)
    at = _put(out, _put(out, at, _TWO[year // 100 % 100]), _TWO[year % 100])
    at = _put(out, _put(out, at, _MINUS), _TWO[(month + 2) % 12 + 1])
    return _put(out, _put(out, at, _MINUS), _TWO[day - (153 * month + 2) // 5 + 1])


@step
def _put_time(out: Array, at: int, time: int) -> int:
    at = _put(out, _put(out, at, _T), _TWO[time // HOUR])
    at = _put(out, _put(out, at, _COLON), _TWO[time // MINUTE % 60])
    at = _put(out, _put(out, at, _COLON), _TWO[time // 1000 % 60])
    return _put(out, _put(out, at, _POINT), _THREE[time % 1000]) if time % 1000 else at


@step
def _put_text(out: Array, at: int, edges: Array, data: Array, text: int) -> int:
    for place in range(edges[text], edges[text + 1]):
        at = _put(out, at, _ESCAPED[data[np.uint64(place)]])
    return at


@kernel
def _write(
    cells: Annotated[Array, Of(np.int64, 2)],
    kinds: Ints,
    names: Ints,
    name_ends: Ints,
    edges: Ints,
    data: Annotated[Array, Of(np.uint8)],
    first: int,
    out: Annotated[Array, Of(np.uint8, written=True)],
    ends: Annotated[Array, Of(np.int64, written=True)],
) -> int:
    """Writes rows from `first` on until the block is full. Returns how many."""
    at, row = 0, first
    while row < cells.shape[1] and at < _BLOCK_BYTES:
        word = 0
        for column in range(len(kinds)):
            while word < name_ends[column]:
                at, word = _put(out, at, names[np.uint64(word)]), word + 1
            kind, cell = kinds[column], cells[column, np.uint64(row)]
            if cell == _NULL:
                at = _put(out, at, _NULL_WORD)
            elif kind == _NUMBER and cell >= _SPELLED:
                at = _put_text(out, at, edges, data, cell - _SPELLED)
            elif kind == _NUMBER:
                at = _put_whole(out, _put(out, at, _MINUS * (cell < 0)), abs(cell) // 1000)
                at = _put(out, at, _FRACTION[np.uint64(abs(cell) % 1000)])
            elif kind == _INTEGER:
                at = _put_whole(out, _put(out, at, _MINUS * (cell < 0)), abs(cell))
            elif kind == _FLAG:
                at = _put(out, at, _FLAGS[cell])
            elif kind == _DATE:
                at = _put(out, _put_date(out, _put(out, at, _QUOTE), cell), _QUOTE)
            elif kind == _INSTANT:
                at = _put_date(out, _put(out, at, _QUOTE), cell // DAY)
                at = _put(out, _put_time(out, at, cell % DAY), _UTC)
            elif kind == _TEXT:
                at = _put(out, _put_text(out, _put(out, at, _QUOTE), edges, data, cell), _QUOTE)
            else:
                at = _put(out, at, _OPEN)
                for each in range(cell % _SPAN):
                    at = _put(out, _put(out, at, _COMMA * (each > 0)), _QUOTE)
                    at = _put(out, _put_text(out, at, edges, data, cell // _SPAN + each), _QUOTE)
                at = _put(out, at, _CLOSE)
        at, row = _put(out, at, _END), row + 1
        ends[row - first] = at
    return row - first
