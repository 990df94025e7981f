from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.ordering.replenishment import order_ids
from tests.support.events import at, event, ms, sale
from tests.support.ordering import Grocer, day, day_number, fixed_shard, item, stock


def counted(units=12, **terms):
    """On Monday at 08:00."""
    return Grocer(sale(at(0, 7), A=1), stock("count", at(0, 8), units), **terms)


def deliveries(order):
    return day_number(order["delivery_date"]), day_number(order["next_delivery_date"])


def override(when, cases, delivery=1):
    about = {"store_id": "s", "item_id": "A", "delivery_date": day(delivery)}
    return event("override", when, cases=cases, **about)


def test_the_order_that_the_docs_work_by_hand():
    shop = Grocer(
        stock("delivery", at(-2, 6), 24),
        stock("delivery", at(0, 6), 5),
        sale(at(0, 12), A=1),
        stock("count", at(0, 13), 17),
        mode="history",
        service_level=0.8,
        case_size=6,
        shelf_life_days=3,
        order_days=["mon", "wed", "fri"],
    )
    order = shop.order()
    assert deliveries(order) == (1, 3)
    expected = {
        "demand_p80": 30,
        "cover_demand": 16,
        "safety_stock": 4,
        "usable_stock": 5,
        "rounding": 3,
        "units": 18,
        "cases": 3,
    }
    assert {name: order[name] for name in expected} == expected
    assert (order["hold"], order["reasons"]) == (False, [])


def test_open_orders_count_as_stock():
    shop = counted(12, service_level=0.8, lead_time_days=2)
    order = shop.feed(stock("order", at(0, 9), 10, delivery_date=day(1))).order()
    assert (order["demand_p80"], order["on_order"], order["cases"]) == (30, 10, 30 - 12 - 10)


def test_an_unknown_item_with_unknown_stock_is_ordered_on_defaults_and_held():
    order = counted().feed(sale(at(0, 9), B=1)).draft("B")
    assert (order["on_hand"], order["cases"], order["hold"]) == (None, 11, True)
    assert ["unknown" in order["reasons"][0], "catalog" in order["reasons"][1]] == [True, True]


def test_an_implausible_order_is_held():
    order = counted().feed(event("display", at(0, 9), item_id="A", capacity=5000)).order()
    assert order["hold"] and "implausibly" in order["reasons"][0]


@pytest.mark.parametrize(
    ("terms", "cases", "word"),
    [
        ({"min_cases": 20}, 20, "minimum"),
        ({"max_cases": 2}, 2, "maximum"),
        ({"status": "blocked"}, 0, "blocked"),
        ({"status": "delisted"}, 0, "delisted"),
    ],
)
def test_limits_and_status_set_the_order_and_say_so(terms, cases, word):
    order = counted(**terms).order()
    assert (order["cases"], order["hold"]) == (cases, False)
    assert order["adjustment"] == cases - counted().order()["cases"]
    assert word in order["reasons"][0]


@pytest.mark.parametrize(
    ("terms", "calendar", "expected"),
    [
        ({}, {}, (1, 2)),
        ({"order_cutoff": "07:00"}, {}, (2, 3)),
        ({"lead_time_days": 0}, {}, (0, 1)),
        ({"lead_time_days": 60}, {}, (60, 61)),
        ({"order_days": ["thu"], "lead_time_days": 2}, {}, (5, 12)),
        ({}, {1: "no_delivery"}, (2, 3)),
        ({}, {2: "closed", 3: "no_delivery"}, (1, 4)),
    ],
)
def test_the_schedule(terms, calendar, expected):
    days = [
        event("calendar", at(0, 8), date=day(n), **{flag: True}) for n, flag in calendar.items()
    ]
    order = counted(**terms).feed(*days).order()
    assert deliveries(order) == expected
    assert 0 < order["demand_p50"] < order["demand_p80"] < order["demand_p95"]


def test_a_long_closure_orders_nothing():
    closed = [event("calendar", at(0, 8), date=day(n), closed=True) for n in range(1, 40)]
    shop = counted().feed(*closed)
    assert shop.order()["cases"] == 0
    assert shop.advance(3).finals() == []


def test_an_order_freezes_before_its_cutoff_though_nothing_sold():
    shop = counted(order_cutoff="14:00")
    draft = shop.advance(0, 13.7).order()
    assert shop.finals() == []
    (final,) = shop.advance(0, 13.75).finals()
    assert (final["order_id"], final["cases"]) == ("s:A:2025-03-04", draft["cases"])
    assert final["final"] and not draft["final"]
    assert final["order_by"] == datetime(2025, 3, 3, 14, tzinfo=UTC)
    following = shop.order()
    assert (following["order_id"], following["on_order"]) == ("s:A:2025-03-05", final["units"])


