"""Reading receipts in columns must give what pydantic alone gives."""

import gc
import json
import random
from typing import Annotated, NotRequired

import numpy as np
import pytest
from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from shelfcast.models.core.log import parsing, scanning
from shelfcast.models.core.log.scan_rules import scanner_of
from tests.support.hostile import hostile, receipt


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


def test_the_scan_stays_within_its_arrays(monkeypatch):
    """Compiled, it checks no index. As plain Python it checks each."""
    rng, scanner = random.Random(9), parsing.sales_scanner(typed=False)
    messages = [hostile(rng) for _ in range(400)]
    messages += [messages[0][:end] for end in range(len(messages[0]))]
    ends = [b'{"event_id":"\xf0', b'{"a":"\\u', b'{"occurred_at":"2025-03-01T09:00:00+"', b"[" * 40]
    batches = [messages, *([each] for each in ends), [b'{"lines":[%b' % (b"{}," * 50)]]
    compiled = [scanner.read(batch).frame.rows() for batch in batches]
    for name in ("scan", "fill_views"):
        monkeypatch.setattr(scanning, name, getattr(scanning, name).__wrapped__)
    with np.errstate(over="ignore"):
        assert [scanner.read(batch).frame.rows() for batch in batches] == compiled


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
    scanned = scanner_of(Contract).read([json.dumps(each).encode() for each in given])
    assert scanned.frame.rows() == [(5, None, None)]
