import pytest

from tests.support.events import at, event, sale, trade
from tests.support.ordering import Grocer, day, day_number, item, stock


def shop_with(*events, units=0, **terms):
    """On Monday at 08:00."""
    return Grocer(sale(at(0, 7), A=1), stock("count", at(0, 8), units), *events, **terms)


def ordered_days(shop, name="A"):
    finals = [final for final in shop.finals() if final["item_id"] == name and final["cases"]]
    return [day_number(final["delivery_date"]) for final in finals]


def status(name, start=None, stated=8, **scope):
    return item(at(0, stated), status=name, valid_from=start and at(start), **scope)


@pytest.mark.parametrize(
    ("events", "days"),
    [
        ([status("delisted", 30)], [1, 2, 3, 4, 5, 6]),
        ([status("delisted", 3)], [1, 2]),
        ([status("active", 5), status("blocked", 3, stated=9)], [1, 2, 5, 6]),
        ([status("blocked"), status("active", 4)], [4, 5, 6]),
        ([status("blocked", -9)], []),
        ([status("delisted", 3), status("active", 3, stated=9)], [1, 2, 3, 4, 5, 6]),
        # A nightly export repeats the present status. That withdraws nothing.
        ([status("delisted", 3), status("active", stated=9)], [1, 2]),
        ([status("delisted", 3), status("active", store_id="s")], [1, 2, 3, 4, 5, 6]),
        ([status("active"), status("blocked", 2, store_id="s")], [1]),
        ([item(at(0, 8), listed_from=day(3), listed_to=day(4))], [3, 4]),
        ([item(at(0, 8), listed_to=day(2)), item(at(0, 9), listed_from=day(5))], [1, 2, 5, 6]),
        ([item(at(0, 8), unavailable_until=at(4))], [4, 5, 6]),
        ([item(at(0, 8), unavailable_until=at(4, 23.9))], [5, 6]),
    ],
)
def test_a_delivery_is_ordered_only_for_days_in_the_range(events, days):
    shop = shop_with(*events, shelf_life_days=1, zone="America/Chicago")
    assert ordered_days(shop.advance(6)) == days


@pytest.mark.parametrize(
    "end", [{"listed_to": day(3)}, {"status": "delisted", "valid_from": at(4)}]
)
def test_the_last_order_covers_only_the_days_that_are_left(end):
    terms = {"order_days": ["mon"], "shelf_life_days": 30, "unit_cost": 1}
    whole, last = shop_with(**terms).order(), shop_with(item(at(0, 8), **end), **terms).order()
    assert (whole["cover_demand"], last["cover_demand"]) == (7 * 8, 3 * 8)
    assert last["units"] <= 3 * 8 and "leaves the range" in last["reasons"][0]


def test_an_item_listed_for_the_chain_gets_a_first_fill_in_every_store_with_no_hold():
    terms = {"case_size": 500, "shelf_life_days": 5, "unit_cost": 1}
    shop = shop_with(event("item", at(0, 8), item_id="N", listed_from=day(2), **terms))
    shop.advance(0, 9).feed(sale(at(0, 10), "later", A=1)).advance(1, 14)
    finals = [final for final in shop.finals() if final["item_id"] == "N"]
    assert [(f["store_id"], f["cases"], f["on_hand"], f["hold"]) for f in finals] == [
        (store, cases, 0, False) for cases in (0, 1) for store in ("s", "later")
    ]
    assert "newly listed" in finals[-1]["reasons"][-1]


@pytest.mark.parametrize(("must", "units", "cases"), [(False, 0, 0), (True, 0, 1), (True, 90, 0)])
def test_must_stock_orders_an_item_that_does_not_pay_when_it_would_run_out(must, units, cases):
    terms = {"case_size": 500, "shelf_life_days": 9, "unit_cost": 1, "must_stock": must}
    order = shop_with(units=units, **terms).order()
    assert (order["cases"], order["adjustment"]) == (cases, 500 * cases)


@pytest.mark.parametrize("daily", [1, 6])
def test_an_unavailable_items_empty_shelf_teaches_nothing(daily):
    def level(**terms):
        shop = Grocer(*trade(range(14), "s", [12], A=daily, B=30), mode="history")
        shop.feed(item(at(13, 20), **terms), *trade(range(14, 24), "s", [12], B=30)).advance(24)
        return shop.shard.world.baseline.usual_level(shop.rows("A"))[0]

    assert level(unavailable_until=at(22)) == pytest.approx(daily, rel=0.1)
    assert level() < 0.9 * daily
