"""Reading receipts in columns must give what pydantic alone gives."""

import gc
import json
import random
from typing import Annotated, NotRequired

import pytest
from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from shelfcast.models.core.log import parsing
from shelfcast.models.core.log.scanner import Scanner

ODD_VALUES = [
    *"""null true false nul True tru truee NaN Infinity -Infinity 0 -0 -0.0 0.0 00 01 -01 - +1 1.
    .5 1.e2 1e2 1E-2 1e999 42 -42 1.5 0.1 0.30000000000000004 2.675 123456789012345
    1234567890123456 1000000 1000000.001 -1000000 -1000001 1000000000 1000000001
    18446744073709551617 1740000000 1740000000000 1740000000000.5 9999999999999 0.000000000000001
    [] {} [[]] [{}] [null] [1,] {,} [1} {"a"} {"a":} {"a":1,} {1:1} [{"item_id":"A"}]
    [{"quantity":1}] {"a":[1,{"b":null}],"a":2} "" "sale" "sal" "sales" "price" "true" "1" "-0"
    "1.5" "01" "1e2" "1_0" "1." "nan" "é" "aéa" "😀" "\\u0041" "\\u00e9" "\\u00e" "\\ud800"
    "\\uD83D\\uDE00" "\\udc00" "\\x" "\\"" "\\\\" "a\\/b" "\\u0000" "2025-03-01" "2025-03-01T09:00"
    "2025-03-01T09:00:00" "2025-03-01t09:00:00z" "2025-03-01T09:00:00ZZ" "2025-03-01T09:00:00.Z"
    "2025-03-01T09:00:00.9Z" "2025-03-01T09:00:00.99999" "2025-03-01T09:00:00,5"
    "2025-03-01T09:00:00.999999999-03:30" "2025-03-01T09:00:00.1234567891Z" "2025-03-01T24:00:00Z"
    "2025-03-01T23:59:60Z" "2025-03-01T09:60:00Z" "2025-03-01T09:00:00+24:00"
    "2025-03-01T09:00:00+0200" "2025-03-01T09:00:00+23:59" "2025-03-01T09:00:00-00:00"
    "2025-03-01T09:00:00+02:60" "2024-02-29T00:00:00Z" "2025-02-29T00:00:00Z"
    "2100-02-29T00:00:00Z" "2025-13-01T00:00:00Z" "2025-00-01T00:00:00Z" "2025-04-00T00:00:00Z"
    "2025-04-31T00:00:00Z" "1969-12-31T23:59:59.5Z" "1970-01-01T00:00:00.5+01:00"
    "1989-12-31T23:59:59Z" "2199-12-31T00:00:00Z" "9999-01-01T00:00:00Z"
    """.encode().split(),
    *(
        f'"{text}"'.encode()
        for text in (" ", " A", "A ", "A B", "\xa0A", "A\u2003", " 1", "\t", "\x7f")
    ),
    *(f'"{c * n}"'.encode() for c in "xé" for n in (4, 12, 13, 64, 128, 129)),
    *(
        b'"a%ba"' % bytes.fromhex(h)
        for h in ["ff", "80", "c080", "c3", "e08080", "eda080", "f08080", "f4908080", "00"]
    ),
    *(b"[" * n + b"]" * n for n in (30, 31, 32, 33, 250)),
    b'"2025-03-01 09:00:00"',
    b"9" * 5000,
]
KEYS = [
    "type",
    "event_id",
    "occurred_at",
    "store_id",
    "lines",
    "till_id",
    "voids_event_id",
    "day_total",
    "note",
    "store",
]
LINE_KEYS = [
    r"item_id",
    r"quantity",
    r"amount",
    r"markdown",
    r"label_price",
    r"name",
    r"item_idx",
    r"item\u005fid",
]


def record(rng, pairs, keys, odd):
    pairs = [
        (key, value if isinstance(value, bytes) else json.dumps(value).encode())
        for key, value in pairs
    ]
    if rng.random() < odd:
        key = rng.choice(keys)
        if rng.random() < 0.8:  # Otherwise the key may come twice.
            pairs = [pair for pair in pairs if pair[0] != key]
        pairs += [(key, rng.choice(ODD_VALUES))] * (rng.random() < 0.95)
        rng.shuffle(pairs)
    space = rng.choice([b"", b"", b" ", b"\r\n\t"])
    members = (
        b'%b"%b"%b:%b%b' % (space, key.encode(), space, space, value) for key, value in pairs
    )
    return b"{%b%b}" % (b",".join(members), space)


