"""Reads plainly spelled JSON messages into numbers, by a table of what each value may be.

It refuses nothing. A message that is wrong, or only unusual, is left for a full parser to judge.
"""

from math import inf, isnan, nan

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, MINUTE
from shelfcast.models.core.kernels import (
    Bytes,
    Doubles,
    Ints,
    IntTable,
    OutDoubles,
    OutInts,
    kernel,
    step,
)

# The kinds of node. A WORD is one of its members' names, and an UNUSUAL value is always doubted.
IGNORED, RECORD, LIST, TEXT, WORD, NUMBER, INTEGER, FLAG, INSTANT, DATE, UNUSUAL = range(11)
# A node's traits. QUOTED allows a number in quotes, COUNTED an integer for a text or an instant,
# and SPELLED any number or flag for a text.
REQUIRED, NULLABLE, TRIMMED, QUOTED, COUNTED, SPELLED = 1, 2, 4, 8, 16, 32
# The table's columns. A node's members are the nodes from FIRST up to END. NAME is a place in
# `names`, and the bounds are on a number's value, a text's bytes or a list's length.
KIND, TRAITS, FIRST, END, NAME = range(5)
ANYTHING, ROOT = 0, 1
# A cell is NaN if absent and infinite if null. A list's is its length, a text's is its start
# times SPAN plus its length, and a local instant's is half a millisecond later than it says.
SPAN = 1 << 20
DEPTH = 32
_QUOTE, _ESCAPE, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO = b'"\\,:-+.0'
_BRACE, _SPACE, _T, _Z, _U = b"{ TZu"
_LITERALS = np.frombuffer(b'null"true"false"', np.uint8)
_BLANK = np.isin(np.arange(256), list(b" \t\r\n"))
_ESCAPED = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_HEX = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))
_PLAIN = np.isin(np.arange(256), [c for c in range(32, 128) if c not in b'"\\'])
# Up to 15 digits over a power of ten is one exact division, and so rounds as any parser's does.
_POWERS = np.array([float(10**n) for n in range(16)])
_MONTHS = np.arange("1970-01", "2200-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)


@step
def _at(data: Array, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@step
def _past_spaces(data: Array, at: int) -> int:
    while _BLANK[data[np.uint64(at)]]:
        at += 1
    return at


@step
def _past_name(data: Array, at: int, names: Array, name: int) -> int:
    """0 unless that name is there. Each of `names` ends in a quote."""
    while _at(names, name) != _QUOTE:
        if _at(data, at) != _at(names, name):
            return 0
        at, name = at + 1, name + 1
    return at


@step
def _digits(data: Array, at: int, value: int) -> tuple[int, int]:
    while np.uint64(_at(data, at) - _ZERO) < 10:
        at, value = at + 1, value * 10 + _at(data, at) - _ZERO
    return at, value


@step
def _past_text(data: Array, at: int, may_escape: bool) -> int:
    """From within the quotes. 0 for anything but UTF-8, and for an escaped surrogate."""
    while True:
        while _PLAIN[data[np.uint64(at)]]:
            at += 1
        c, following = _at(data, at), _at(data, at + 1)
        if c == _QUOTE:
            return at + 1
        if c == _ESCAPE and may_escape and _ESCAPED[following]:
            at += 2
        elif c == _ESCAPE and may_escape and following == _U and _at(data, at + 2) | 32 != 100:
            for place in range(at + 2, at + 6):
                if not _HEX[_at(data, place)]:
                    return 0
            at += 6
        elif 0xC2 <= c <= 0xF4:
            pair, end = c << 8 | following, at + 2 + (c >= 0xE0) + (c >= 0xF0)
            if 0xE000 <= pair < 0xE0A0 or 0xEDA0 <= pair < 0xEE00 or 0xF000 <= pair < 0xF090:
                return 0
            for place in range(at + 1, end):
                if _at(data, place) >> 6 != 2 or pair >= 0xF490:
                    return 0
            at = end
        else:
            return 0


@step
def _number(data: Array, at: int) -> tuple[int, float, bool]:
    """Its end or 0, its value or NaN where that could be inexact, and whether it is an integer."""
    negative = _at(data, at) == _MINUS
    start = at + negative
    point, digits = _digits(data, start, 0)
    if point == start or (_at(data, start) == _ZERO and point > start + 1):
        return 0, nan, False
    end, decimals = point, 0
    if _at(data, point) == _POINT:
        end, digits = _digits(data, point + 1, digits)
        decimals = end - point - 1
    if end == point + 1 or end > start + 40:
        return 0, nan, False
    if point - start + decimals > 15 or (negative and end == point and not digits):
        return end, nan, False
    value = digits / _POWERS[decimals]
    return end, -value if negative else value, end == point


@step
def _before_zeros(data: Array, end: int) -> int:
    """Where a decimal ends when it is spelled as briefly as it can be."""
    while _at(data, end - 1) == _ZERO:
        end -= 1
    return end - (_at(data, end - 1) == _POINT)


@step
def _two(data: Array, at: int, most: int) -> float:
    tens, ones = _at(data, at) - _ZERO, _at(data, at + 1) - _ZERO
    return (
        tens * 10 + ones if min(tens, ones) >= 0 and ones <= 9 and tens * 10 + ones <= most else nan
    )


@step
def _day(data: Array, at: int) -> float:
    year, month = _two(data, at, 21) * 100 + _two(data, at + 2, 99), _two(data, at + 5, 12)
    if not (year >= 1970 and month >= 1 and _at(data, at + 4) == _at(data, at + 7) == _MINUS):
        return nan
    months, day = int((year - 1970) * 12 + month), _two(data, at + 8, 31)
    day = _MONTHS[months - 1] + day - 1
    return day if _MONTHS[months - 1] <= day < _MONTHS[months] else nan


@step
def _instant(data: Array, at: int, end: int) -> float:
    """What follows the date, as milliseconds after its midnight."""
    if _at(data, at) != _T and _at(data, at) != _SPACE:
        return nan
    if not _at(data, at + 3) == _at(data, at + 6) == _COLON:
        return nan
    value = (_two(data, at + 1, 23) * 60 + _two(data, at + 4, 59)) * MINUTE
    value, at = value + _two(data, at + 7, 59) * 1000, at + 9
    if _at(data, at) == _POINT:
        after, fraction = _digits(data, at + 1, 0)
        if not at + 1 < after <= at + 10:
            return nan
        value, at = value + fraction * 1000 // int(_POWERS[after - at - 1]), after
    c = _at(data, at)
    if at + 6 == end and c in (_PLUS, _MINUS) and _at(data, at + 3) == _COLON:
        offset = (_two(data, at + 1, 23) * 60 + _two(data, at + 4, 59)) * MINUTE
        return value - offset if c == _PLUS else value + offset
    return value + 0.5 if at == end else value if c == _Z and at + 1 == end else nan


@kernel
def scan(
    data: Bytes,
    starts: Ints,
    nodes: IntTable,
    names: Bytes,
    lowest: Doubles,
    highest: Doubles,
    columns: Ints,
    most_entries: int,
    cells: OutDoubles,
    taken: OutInts,
    stack: OutInts,
) -> tuple[int, int]:
    """Returns how many messages it has `taken`, and how many entries their one list has in all.

    A zero byte ends each message, which stops every loop here, and one more ends `data`.
    `columns` says where each node's cells begin, and `stack` has room for three times DEPTH.
    """
    rows = entries = 0
    for message in range(len(starts) - 1):
        at, node, entry, row, top = _past_spaces(data, starts[message]), ROOT, entries, rows, -3
        while True:
            # 1. A value, or the start of one.
            c, kind, traits = _at(data, at), nodes[node, KIND], nodes[node, TRAITS]
            opens = c | 32 == _BRACE  # or a bracket
            if opens:
                if top == 3 * DEPTH - 3 or (kind and kind != (RECORD if c == _BRACE else LIST)):
                    break
                top, end = top + 3, at + 1
                stack[top], stack[top + 1], stack[top + 2] = node, c + 2, nodes[node, FIRST]
                if kind == RECORD:
                    for member in range(nodes[node, FIRST], nodes[node, END]):
                        cells[columns[member] + row] = nan
            else:
                value = size = nan
                if c == _QUOTE:
                    end = _past_text(data, at + 1, kind == IGNORED)
                    length = end - at - 2
                    if not end:
                        break
                    if kind == TEXT:
                        first, last = _at(data, at + 1), _at(data, end - 2)
                        if not traits & TRIMMED or (32 < first < 127 and 32 < last < 127):
                            value, size = (at + 1) * SPAN + length, length
                    elif kind == INSTANT and length >= 19:
                        value = size = _day(data, at + 1) * DAY + _instant(data, at + 11, end - 1)
                    elif kind == DATE and length == 10:
                        value = size = _day(data, at + 1)
                    elif kind == WORD:
                        for word in range(nodes[node, FIRST], nodes[node, END]):
                            if _past_name(data, at + 1, names, nodes[word, NAME]) == end - 1:
                                value, size = (at + 1) * SPAN + length, length
                    elif traits & QUOTED:
                        after, value, _ = _number(data, at + 1)
                        size = value if after == end - 1 else nan
                elif c > 96:
                    word = 0 if c == 110 else 5 if c == 116 else 10
                    end = _past_name(data, at, _LITERALS, word)
                    if not word and traits & NULLABLE:
                        value, size = inf, lowest[node]
                    elif word and kind == FLAG:
                        value = size = word == 5
                    elif word and traits & SPELLED:
                        value, size = at * SPAN + end - at, end - at
                else:
                    end, value, is_whole = _number(data, at)
                    if kind == TEXT:
                        if (is_whole and traits & COUNTED) or (
                            traits & SPELLED and not isnan(value)
                        ):
                            last = end if is_whole else _before_zeros(data, end)
                            value, size = at * SPAN + last - at, last - at
                    elif kind == NUMBER or (is_whole and (kind == INTEGER or traits & COUNTED)):
                        size = value
                if not end or (kind and not lowest[node] <= size <= highest[node]):
                    break
                if kind:
                    cells[columns[node] + row] = value

            # 2. The ends of lists and records.
            at, sound = _past_spaces(data, end), True
            while sound and top >= 0 and _at(data, at) == stack[top + 1]:
                node = stack[top]
                if nodes[node, KIND] == RECORD:
                    cells[columns[node] + row] = 0
                    for member in range(nodes[node, FIRST], nodes[node, END]):
                        if nodes[member, TRAITS] & REQUIRED and isnan(cells[columns[member] + row]):
                            sound = False
                elif nodes[node, KIND] == LIST:
                    row = rows
                    cells[columns[node] + row] = entry - entries
                    sound = lowest[node] <= entry - entries <= highest[node]
                at, top, opens = _past_spaces(data, at + 1), top - 3, False
            if sound and top < 0 and at == starts[message + 1] - 1:
                taken[rows] = message
                rows, entries = rows + 1, entry
            if not sound or top < 0 or (not opens and _at(data, at) != _COMMA):
                break

            # 3. Which node the next value is.
            at, parent, node = _past_spaces(data, at + (not opens)), stack[top], ANYTHING
            if nodes[parent, KIND] == LIST:
                node, row, entry = nodes[parent, FIRST], entry, entry + 1
                if entry > most_entries:
                    break
            elif stack[top + 1] == _BRACE + 2:
                if _at(data, at) != _QUOTE:
                    break
                member = stack[top + 2]
                # Keys mostly come in the contract's order.
                for _ in range(nodes[parent, END] - nodes[parent, FIRST]):
                    member = nodes[parent, FIRST] if member == nodes[parent, END] else member
                    end = _past_name(data, at + 1, names, nodes[member, NAME])
                    if end and _at(data, end) == _QUOTE:
                        node, end, stack[top + 2] = member, end + 1, member + 1
                        break
                    member += 1
                if node == ANYTHING:
                    end = _past_text(data, at + 1, False)
                if not end or (node and not isnan(cells[columns[node] + row])):
                    break
                at = _past_spaces(data, end)
                if _at(data, at) != _COLON:
                    break
                at = _past_spaces(data, at + 1)
    return rows, entries


@kernel
def fill_views(data: Bytes, spans: Doubles, views: OutInts) -> None:
    """Arrow's string views, two integers each, of text cells."""
    for row in range(len(spans)):
        span = int(spans[row]) if spans[row] < inf else 0
        start, length = span // SPAN, span % SPAN
        head, tail = length, 0 if length <= 12 else start << 32
        for place in range(min(length, 4)):
            head |= _at(data, start + place) << 32 + 8 * place
        for place in range(length - 4 if length <= 12 else 0):
            tail |= _at(data, start + 4 + place) << 8 * place
        views[2 * row], views[2 * row + 1] = head, tail
