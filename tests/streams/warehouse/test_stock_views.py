from datetime import timedelta

import pytest

from tests.support.warehouse import NOON, TODAY, select, store

TOMORROW = TODAY + timedelta(1)
BEFORE, AFTER = NOON - timedelta(hours=1), NOON + timedelta(hours=1)


def placed(warehouse, final, *statements):
    about = {"store_id": "s:1", "delivery_date": TOMORROW, "case_size": 6}
    store(warehouse, "store_health", {})
    if final is not None:
        store(
            warehouse, "recommendations", about | {"final": True, "units": 18, "cases": 3} | final
        )
    for when, units in statements:
        store(warehouse, "order_events", about | {"occurred_at": when, "units": units})


@pytest.mark.parametrize(
    ("final", "statements", "units", "waiting"),
    [
        ({}, [], 18, 0),
        ({}, [(AFTER, 60)], 60, 0),
        ({}, [(BEFORE, 12)], 30, 0),
        ({}, [(AFTER, 0), (BEFORE, 12)], 0, 0),
        (None, [(BEFORE, 300), (BEFORE, 6)], 6, 0),
        ({"hold": True}, [(BEFORE, 12)], 12, 18),
        ({"hold": True}, [(AFTER, 12)], 12, 0),
    ],
)
def test_totals_and_exceptions_follow_what_was_placed(warehouse, final, statements, units, waiting):
    placed(warehouse, final, *statements)
    assert select(warehouse, "SELECT order_id, units, cases, hold FROM placed_orders") == [
        (f"s%3A1:x:{TOMORROW}", units, units // 6, waiting > 0)
    ]
    assert select(
        warehouse, "SELECT cases, units, final_units, held_units FROM delivery_totals"
    ) == [((units + waiting) // 6, units + waiting, units, waiting)]
    assert len(select(warehouse, "SELECT 1 FROM order_exceptions")) == (waiting > 0)


def test_the_count_list_is_short_but_keeps_records_that_look_wrong(warehouse):
    drifted = [{"item_id": str(n), "count_value": n, "on_hand": 1} for n in range(30)]
    wrong = {"count_value": 0.5, "on_hand": 0, "reasons": ["A note.", "Odd. Count the item."]}
    store(warehouse, "recommendations", *drifted, wrong, {"store_id": "t", "count_value": 1})
    found = select(warehouse, "SELECT item_id, reason FROM count_list ORDER BY store_id DESC, rank")
    assert [item for item, _ in found] == [*map(str, range(29, 9, -1)), "x", "x"]
    assert [reason for _, reason in found[-2:]] == ["Odd. Count the item.", "The stock is unknown."]


def test_expiring_stock_follows_the_latest_draft(warehouse):
    store(warehouse, "recommendations", {"expiring_units": 4, "unit_cost": 0.5})
    assert select(warehouse, "SELECT units, value FROM expiring_stock") == [(4, 2)]
    store(warehouse, "recommendations", {"version": 1})
    assert select(warehouse, "SELECT units FROM expiring_stock") == []
