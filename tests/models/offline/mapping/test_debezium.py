from datetime import date

import pytest

from shelfcast.models.offline.mapping.topics import read_mapping
from tests.support.mapped import TILL_AND_PRICES, change, price_row

ROW = {"id": 1, "store_id": "s", "item_id": "a", "quantity": 5, "kind": "delivery"}


@pytest.fixture(scope="module")
def prices():
    return read_mapping(TILL_AND_PRICES)["erp.public.price"]


@pytest.mark.parametrize("envelope", [False, True])
def test_the_life_of_a_price(prices, mapped, envelope):
    first = price_row(1, "a", 199, date(2024, 5, 9), date(2024, 5, 11), "AKTION")
    cheaper, moved = first | price_row(1, "a", 149), first | {"article": "b"}
    changes = [
        change("r", None, first),
        change("u", None, cheaper, 1),
        change("u", cheaper, moved, 2),
        change("d", moved, None, 3),
        None,
    ]
    if envelope:
        changes = [{"schema": each and {"type": "struct"}, "payload": each} for each in changes]
    events, reasons = mapped(prices, *changes, b"")
    assert reasons == []
    assert [(e["item_id"], e["price"], "cancelled" in e) for e in events] == [
        ("a", 1.99, False),
        ("a", 1.49, False),
        ("a", 1.49, True),
        ("b", 1.99, False),
        ("b", 1.99, True),
    ]
    assert (events[0]["valid_from"], events[0]["valid_to"]) == (
        "2024-05-09T00:00:00",
        "2024-05-12T00:00:00",
    )
    assert len({each["event_id"] for each in events}) == 5


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (change("d", {"id": 1}), "REPLICA IDENTITY FULL"),
        (change("t"), "is no snapshot, insert, update or delete"),
        (price_row(1, "a", 5), "is no snapshot, insert, update or delete"),
        (change("c", None, price_row(1, "a", -5)), "number from 0"),
        (change("c", None, price_row(1, "a", 5) | {"price": "1.99"}), "not a decimal in base64"),
    ],
)
def test_a_change_that_cannot_be_followed_is_a_dead_letter(prices, mapped, message, reason):
    events, (said,) = mapped(prices, message)
    assert events == [] and reason in said


@pytest.mark.parametrize(("kind", "lines"), [("inventory", ""), ("sale", "[feeds.t.lines]")])
def test_rows_that_add_up_count_once_through_repeats_and_changes(topic, mapped, kind, lines):
    table = topic(f'[feeds.t]\ntype = "{kind}"\ndebezium = true\nevent_id = "id"\n{lines}')
    more = ROW | {"quantity": 8}
    changes = [
        change("c", None, ROW),
        change("r", None, ROW),
        change("u", ROW, ROW | {"note": "seen"}, 1),
        change("u", ROW, more, 2),
        change("u", ROW, more, 2) | {"ts_ms": 1714980000000},
        change("d", more, None, 3),
    ]
    events, reasons = mapped(table, *changes)
    once = {each["event_id"]: each.get("lines", [each])[0]["quantity"] for each in events}
    assert (list(once.values()), reasons) == ([5, -5, 8, -8], [])
    assert "REPLICA IDENTITY" in mapped(table, change("u", None, more))[1][0]


def test_a_deleted_item_is_delisted_where_the_table_holds_the_status(topic, mapped):
    toml = '[feeds.t]\ntype = "item"\ndebezium = true\n'
    toml += 'unit_cost = { from = "cost.value", decimals = "cost.scale" }\n'
    row = {"item_id": "a", "cost": {"scale": 3, "value": "BNI="}}
    changes = [change("d", row), change("c", None, row, 1)]
    events, _ = mapped(topic(toml + 'status = { from = "status", optional = true }'), *changes)
    assert [(e["status"], e["unit_cost"]) for e in events] == [
        ("delisted", 1.234),
        ("active", 1.234),
    ]
    assert "map its status" in mapped(topic(toml), *changes)[1][0]
    assert mapped(topic(toml + "where = \"$.op <> 'd'\""), *changes)[1] == []
