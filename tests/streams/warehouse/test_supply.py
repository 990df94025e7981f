import csv
import io
import json
from datetime import timedelta

import pytest
from openpyxl import load_workbook

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.explanation import explain
from shelfcast.streams.warehouse.order_files import as_csv, as_json, as_xlsx
from shelfcast.streams.warehouse.purchase_orders import purchase_orders
from tests.support.warehouse import NOON, TODAY, select, store

TOMORROW = TODAY + timedelta(1)


def final(item, cases, **fields):
    plain = {"store_id": "s", "supplier_id": "v", "case_size": 6.0, "unit_cost": 0.5, "final": True}
    order = {"item_id": item, "cases": cases, "units": 6.0 * cases, "delivery_date": TOMORROW}
    return plain | order | fields


def placed(item, units, hours):
    about = {"store_id": "s", "item_id": item, "delivery_date": TOMORROW}
    return about | {"units": units, "occurred_at": NOON + timedelta(hours=hours)}


def test_there_is_one_purchase_order_for_each_store_and_supplier(warehouse):
    store(warehouse, "suppliers", {"supplier_id": "v", "name": "Dairy"})
    others = final("c", 1, supplier_id=None, unit_cost=None), final("a", 4, store_id="t:1")
    store(warehouse, "recommendations", final("a", 2), final("b", 3), final("z", 0), *others)
    orders = json.loads(as_json(purchase_orders(warehouse, TOMORROW)))
    assert [
        (o["purchase_order_id"], o["supplier_name"], o["cases"], o["value"]) for o in orders
    ] == [
        (f"s:v:{TOMORROW}", "Dairy", 5, 15),
        (f"s::{TOMORROW}", None, 1, None),
        (f"t%3A1:v:{TOMORROW}", "Dairy", 4, 12),
    ]
    assert [(line["item_id"], line["units"]) for line in orders[0]["lines"]] == [
        ("a", 12),
        ("b", 18),
    ]
    assert purchase_orders(warehouse, TOMORROW, "s", "v").lines["item_id"].to_list() == ["a", "b"]


def test_a_held_final_is_left_out_until_it_is_settled_and_nothing_is_ordered_twice(warehouse):
    held = [final(name, 2, hold=True) for name in ("waiting", "approved", "rejected", "on top")]
    store(warehouse, "recommendations", *held, final("top-up", 1), final("draft", 1, final=False))
    before = placed("top-up", 60, -1), placed("on top", 60, -1)
    after = placed("approved", 18, 1), placed("rejected", 0, 1), placed("on top", 72, 1)
    store(warehouse, "order_events", *before, *after)
    found = purchase_orders(warehouse, TOMORROW)
    assert found.lines.select("item_id", "cases").rows() == [
        ("approved", 3),
        ("on top", 2),
        ("top-up", 1),
    ]
    assert (found.held, found.drafts) == (1, 1)


def test_text_stays_text_in_a_spreadsheet(warehouse):
    store(warehouse, "items", {"item_id": "0042", "name": "=1+1\x07"})
    store(warehouse, "recommendations", final("0042", 2))
    orders = purchase_orders(warehouse, TOMORROW)
    (line,) = csv.DictReader(io.StringIO(as_csv(orders).decode()))
    assert (line["item_id"], line["name"][:2]) == ("0042", "'=")
    names, cells = load_workbook(io.BytesIO(as_xlsx(orders)))["Lines"].rows
    found = {
        name.value: (cell.value, cell.data_type) for name, cell in zip(names, cells, strict=True)
    }
    assert found["name"] == ("=1+1\ufffd", "s") and found["item_id"] == ("0042", "s")
    assert found["cases"] == (2, "n")


def test_a_day_with_no_final_is_named_and_one_with_nothing_to_order_is_empty(warehouse):
    store(warehouse, "recommendations", final("a", 0))
    with pytest.raises(ShelfcastError, match=f"no final order.*{TODAY}.*{TOMORROW}"):
        purchase_orders(warehouse, TODAY)
    orders = purchase_orders(warehouse, TOMORROW)
    assert (
        json.loads(as_json(orders)) == [] and as_csv(orders).count(b"\n") == 1 and as_xlsx(orders)
    )


def test_the_projection_keeps_only_its_latest_days_and_yields_to_a_final(warehouse):
    about = {"item_id": "a", "supplier_id": "v", "case_size": 6.0}
    store(
        warehouse,
        "projections",
        about | {"store_id": "s", "version": 1, "days_ahead": [2], "cases": [9]},
        about | {"store_id": "s", "version": 2, "days_ahead": [1, 3], "cases": [1, 2]},
        about | {"store_id": "t", "version": 1, "days_ahead": [1], "cases": [4]},
    )
    store(warehouse, "recommendations", final("a", 5), final("a", 7, delivery_date=TODAY))
    totals = "SELECT supplier_id, stores, cases, units, final_units FROM projection_totals"
    assert select(warehouse, totals + " ORDER BY delivery_date") == [
        ("v", 2, 9, 54, 30),
        ("v", 1, 2, 12, 0),
    ]


def test_the_projection_follows_what_was_really_placed(warehouse):
    about = {"store_id": "s", "supplier_id": "v", "case_size": 6.0}
    names = ("changed", "held", "off its days", "on top", "rejected")
    days = {name: [2] if name == "off its days" else [1] for name in names}
    plans = [about | {"item_id": n, "days_ahead": days[n], "cases": [1]} for n in names]
    store(warehouse, "projections", *plans)
    held = [final(name, 2, hold=True) for name in ("held", "rejected")]
    store(warehouse, "recommendations", final("changed", 2), *held)
    units = {"changed": 60, "off its days": 18, "on top": 24, "rejected": 0}
    events = [placed(name, number, 1) | {"case_size": 6.0} for name, number in units.items()]
    store(warehouse, "order_events", *events)
    tomorrow = f"FROM order_projection WHERE delivery_date = '{TOMORROW}' ORDER BY item_id"
    assert select(warehouse, f"SELECT item_id, supplier_id, cases, units, final {tomorrow}") == [
        ("changed", "v", 10, 60, True),
        ("held", "v", 2, 12, True),
        ("off its days", "v", 3, 18, False),
        ("on top", "v", 5, 30, False),
        ("rejected", "v", 0, 0, True),
    ]


def test_explain_shows_the_suppliers_part_as_a_step_of_its_own(warehouse):
    parts = {"cover_demand": 6.0, "adjustment": 18.0, "supplier_adjustment": 12.0}
    store(warehouse, "recommendations", final("a", 4, **parts))
    steps = {step.label: step.units for step in explain(warehouse, "s", "a").steps()}
    assert (steps["Supplier's minimum or maximum"], sum(steps.values())) == (12, 24)


def test_explain_says_what_was_placed_in_place_of_a_final(warehouse):
    names = ("changed", "rejected", "waiting", "top-up")
    store(warehouse, "recommendations", *(final(name, 3, hold=True) for name in names))
    events = placed("changed", 60, 1), placed("rejected", 0, 1), placed("top-up", 6, -1)
    store(warehouse, "order_events", *events)
    assert [explain(warehouse, "s", name, TOMORROW).state for name in names] == [
        "final, then settled: 60 units placed for this delivery",
        "final, then settled: nothing placed for this delivery",
        "final, on hold",
        "final, on hold",
    ]


def test_a_day_with_only_drafts_says_where_they_never_become_final(warehouse):
    store(warehouse, "recommendations", final("a", 1, final=False))
    with pytest.raises(ShelfcastError, match=r"history folder.*latest_recommendations"):
        purchase_orders(warehouse, TOMORROW)
