import random

import polars as pl
import pytest

from shelfcast.models.offline.mapping import documents
from shelfcast.models.offline.mapping.documents import EACH, Shape
from tests.support.hostile import hostile


@pytest.mark.parametrize("more", [("a", "note", "a"), ("a", "note", EACH), ('a"',), ("a", "\n")])
def test_scanned_documents_are_those_that_polars_reads(monkeypatch, more):
    shape, rng = Shape(), random.Random(1)
    for path in [("event_id",), ("occurred_at",), ("till_id",), ("day_total",)]:
        shape.add(("a", *path))
    for key in ("item_id", "quantity", "amount", "markdown"):
        shape.add(("a", "lines", EACH, key))
    shape.add(more)
    shape.add(("b", "store_id"))
    messages = [b'{"%c":%b}' % (rng.choice(b"aaab"), hostile(rng)) for _ in range(1500)]
    messages = pl.Series([*messages, b"null", b"{}", b'{"a":null}', b'{"a":{"lines":[null]}}'])
    scanned = documents.decode(messages, shape)
    monkeypatch.setattr(documents, "SCAN_FROM", len(messages) + 1)
    expected = documents.decode(messages, shape)
    assert (scanned[0].to_list(), scanned[1]) == (expected[0].to_list(), expected[1])
