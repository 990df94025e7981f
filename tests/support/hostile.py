"""Receipts as bytes, in every spelling and with every fault that a reader of JSON may meet."""

import json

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
    *b"1.50 100.00 -0.10".split(),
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