def receipt(rng, odd):
    def line():
        item = rng.choice(["A", "4000000000017", 42])
        amount = round(rng.uniform(-99, 999), rng.randrange(10))
        pairs = [("item_id", item), ("quantity", rng.choice([1, 0.25, "2"])), ("amount", amount)]
        return record(rng, pairs, LINE_KEYS, odd / 4)

    time = rng.choice(["2025-03-01T09:00:00Z", "2025-03-01T09:00:01.250", 1_740_819_600_000])
    lines = b"[%b]" % b",".join(line() for _ in range(rng.randrange(4)))
    pairs = [("type", "sale"), ("event_id", f"e{rng.randrange(10**6)}"), ("occurred_at", time)]
    return record(rng, [*pairs, ("store_id", "s"), ("lines", lines)], KEYS, odd)


def hostile(rng):
    message = receipt(rng, 0.7)
    if rng.random() < 0.75:
        return message
    at, byte = rng.randrange(len(message)), bytes([rng.choice(b'\0\n ",:{}[]\\-.019e\xc3\xff')])
    before, after = message[:at], message[at:]
    spliced = [before, before + after[1:], before + byte + after, before + byte + after[1:]]
    framed = [b"", byte + message, message + byte, message + byte + message, b"[%b]" % message]
    return rng.choice([*spliced * 3, *framed])


def assert_same_either_way(monkeypatch, messages, types):
    results = []
    for least in (1, len(messages) + 1):
        monkeypatch.setattr(parsing, "SCAN_FROM", least)
        events, letters = parsing.parse(messages, "topic:0", range(len(messages)), types)
        frames = [*events.tables.values(), letters]
        # As text, which tells 0.0 from -0.0.
        results.append([line for f in frames for line in map(repr, [f.schema, *f.rows()])])
    for scanned, judged in zip(*results, strict=True):
        assert scanned == judged


@pytest.mark.parametrize("seed", range(4))
def test_hostile_receipts_give_the_same_events_and_letters_either_way(monkeypatch, seed):
    rng = random.Random(seed)
    messages = [hostile(rng) for _ in range(4000)]
    assert 500 < len(parsing.sales_scanner(typed=False).read(messages).taken) < 3000
    assert_same_either_way(monkeypatch, messages, parsing.ALL_TYPES if seed % 2 else ("sale",))


def test_long_dense_and_empty_messages_are_the_same_either_way(monkeypatch):
    head = b'{"event_id":1,"occurred_at":1740819600000,"store_id":1,"lines":[%b]}'
    line = b'{"item_id":"4000000000017","quantity":1}'
    messages = [head % b",".join([each] * n) for each in (line, b"{}") for n in (1000, 1001)]
    padded = [(head % line).ljust(parsing.MAX_MESSAGE_BYTES + more) for more in (0, 1)]
    for batch in (messages, messages[2:], padded, [b""]):
        assert_same_either_way(monkeypatch, batch, ("sale",))


def test_usual_spellings_need_no_second_opinion_and_a_bad_message_costs_only_itself():
    rng = random.Random(0)
    messages = [receipt(rng, 0) for _ in range(200)]
    messages[7] = messages[7][:-1]
    messages[8] = messages[8][:-1] + ',"clerk":{"name":"Zoë \\u00e9\\n","ids":[1,2.5]}}'.encode()
    taken = parsing.sales_scanner(typed=False).read(messages).taken
    assert set(range(200)) - set(taken) == {7}


def test_a_batch_leaves_nothing_for_the_collector_which_ingest_seldom_runs():
    messages = [receipt(random.Random(0), 0)] * 100
    parsing.parse(messages, "topic:0", range(100), ("sale",))
    gc.collect()
    parsing.parse(messages, "topic:0", range(100), ("sale",))
    assert gc.collect() == 0


def test_the_rules_come_from_the_contract_and_an_unknown_rule_is_left_to_pydantic():
    class Contract(TypedDict):
        size: Annotated[int, Field(le=5)]
        even: NotRequired[Annotated[int, Field(multiple_of=2)] | None]
        name: NotRequired[Annotated[str, AfterValidator(str.upper)]]

    given = [
        {"size": 5, "even": None},
        {"size": 6},
        {},
        {"size": 1, "even": 2},
        {"size": 1, "name": "a"},
    ]
    scanned = Scanner(Contract).read([json.dumps(each).encode() for each in given])
    assert scanned.frame.rows() == [(5, None, None)]
