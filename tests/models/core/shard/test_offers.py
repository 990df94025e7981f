import pytest

from tests.support.events import Shop, at, event, sale, trade


def price(when, value, **fields):
    return event("price", when, item_id="A", price=value, **{"store_id": "s"} | fields)


def display(when, capacity, **fields):
    return event("display", when, store_id="s", item_id="A", capacity=capacity, **fields)


def stocked(*events):
    """An item that has sold at 2.00 for three days; it is now day 3."""
    return Shop(price(at(0), 2), *trade(range(3), A=1)).advance(3).feed(*events)


def planned(shop, days=6, store="s"):
    seen = shop.observe("A", store=store)
    return pytest.approx((seen.plan.price_ratio * seen.reference_price)[0, :days].tolist())


def on_shelf(shop):
    return shop.shard.world.prices.in_force(shop.rows("A"))[0][0]


def test_each_layer_shows_when_the_one_above_ends():
    shop = stocked(
        price(at(3), 1.0, promo_type="markdown", valid_from=at(4, 17), valid_to=at(4, 21)),
        price(at(3), 1.5, promo_type="discount", valid_from=at(4), valid_to=at(6)),
        price(at(3), 2.5, valid_from=at(5)),
    )
    assert planned(shop) == [2, 1.5, 1.5, 2.5, 2.5, 2.5]
    assert [
        on_shelf(shop.advance(*time)) for time in [(3, 9), (4, 9), (4, 17), (4, 21), (6, 0)]
    ] == [2, 1.5, 1, 1.5, 2.5]


@pytest.mark.parametrize("order", [1, -1])
def test_the_latest_statement_of_a_price_id_wins_in_any_order(order):
    promotion = {"price_id": "p", "promo_type": "discount", "valid_from": at(4)}
    statements = [
        price(at(3, 1), 1.0, valid_to=at(8), **promotion),
        price(at(3, 2), 1.5, valid_to=at(6), **promotion),
    ]
    shop = stocked(*statements[::order])
    assert planned(shop) == [2, 1.5, 1.5, 2, 2, 2]
    assert planned(shop.feed(price(at(3, 3), 1.5, cancelled=True, **promotion))) == [2] * 6


@pytest.mark.parametrize("stated", [{"value": 2}, {"value": 4 / 3, "regular_price": 2}])
def test_a_multibuy_is_reduced_to_a_unit_price_once(stated):
    shop = stocked(price(at(3), buy_quantity=3, pay_quantity=2, promo_type="multibuy", **stated))
    assert planned(shop, 1) == [4 / 3]


def test_a_chain_wide_price_reaches_every_store_by_its_own_clock_even_a_new_one():
    shop = stocked(
        price(at(3), 1, store_id=None, regular_price=2, valid_from=at(5), valid_to=at(6))
    )
    shop.feed(
        price(at(3), 2, store_id=None),
        event("store", at(3), store_id="t", time_zone="Asia/Tokyo"),
        sale(at(3, 9), "t", A=1),
    )
    assert planned(shop, 4) == [2, 2, 1, 2] == planned(shop, 4, "t")


def test_a_promotion_reported_late_amends_the_days_it_covered():
    shop = stocked(price(at(3), 1, promo_type="member", valid_from=at(1), valid_to=at(3)))
    assert shop.observe("A").past.promo[0, :4].tolist() == [0, 4, 4, 0]
    assert shop.advance(20).observe("A").past.promo[0, 17:21].tolist() == [0, 4, 4, 0]


def test_the_reference_follows_a_lasting_change_and_old_prices_are_dropped():
    shop = stocked(price(at(3), 1.6))
    assert shop.observe("A").plan.price_ratio[0, 0] == pytest.approx(0.8)
    shop.feed(*trade(range(3, 30), hours=[9], A=1))
    assert shop.observe("A").plan.price_ratio[0, 0] == 1
    assert len(shop.shard.world.prices) == 1


@pytest.mark.parametrize("wrong", [0.02, 200])
def test_a_price_off_by_a_hundred_alerts_and_moves_nothing(wrong):
    shop = stocked(price(at(3), wrong))
    assert shop.alerts() == ["implausible_price"]
    assert planned(shop, 1) == [2]


def test_a_giveaway_is_a_price():
    shop = stocked(price(at(3), 0, promo_type="discount"))
    assert (shop.alerts(), planned(shop, 1)) == ([], [0])


def test_displays_add_up_and_zero_removes_one():
    shop = stocked(
        display(at(3), 10),
        display(at(3), 30, display_id="end", valid_from=at(4), valid_to=at(9)),
        display(at(3), 0, valid_from=at(5)),
        display(at(3, 1), 30, display_id="end", valid_from=at(4), valid_to=at(6)),
    )
    assert shop.observe("A").plan.display[0, :5].tolist() == [10, 40, 30, 0, 0]


def test_past_displays_are_kept_while_they_can_be_seen_and_late_ones_amend_them():
    shop = stocked(display(at(3), 10, valid_from=at(4), valid_to=at(6))).advance(7)
    displays, rows = shop.shard.world.displays, shop.rows("A")
    assert displays.past(rows)[0, :5].tolist() == [0, 0, 10, 10, 0]
    shop.feed(display(at(7), 5, display_id="end", valid_from=at(5), valid_to=at(7))).advance(8)
    assert displays.past(rows)[0, :6].tolist() == [0, 0, 5, 15, 10, 0]
    shop.advance(40).advance(70)
    assert not len(displays.history)


def test_markdown_sales_are_not_demand():
    marked = sale(at(3, 10), lines=[{"item_id": "A", "quantity": 9, "markdown": True}])
    shop = stocked(
        price(at(3), 1, promo_type="markdown", valid_from=at(3, 16), valid_to=at(4)), marked
    )
    shop.feed(*trade([3], hours=range(8, 16), A=1), *trade([3], hours=range(16, 20), A=5)).advance(
        4
    )
    seen = shop.observe("A")
    assert shop.daily_sales()["s", "A", 3] == 9 + 8 + 20
    assert shop.feed(sale(at(3, 9), A=0.1)).daily_sales()["s", "A", 3] == 37.1
    assert seen.sold[0, 1] / seen.exposure[0, 1] == pytest.approx(12, rel=0.03)
