"""Which orders count as placed, as arrived, and as still to come."""

import pytest

from shelfcast.models.core.ordering.reasons import Reason
from tests.support.events import at, event, in_order, sale, trade
from tests.support.ordering import Grocer, day, stock


def placed(when, units, due):
    return stock("order", when, units, delivery_date=day(due))


def other_goods(when):
    return stock("delivery", when, 6, item_id="B")


def position(shop):
    order = shop.order()
    return order["on_hand"], order["on_order"]


@pytest.mark.parametrize("has_feed", [True, False])
@pytest.mark.parametrize("arrives", [1, 3])
def test_an_undated_truck_a_day_early_or_late_counts_once(arrives, has_feed):
    opening = [stock("count", at(0, 1), 5), placed(at(0, 9), 24, 2)]
    shop = Grocer(*opening, *[other_goods(at(0, 10))] * has_feed, mode="history")
    shop.advance(arrives, 8).feed(stock("delivery", at(arrives, 8), 24))
    assert position(shop) == position(shop.advance(5, 8)) == (29, 0)


def test_yesterdays_late_truck_leaves_todays_order_open():
    opening = [stock("count", at(0, 1), 5), other_goods(at(0, 6))]
    shop = Grocer(*opening, placed(at(0, 9), 24, 1), placed(at(0, 9), 60, 2), mode="history")
    shop.advance(2, 6).feed(stock("delivery", at(2, 6), 24))
    assert position(shop) == (29, 60)
    assert position(shop.feed(stock("delivery", at(2, 7), 60))) == (89, 0)


def test_a_short_truck_is_not_taken_for_tomorrows():
    orders = [placed(at(0, 2), 24, 0), placed(at(0, 2), 12, 1)]
    shop = Grocer(stock("count", at(0, 1), 5), *orders, stock("delivery", at(0, 7), 12))
    assert position(shop) == (17, 12)


def test_the_rest_of_a_part_delivery_is_awaited_until_the_next_night():
    first = stock("delivery", at(0, 7), 10, partial=True)
    shop = Grocer(stock("count", at(0, 1), 5), placed(at(0, 2), 60, 0), first, mode="history")
    assert position(shop) == position(shop.advance(1, 9)) == (15, 50)
    assert shop.alerts() == []
    assert (position(shop.advance(2, 1)), shop.alerts()) == ((15, 0), ["overdue_order"])


def test_a_transfer_moves_stock_and_closes_no_order():
    moves = [stock("transfer", at(0, 7), 12), stock("transfer", at(0, 8), -30)]
    opening = [stock("count", at(0, 1), 40), other_goods(at(0, 2)), placed(at(0, 2), 6, 0)]
    shop = Grocer(*opening, *moves, sale(at(0, 9), A=1), mode="history")
    assert position(shop) == (21, 6)
    [closed] = (one for one in shop.advance(1).table("closed_days") if one["item_id"] == "A")
    assert (closed["units"], closed["waste_units"]) == (1, 0)


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_held_final_counts_only_once_it_is_confirmed(confirmed):
    shop = Grocer(sale(at(0, 9), A=1), lead_time_days=2).advance(0, 14)
    [final] = shop.finals()
    assert final["hold"] and final["units"] > 0
    shop.feed(stock("count", at(0, 14), 5), *[placed(at(0, 14), final["units"], 2)] * confirmed)
    order = shop.order()
    assert (order["on_order"], order["hold"]) == (final["units"] * confirmed, False)
    assert (Reason.UNCONFIRMED.value in order["reasons"]) != confirmed
    shop.feed(*trade([1], B=1))
    assert shop.advance(2, 7).order()["on_hand"] == 5 + final["units"] * confirmed


@pytest.mark.parametrize("units", [(300, 0), (0, 300)])
def test_two_orders_at_one_instant_are_held_until_a_later_one(units):
    shop = Grocer(stock("count", at(0, 1), 2), sale(at(0, 9), B=1))
    for each in units:
        shop.feed(placed(at(0, 9), each, 1))
    order = shop.order()
    assert order["cases"] > 0 and Reason.DISPUTED_ORDER.value in order["reasons"]
    order = shop.feed(placed(at(0, 10), 300, 1)).order()
    assert (order["cases"], order["hold"]) == (0, False)


def test_an_order_that_todays_truck_did_not_bring_is_trusted_less_each_time():
    shop = Grocer(stock("count", at(0, 1), 0), other_goods(at(0, 6)), mode="history")
    relied = []
    for number in (1, 2):
        shop.advance(number, 6).feed(other_goods(at(number, 6)), placed(at(number, 6), 40, number))
        relied += [shop.advance(number, hour).order()["usable_stock"] for hour in (7, 13)]
    # Nine sell in the rest of the day.
    assert relied == [31, 11, pytest.approx(31, abs=2), 0]


@pytest.mark.parametrize(
    ("kind", "units", "held"),
    [("delivery", 36, False), ("delivery", 120, True), ("transfer", 1200, True)],
)
def test_a_mis_keyed_delivery_is_held_until_the_item_is_counted(kind, units, held):
    opening = in_order(trade(range(3), A=1), [stock("count", at(2, 21), 10)])
    shop = Grocer(*opening, placed(at(2, 22), 12, 3), mode="history").advance(3, 6)
    assert shop.feed(stock(kind, at(3, 6), units)).order()["hold"] == held
    assert shop.feed(*trade([3, 4], A=1)).order()["hold"] == held
    assert not shop.feed(stock("count", at(4, 21), 8)).order()["hold"]


@pytest.mark.parametrize(("cases", "held"), [(30, False), (400, True)])
def test_a_mis_keyed_override_is_held(cases, held):
    about = {"store_id": "s", "item_id": "A", "delivery_date": day(1), "cases": cases}
    shop = Grocer(stock("count", at(0, 1), 5), sale(at(0, 9), A=1))
    order = shop.feed(event("override", at(0, 9), **about)).order()
    assert (order["cases"], order["hold"]) == (cases, held)


def test_order_events_are_published_in_units():
    [stated] = Grocer(placed(at(0, 9), 24, 1), case_size=6).table("order_events")
    assert (stated["units"], stated["case_size"], str(stated["delivery_date"])) == (24, 6, day(1))


def test_an_order_that_is_reported_after_its_day_has_arrived_at_once():
    shop = Grocer(stock("count", at(0, 1), 5), mode="history").advance(2, 9)
    shop.feed(placed(at(2, 9), 24, 1))
    assert position(shop) == position(shop.advance(3, 9)) == (29, 0)


def test_an_early_truck_counts_once_on_the_day_of_a_held_order():
    # The stock is unknown at the cutoff, so the final is held.
    shop = Grocer(sale(at(0, 9), A=1), other_goods(at(0, 9)), case_size=12).advance(0, 15)
    assert [one["hold"] for one in shop.finals() if one["item_id"] == "A" and one["units"]]
    shop.feed(stock("count", at(0, 15), 5), placed(at(0, 15), 24, 2)).advance(1, 8)
    shop.feed(stock("delivery", at(1, 8), 24))
    assert position(shop) == (29, 0)