@pytest.mark.parametrize("cutoff", ["00:00", "00:05", "02:30", "03:00", "23:59"])
def test_every_day_has_one_final_across_a_change_of_clocks(cutoff):
    shop = Grocer(sale(at(24, 12), A=1), zone="Europe/Berlin", order_cutoff=cutoff)
    finals = shop.advance(29, 11).finals()
    assert np.diff([day_number(final["delivery_date"]) for final in finals]).tolist() == [1] * 4
    assert all(300 <= (f["order_by"] - f["as_of"]).total_seconds() < 1200 for f in finals)


def test_a_final_counts_as_placed_until_an_order_event_says_otherwise():
    shop = counted().advance(0, 14)
    assert shop.feed(stock("order", at(0, 15), 3, delivery_date=day(1))).order()["on_order"] == 3


def test_a_later_cutoff_does_not_issue_a_delivery_twice():
    shop = counted().advance(0, 14).feed(item(at(0, 14), order_cutoff="18:00")).advance(1, 19)
    assert [day_number(final["delivery_date"]) for final in shop.finals()] == [1, 2]


def test_history_issues_and_places_nothing():
    shop = counted(mode="history").advance(3)
    assert (shop.finals(), shop.order()["on_order"]) == ([], 0)
    assert shop.shard.orders.inventory.position(shop.rows("A")).book == 12


def test_a_late_final_says_so_and_one_past_its_delivery_is_not_issued():
    shop = counted()
    shop.shard.apply(Record(tick=Tick(ms(2, 13.8), wall=ms(2, 13.9))))
    late, in_time = shop.feed().finals()
    assert [day_number(final["delivery_date"]) for final in (late, in_time)] == [2, 3]
    assert late["hold"] and "after its cutoff" in late["reasons"][0]
    assert not any("cutoff" in reason for reason in in_time["reasons"])


def test_the_latest_override_sets_its_delivery_only():
    shop = counted(case_size=2, max_cases=5).feed(override(at(0, 10), 7), override(at(0, 9), 1))
    shop.advance(0, 14).feed(override(at(0, 15), 2)).advance(1, 14)
    first, second = shop.finals()
    assert (first["cases"], first["units"], first["override_cases"]) == (7, 14, 7)
    assert first["recommended_cases"] == 5
    assert second["override_cases"] is None
    assert shop.alerts() == ["ignored_override"]


def test_an_override_for_a_day_with_no_delivery_alerts():
    shop = counted(order_days=["mon", "thu"])
    shop.feed(*(override(at(0, 9), 7, delivery) for delivery in (1, 2, 4, 400)))
    (alert,) = shop.table("alerts")
    assert alert["kind"] == "ignored_override" and day(2) in alert["message"]


def test_a_store_that_has_never_sold_is_held():
    order = Grocer(stock("count", at(0, 8), 0)).order()
    assert order["hold"] and "not reported a sale" in order["reasons"][0]


def test_a_clock_that_is_set_back_repeats_no_final_and_loses_none():
    shop = Grocer(stock("count", at(20, 8), 0)).advance(23, 8)
    for number in (17, *range(18, 27)):
        shop.shard.apply(Record(tick=Tick(ms(number, 8), ms(number, 8), simulated=True)))
    days = [day_number(final["delivery_date"]) for final in shop.feed().finals()]
    assert days == [21, 22, 23, 18, 19, 20, 24, 25, 26]


def test_a_block_overrules_an_override():
    assert counted(status="blocked").feed(override(at(0, 9), 7)).order()["cases"] == 0


def test_a_restored_shard_issues_the_same_finals():
    shop = counted(shelf_life_days=3).feed(stock("delivery", at(0, 9), 6)).advance(0, 14)
    copy = fixed_shard()
    copy.restore({name: array.copy() for name, array in shop.shard.export().items()})
    for shard in (shop.shard, copy):
        shard.apply(Record(tick=Tick(ms(3), wall=ms(3), simulated=True)))
    finals = copy.drain()["recommendations"]
    assert finals.height == 2
    assert finals.equals(shop.shard.drain()["recommendations"])


def test_order_ids_cannot_collide():
    stores, items = pl.Series(["a:b", "a", "a%3Ab"]), pl.Series(["c", "b:c", "c"])
    assert order_ids(stores, items, np.zeros(3, int)).is_unique().all()
