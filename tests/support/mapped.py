"""Messages in retailers' own shapes, as the example mappings expect them."""

import json
from base64 import b64encode
from datetime import date
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "deploy" / "examples" / "mappings"
TILL_AND_PRICES = EXAMPLES / "till-and-prices.toml"


def encoded(messages):
    return [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]


def write_lines(path, messages):
    path.write_bytes(b"\n".join(encoded(messages)))
    return path


def item(ean, qty=1, cents=100, kind="ITEM"):
    return {"ean": ean, "qty": qty, "amountCents": cents, "type": kind}


def receipt(number, *items, at="2024-05-06 10:00:00", store="0107", **changes):
    head = {"store": {"no": store}, "till": 1, "number": number, "endTime": at}
    return {"transaction": head | {"status": "OK", "training": False, "items": items} | changes}


def price_row(key, article, cents, first=date(2024, 1, 1), last=date(9999, 12, 31), kind="NORMAL"):
    days = [(day - date(1970, 1, 1)).days for day in (first, last)]
    price = b64encode(cents.to_bytes(3, signed=True)).decode()
    row = {"id": key, "article": article, "site": "0107", "price": price, "kind": kind}
    return row | {"first_day": days[0], "last_day": days[1]}


def change(op, before=None, after=None, step=0):
    source = {"lsn": 100 + step, "ts_ms": 1714970000000 + step}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": source["ts_ms"]}
