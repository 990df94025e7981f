"""Records that are probably wrong must not give a wrong order in silence."""

import pytest

from shelfcast.models.core.ordering.reasons import Reason
from tests.support.events import at, event, in_order, sale, trade
from tests.support.ordering import Grocer, day, stock


def selling(*events, **terms):
    """A has sold 8 a day for three days. It is 08:00 on the fourth."""
    sales = trade(range(3), hours=(9, 12, 15, 18), A=2, B=2)
    return Grocer(*in_order(sales, events), mode="history", **terms).advance(3, 8)


def stocked(has_feed=True, **terms):
    delivered = [stock("delivery", at(2, 6), 12)] * has_feed
    return selling(*delivered, stock("count", at(2, 21), 12), **terms)


def placed(hour, units, due=3):
    return stock("order", at(3, hour), units, delivery_date=day(due))


@pytest.mark.parametrize("due", [3, 4])
@pytest.mark.parametrize("again", [1200, 24])
def test_a_mis_keyed_order_is_not_counted_on_until_it_is_sent_again(due, again):
    shop = stocked()
    usual = shop.order()["cases"]
    order = shop.feed(placed(8, 1200, due)).order()
    assert (order["cases"], order["on_order"], order["hold"]) == (usual, 1200, True)
    assert order["reasons"] == [Reason.ODD_ORDER.value]
    order = shop.feed(placed(8.1, again, due)).order()
    assert (order["cases"], order["on_order"], order["hold"]) == (0, again, False)


def test_a_large_order_like_earlier_deliveries_is_counted_on():
    shop = selling(stock("delivery", at(1, 6), 300), stock("count", at(2, 21), 12))
    order = shop.feed(placed(8, 600)).order()
    assert (order["cases"], order["hold"]) == (0, False)


@pytest.mark.parametrize("due", [2, 3])
def test_a_mis_keyed_order_that_is_taken_to_have_come_asks_for_a_count(due):
    shop = selling(stock("count", at(1, 21), 20)).feed(placed(8, 1200, due))
    for today in (3, 4):
        shop.feed(*trade([today], hours=(9, 12, 15, 18), A=2, B=2))
        assert Reason.ODD_DELIVERY.value in shop.order()["reasons"]
    order = shop.feed(stock("count", at(4, 18.1), 6)).order()
    assert order["cases"] > 0 and not order["hold"]


@pytest.mark.parametrize(
    ("units", "terms", "believed"),
    [(1212, {}, False), (400, {}, True), (400, {"shelf_life_days": 3}, False),
     (90, {"shelf_life_days": 2}, True), (1212, {"case_size": 200}, True)],
)  # fmt: skip
def test_a_first_count_is_believed_within_reason(units, terms, believed):
    order = selling(**terms).feed(stock("count", at(3, 8), units)).order()
    assert (order["on_hand"], order["hold"]) == (units, not believed)
    assert order["stock_estimate"] == (units if believed else 0)


@pytest.mark.parametrize("again", [1200, 12])
def test_a_second_count_settles_a_wild_first_one(again):
    shop = selling().feed(stock("count", at(3, 8), 1212), *trade([3], hours=(9, 18), A=4, B=4))
    order = shop.advance(4, 8).order()
    assert order["cases"] > 0 and Reason.ODD_COUNT.value in order["reasons"]
    order = shop.feed(sale(at(4, 8), B=1), stock("count", at(4, 8), again)).order()
    assert (order["stock_estimate"], order["hold"]) == (again, False)


def test_a_display_explains_a_large_first_count():
    display = event("display", at(2, 22), store_id="s", item_id="A", capacity=800)
    assert not selling(display).feed(stock("count", at(3, 8), 1212)).order()["hold"]


@pytest.mark.parametrize(("units", "held"), [(240, False), (2400, True)])
def test_a_first_delivery_with_no_order_is_believed_within_reason(units, held):
    order = stocked(has_feed=False).feed(stock("delivery", at(3, 8), units)).order()
    assert order["hold"] == held


def test_a_delivery_that_is_dated_as_expired_keeps_its_shelf_life():
    dated = stock("delivery", at(3, 8), 24, expires_on=day(-362))
    assert stocked(shelf_life_days=9).feed(dated).order()["stock_estimate"] == 36


@pytest.mark.parametrize("found", [12, 36])
def test_goods_that_are_counted_before_they_are_booked_count_once(found):
    shop = stocked().feed(placed(8, 24), stock("count", at(3, 8.1), found))
    before = shop.order()
    after = shop.feed(stock("delivery", at(3, 8.15), 24)).order()
    assert after["on_hand"] == found + 24 and after["stock_estimate"] == 36
    assert before["usable_stock"] == after["usable_stock"]
    shop.feed(*trade([3], hours=(9, 18), A=4, B=4))
    assert shop.advance(4, 1).order()["stock_estimate"] == pytest.approx(28, abs=0.5)


@pytest.mark.parametrize("day_total", [False, True])
def test_late_sales_bring_back_only_what_expired_after_them(day_total):
    def estimate(delay):
        lasting = [(-2, 30, 0), (-1, 10, 1), (0, 100, 20)]
        lots = [
            stock("delivery", at(n, 6), units, expires_on=day(end)) for n, units, end in lasting
        ]
        shop = Grocer(stock("count", at(-3, 1), 0), sale(at(-3, 19), B=1), *lots, mode="history")
        for today in range(3):
            shop.advance(today + delay, 7).feed(sale(at(today, 23.9), A=8, day_total=day_total))
        return shop.advance(3, 7).order()["stock_estimate"]

    assert [estimate(delay) for delay in (0, 1)] == pytest.approx([92, 92], abs=0.5)
