import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfcast.models.core.log.parsing import parse
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard
from shelfcast.schemas.columnar import columns_of
from shelfcast.schemas.events import EVENT_TYPES
from tests.support.events import NOW, at, encoded, event, ms, parsed, sale, starter

GOOD = sale(at(0, 9), A=1)
STOCK = {"store_id": "s", "item_id": "A", "quantity": 1}


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b'{"type": "sale", "event_id": "cut', "message: Invalid JSON"),
        (b"\xff\xfe", "message: Invalid JSON"),
        (b"[" * 5000, "message: Invalid JSON"),
        (b"null", "message: Input should be an object"),
        (json.dumps(GOOD).encode() + b"," + json.dumps(GOOD).encode(), "message: Invalid JSON"),
        (GOOD | {"note": "x" * 300_000}, "message: Longer than"),
        (GOOD | {"type": "refund"}, "type: "),
        (GOOD | {"store_id": ""}, "store_id: "),
        (GOOD | {"store_id": "s" * 129}, "store_id: "),
        (GOOD | {"store_id": 4.5}, "store_id: "),
        (GOOD | {"occurred_at": "yesterday"}, "occurred_at: "),
        (GOOD | {"occurred_at": 1_740_000_000}, "a number is milliseconds"),
        (GOOD | {"lines": GOOD["lines"] * 1001}, "lines: "),
        *[
            (sale(at(0), A=value), "lines.quantity: ")
            for value in ("many", True, None, 4e12, float("nan"))
        ],
        (event("store", at(0), store_id="s", time_zone="Mars/Olympus"), "time_zone: "),
        (event("store", at(0), store_id="s", time_zone="../../etc"), "time_zone: "),
        (event("price", at(0), item_id="A", price=-1), "price: "),
        (
            event("price", at(0), item_id="A", price=1, valid_from=at(3), valid_to=at(2)),
            "valid_to: ",
        ),
        (event("inventory", at(0), kind="order", **STOCK), "delivery_date: "),
        (event("inventory", at(0), kind="count", **STOCK | {"quantity": -1}), "quantity: "),
        (event("item", at(0), item_id="A", order_cutoff="25:00"), "order_cutoff: "),
        (event("item", at(0), item_id="A", min_cases=3, max_cases=2), "max_cases: "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_by_name_and_its_batch_goes_on(bad, reason):
    messages = encoded([GOOD, bad, GOOD])
    events, letters = parse(messages, "topic/0", [7, 8, 9])
    assert events.tables["sale"]["position"].to_list() == [7, 9]
    [letter] = letters.to_dicts()
    assert reason in letter["reason"]
    assert (letter["payload"], letter["origin"], letter["position"]) == (messages[1], "topic/0", 8)


def test_ids_are_text_and_an_integer_is_its_digits():
    lines = [{"item_id": item, "quantity": "1.5"} for item in ("0042", "42", 42)]
    [read] = (
        parsed([GOOD | {"lines": lines, "unknown": {"x": 1}}]).tables["sale"]["lines"].to_list()
    )
    assert [(line["item_id"], line["quantity"]) for line in read] == [
        ("0042", 1.5),
        ("42", 1.5),
        ("42", 1.5),
    ]


def test_times_keep_whether_they_are_local():
    times = [at(0, 9), at(0, 9) + "Z", at(0, 11) + "+02:00", ms(0, 9)]
    frame = parsed([sale(time, A=1) for time in times]).tables["sale"]
    assert frame["occurred_at"].to_list() == [ms(0, 9)] * 4
    assert frame["occurred_at_local"].to_list() == [True, False, False, False]


def test_a_topic_implies_its_only_type():
    untyped = {name: value for name, value in GOOD.items() if name != "type"}
    events, letters = parse(encoded([untyped]), "pos.sales/0", [0], ("sale",))
    assert (len(events), letters.height) == (1, 0)


_WILD = st.sampled_from(
    [
        None,
        True,
        "",
        "A",
        "B",
        "s",
        0,
        1,
        -1,
        0.001,
        10**6,
        10**9,
        10**40,
        1e300,
        [],
        ["mon"],
        {},
        "\0",
        "\ud800",
        "0001-01-01T00:00:00+23:00",
        "9999-12-31T23:59:59",
        "1990-01-01",
        "2100-01-01",
        "2025-03-04",
        at(1, 3),
        at(40),
        "00:00",
        "count",
        "order",
        "delivery",
        "waste",
        "stockout",
        "markdown",
        "multibuy",
        "blocked",
        "Pacific/Kiritimati",
    ]
)
_VALID = {
    "store_id": "s",
    "item_id": "A",
    "price": 2,
    "capacity": 5,
    "kind": "count",
    "quantity": 3,
    "cases": 1,
    "delivery_date": "2025-03-05",
    "date": "2025-03-04",
    "time_zone": "America/Sao_Paulo",
    "lines": GOOD["lines"],
}


@st.composite
def wild_events(draw):
    kind = draw(st.sampled_from(list(EVENT_TYPES)))
    fields = st.sampled_from([name for name in columns_of(EVENT_TYPES[kind]) if name != "type"])
    changes = draw(st.dictionaries(fields, _WILD, max_size=2))
    if kind == "sale" and draw(st.booleans()):
        changes["lines"] = [{"item_id": "A", "quantity": draw(_WILD)}] * draw(st.integers(0, 3))
    return event(kind, at(draw(st.integers(0, 2)), 9), **_VALID) | changes


@settings(max_examples=60)
@given(st.lists(wild_events() | st.binary(max_size=20), min_size=1, max_size=25))
def test_no_input_stops_a_shard_or_spoils_a_recommendation(messages):
    events, letters = parse(encoded(messages), "fuzz", range(len(messages)))
    assert len(events) + letters.height == len(messages)
    playback = Playback(Shard(starter()), "replay")
    playback.feed(Record.from_bytes(Record(events).to_bytes()).events, NOW)
    playback.shards[0].drain()
    drafts = playback.shards[0].recommend()
    assert drafts["demand_p95"].is_finite().all()
    assert (drafts["cases"] >= 0).all()


@pytest.mark.parametrize("date", [20251002, 45932, "2025-10-02T10:00"])
def test_a_date_in_another_spelling_is_refused_with_an_example(date):
    override = event("override", at(0), store_id="s", item_id="A", cases=1, delivery_date=date)
    (reason,) = parse(encoded([override]), "test", [0])[1]["reason"]
    assert reason.startswith("delivery_date: Input should be a date such as 2025-10-02")
