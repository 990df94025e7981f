import json
from datetime import UTC, datetime

import pytest

from shelfcast.models.core.log.parsing import parse
from tests.support.events import at, event, sale
from tests.support.ordering import Grocer, day, day_number, item, stock

WEEKDAYS = ["mon", "tue", "wed", "thu", "fri"]


def order_day(name, lead=1, cutoff="14:00"):
    return {"order_day": name, "cutoff": cutoff, "lead_time_days": lead}


def supplier(when=None, **terms):
    return event("supplier", when or at(0, 7), supplier_id="v", **terms)


def closed(*days):
    return [event("calendar", at(0, 7), date=day(n), closed=True) for n in days]


def shop_with(*events, **terms):
    """On Monday at 08:00."""
    return Grocer(sale(at(0, 7), A=1), *events, stock("count", at(0, 8), 12), **terms)


def issued(shop):
    """Each final's order day, cutoff hour and delivery day."""
    return [
        (day_number(f["order_by"].date()), f["order_by"].hour, day_number(f["delivery_date"]))
        for f in shop.finals()
    ]


def test_each_order_day_has_its_own_cutoff_and_lead_time():
    week = [*map(order_day, WEEKDAYS), order_day("sat", 2, "11:00")]
    shop = shop_with(*closed(6), schedule=week, shelf_life_days=1).advance(5).advance(7, 15)
    assert issued(shop)[3:] == [(3, 14, 4), (4, 14, 5), (5, 11, 7), (7, 14, 8)]
    assert "uncovered_day" not in shop.alerts()


def test_an_items_schedule_wins_over_its_suppliers_and_that_over_the_plain_fields():
    shop = shop_with(supplier_id="v", lead_time_days=5)

    def delivery(change):
        return day_number(shop.feed(change).order()["delivery_date"])

    assert delivery(supplier(at(0, 8), schedule=[order_day("tue")])) == 2
    assert delivery(supplier(at(0, 8), store_id="s", schedule=[order_day("wed")])) == 3
    assert delivery(item(at(0, 8), schedule=[order_day("mon", 4)])) == 4
    assert delivery(item(at(0, 8.01), schedule=[])) == 3


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"schedule": [order_day("tue")]}, [(1, 14, 4), (8, 14, 9)]),
        ({"schedule": [order_day("tue"), order_day("thu")]}, [(3, 14, 4), (8, 14, 9)]),
        ({"order_days": ["tue"]}, [(8, 14, 9)]),
    ],
)
def test_a_closure_moves_a_scheduled_delivery_unless_another_comes_by_then(terms, expected):
    assert issued(shop_with(*closed(2, 3), **terms).advance(5).advance(9)) == expected


@pytest.mark.parametrize(
    ("exception", "expected"),
    [
        ({"moved_to": day(5)}, [(3, 14, 5)]),
        ({"moved_to": day(2)}, [(1, 14, 2)]),
        ({"order_date": day(1), "cutoff": "09:00"}, [(1, 9, 4)]),
        ({"cancelled": True}, []),
    ],
)
def test_an_exception_moves_one_order(exception, expected):
    exceptions = [{"delivery_date": day(4)} | exception]
    shop = shop_with(supplier(schedule=[order_day("thu")], exceptions=exceptions), supplier_id="v")
    assert issued(shop.advance(5).advance(11)) == [*expected, (10, 14, 11)]


def test_an_exception_that_orders_after_its_delivery_is_refused():
    stated = supplier(exceptions=[{"delivery_date": day(4), "order_date": day(5)}])
    _, letters = parse([json.dumps(stated).encode()], "file", [1])
    assert "order_date must be" in letters["reason"].item()


def test_two_deliveries_may_share_a_cutoff_and_the_second_counts_on_the_first():
    shop = shop_with(schedule=[order_day("mon", 1), order_day("mon", 3)]).advance(0, 14)
    first, second = shop.finals()
    assert issued(shop) == [(0, 14, 1), (0, 14, 3)]
    assert second["on_order"] == first["units"] > 0


def test_an_order_that_overtakes_another_is_placed_with_it():
    shop = shop_with(schedule=[order_day("mon", 5), order_day("tue", 1)]).advance(3)
    assert issued(shop) == [(0, 14, 2), (0, 14, 5)]


@pytest.mark.parametrize(("life", "told"), [(1, True), (3, False)])
def test_an_open_day_that_no_delivery_reaches_raises_an_alert(life, told):
    shop = shop_with(*closed(6), order_days=[*WEEKDAYS, "sat"], shelf_life_days=life).advance(7)
    found = [alert for alert in shop.table("alerts") if alert["kind"] == "uncovered_day"]
    assert [(a["item_id"], f"reaches {day(7)}" in a["message"]) for a in found] == [
        ("A", True)
    ] * told


@pytest.mark.parametrize(
    "change",
    [
        item(at(0, 11), order_cutoff="10:00"),
        item(at(0, 11), lead_time_days=40),
        supplier(at(0, 11), schedule=[order_day(name, 1, "10:00") for name in WEEKDAYS]),
    ],
)
def test_a_cutoff_that_moves_into_the_past_gives_one_late_held_final(change):
    shop = shop_with(supplier_id="v").advance(0, 10).feed(change).advance(0, 12).advance(0, 13)
    (final,) = shop.finals()
    assert day_number(final["delivery_date"]) == 1
    assert final["hold"] and "after its cutoff" in final["reasons"][0]


def test_a_delivery_that_is_brought_forward_past_its_cutoff_gives_a_late_final():
    shop = shop_with(supplier(schedule=[order_day("tue")]), supplier_id="v").advance(0, 15)
    moved = [{"delivery_date": day(2), "moved_to": day(1)}]
    (final,) = shop.feed(supplier(at(0, 15), exceptions=moved)).advance(2).finals()
    assert final["hold"] and final["order_by"] == datetime(2025, 3, 3, 14, tzinfo=UTC)


def test_an_item_that_appears_after_its_cutoff_is_owed_no_final():
    shop = shop_with().advance(0, 15)
    shop.feed(event("item", at(0, 15), store_id="s", item_id="B", lead_time_days=1)).advance(0, 16)
    assert [final["item_id"] for final in shop.finals()] == ["A"]
