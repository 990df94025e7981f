"""The stock beside the book, and what an empty shelf teaches."""

import numpy as np
import pytest

from shelfcast.models.core.ordering.reasons import Reason
from tests.support.events import at, event, in_order, sale, trade
from tests.support.ordering import Grocer, day, item, stock

HOURS = (9, 12, 15, 18)


def selling(days, *events, **terms):
    """A sells 8 a day, and so does B."""
    sales = trade(range(days), hours=HOURS, A=2, B=2)
    return Grocer(*in_order(sales, events), mode="history", **terms)


def only_b(days):
    return trade(days, hours=HOURS, B=2)


def baseline(shop):
    return shop.shard.world.baseline.usual_level(shop.rows("A"))[0]


def test_stock_that_stops_selling_is_written_off_until_it_sells_again():
    shop = selling(8, stock("count", at(7, 1), 68))
    assert shop.order()["stock_estimate"] == 60
    order = shop.feed(*only_b(range(8, 14))).order()
    assert (order["on_hand"], order["hold"]) == (60, False)
    assert order["stock_estimate"] < 1 and order["cases"] > 0 and order["count_value"] > 1
    assert order["reasons"] == [Reason.NOT_SELLING.value]
    assert baseline(shop) == pytest.approx(8, rel=0.05)
    assert shop.feed(sale(at(13, 19), A=1)).order()["stock_estimate"] == 59


def test_a_delivery_replaces_phantom_stock_and_a_second_silence_is_held():
    shop = selling(8, stock("count", at(7, 1), 68), shelf_life_days=30)
    shop.feed(*only_b(range(8, 13)), stock("delivery", at(13, 6), 24), *only_b([13]))
    assert shop.order()["stock_estimate"] == pytest.approx(24, abs=2)
    order = shop.feed(*only_b(range(14, 20))).order()
    assert order["hold"] and Reason.STILL_NOT_SELLING.value in order["reasons"]


@pytest.mark.parametrize(
    ("delivered_on", "thrown", "life", "is_learnt"),
    [(8, 24, 5, True), (8, 2, 5, False), (13, 24, 4, False), (8, 24, 200, False)],
)
def test_goods_thrown_away_unsold_show_a_lack_of_demand(delivered_on, thrown, life, is_learnt):
    shop = selling(8, stock("count", at(7, 1), 30), shelf_life_days=life)
    goods = [stock("delivery", at(delivered_on, 6), 24), stock("waste", at(13, 20), thrown)]
    shop.feed(*in_order(only_b(range(8, 16)), goods)).advance(16, 1)
    assert baseline(shop) < 5 if is_learnt else baseline(shop) == pytest.approx(8, rel=0.05)

    level = baseline(shop)
    again = [stock("count", at(16, 2), 200), stock("delivery", at(16, 6), 24)]
    shop.feed(*in_order(again, trade([16], hours=HOURS, A=2), only_b(range(16, 26))))
    assert baseline(shop.advance(26, 1)) > 0.8 * level


@pytest.mark.parametrize(("delivered", "is_learnt"), [(24, False), (26, False), (48, True)])
def test_a_spoilt_delivery_to_a_shelf_that_sold_out_shows_no_lack_of_demand(delivered, is_learnt):
    first = [stock("count", at(5, 1), 0), stock("delivery", at(5, 6), delivered)]
    shop = selling(8, *first, shelf_life_days=10)
    spoilt = [stock("delivery", at(13, 6), 24), stock("waste", at(13, 7), 24)]
    shop.feed(*in_order(only_b(range(8, 16)), spoilt)).advance(16, 1)
    assert baseline(shop) < 5 if is_learnt else baseline(shop) == pytest.approx(8, rel=0.05)


def test_goods_that_are_delivered_and_thrown_away_daily_show_a_lack_of_demand():
    shop = selling(8, stock("count", at(7, 1), 8), shelf_life_days=1)
    came = [stock("delivery", at(n, 6), 10) for n in range(8, 16)]
    went = [stock("waste", at(n, 20), 10) for n in range(8, 16)]
    shop.feed(*in_order(only_b(range(8, 16)), came, went)).advance(16, 1)
    assert baseline(shop) < 5


def test_a_little_waste_early_in_a_run_does_not_vouch_for_phantom_stock():
    slow = trade(range(28), hours=(9, 15), A=1)
    goods = [stock("count", at(26, 22), 0), stock("delivery", at(27, 6), 16)]
    events = in_order(only_b(range(36)), slow, goods, [stock("waste", at(28, 20), 2)])
    shop = Grocer(*events, mode="history", shelf_life_days=28).advance(36, 1)
    assert shop.order()["cases"] > 0
    assert baseline(shop) == pytest.approx(2, rel=0.1)


def busy_store():
    """Four items sell every two minutes from 8:00 to 13:00. At 10:00 today, 500 of A are left."""
    minutes = [(n, 8 + m / 60) for n in range(9) for m in range(0, 300 if n < 8 else 121, 2)]
    sales = [sale(at(*when), A=1, B=1, C=1, D=1) for when in minutes]
    return Grocer(*in_order(sales, [stock("count", at(7, 1), 711)]), mode="history")


def test_a_feed_that_lags_does_not_empty_a_fast_movers_shelf():
    assert busy_store().advance(8, 10.55).order()["stock_estimate"] == 500


@pytest.mark.parametrize(("minutes", "is_gone"), [(36, False), (170, True)])
def test_a_fast_movers_shelf_is_empty_after_hours_without_a_sale_not_minutes(minutes, is_gone):
    others = [sale(at(8, 10 + m / 60), B=1, C=1, D=1) for m in range(2, minutes + 1, 2)]
    estimate = busy_store().feed(*others).advance(8, 10 + minutes / 60).order()["stock_estimate"]
    assert estimate < 50 if is_gone else estimate > 400


def test_an_uncounted_item_is_not_left_empty_on_the_strength_of_an_old_delivery():
    shop = selling(8, stock("delivery", at(6, 6), 200))
    assert shop.order()["cases"] == 0
    order = shop.feed(*only_b(range(8, 14))).order()
    assert order["cases"] > 0 and order["hold"]


def test_an_item_that_sells_on_one_weekday_keeps_its_stock_in_between():
    mondays = trade((0, 7, 14), hours=HOURS, A=15)
    events = in_order(only_b(range(21)), mondays, [stock("count", at(14, 1), 100)])
    assert Grocer(*events, mode="history").order()["stock_estimate"] == 40


@pytest.mark.parametrize(
    ("said", "days", "stands"),
    [("count", 12, True), ("order", 12, True), ("nothing", 12, False), ("delisted", 12, False),
     ("count", 45, False)],
)  # fmt: skip
def test_zeros_in_day_totals_are_not_demand_while_there_should_be_stock(said, days, stands):
    totals = [sale(at(n, 23.9), A=6 * (n < 14), B=5, day_total=True) for n in range(14 + days)]
    counted = [stock("count", at(13, 23.95), 50)]
    statements = {
        "count": counted,
        "order": [stock("order", at(14, 9), 24, delivery_date=day(30))],
        "nothing": [],
        "delisted": [*counted, item(at(14, 9), status="delisted")],
    }
    shop = Grocer(*in_order(totals, statements[said]), mode="history").advance(14 + days, 1)
    assert baseline(shop) == pytest.approx(6, rel=0.05) if stands else baseline(shop) < 4


def test_a_stockout_that_is_reported_after_midnight_still_hides_its_hours():
    def exposure(reported_on):
        shop = selling(8).feed(*in_order(trade([8], hours=(9, 12), A=2), only_b([8])))
        shop.advance(*reported_on).feed(stock("stockout", at(8, 13), 0, until=at(9, 7)))
        shop.advance(9, 9)
        return shop.shard.world.shelves.shelf.seen[shop.rows("A")[0], 1:3] / 255

    assert exposure((9, 6)) == pytest.approx(exposure((8, 20)), abs=0.04)
    assert exposure((9, 6)) == pytest.approx([0.5, 1], abs=0.1)


@pytest.mark.parametrize(("again", "estimate"), [(1210, 1210), (11, 11)])
@pytest.mark.parametrize("recount", [at(3, 9), at(4, 8)])
def test_a_mis_keyed_count_is_ignored_until_a_second_one(again, estimate, recount):
    shop = selling(3, stock("count", at(2, 21), 12)).advance(3, 8)
    order = shop.feed(stock("count", at(3, 8), 1212)).order()
    assert (order["on_hand"], order["stock_estimate"]) == (1212, 12)
    assert order["hold"] and order["cases"] > 0
    order = shop.feed(sale(recount, B=1), stock("count", recount, again)).order()
    assert order["stock_estimate"] == estimate and Reason.ODD_COUNT.value not in order["reasons"]


@pytest.mark.parametrize(("opening", "least"), [("count", 40), ("delivery", 0)])
def test_a_mis_keyed_sale_that_is_voided_the_next_day_invents_no_stock(opening, least):
    wrong = sale(at(3, 19), A=5000)
    shop = selling(4, stock(opening, at(3, 1), 58), wrong)
    shop.feed(sale(at(4, 8), A=-5000, voids_event_id=wrong["event_id"]))
    assert least < shop.order()["usable_stock"] <= 50 - 9


def test_one_wild_count_does_not_vouch_for_another():
    shop = selling(3, stock("count", at(2, 21), 30)).advance(3, 9)
    shop.feed(*(stock("count", at(3, 6 + n), units) for n, units in enumerate((3200, 32, 320))))
    assert Reason.ODD_COUNT.value in shop.order()["reasons"]


def test_a_count_that_an_open_order_explains_is_believed():
    opening = [stock("count", at(2, 21), 12), stock("delivery", at(2, 22), 1)]
    shop = selling(3, *opening, stock("order", at(2, 22), 300, delivery_date=day(3)))
    assert not shop.advance(3, 8).feed(stock("count", at(3, 8), 313)).order()["hold"]


@pytest.mark.parametrize("sold_before", [False, True])
def test_a_new_items_first_delivery_is_its_stock(sold_before):
    events = [*only_b(range(10)), *[sale(at(3, 10), A=1)] * sold_before]
    shop = Grocer(*in_order(events, [stock("delivery", at(9, 6), 60)]), mode="history")
    shop.feed(sale(at(9, 19), A=1))
    for order in (shop.order(), shop.feed(*only_b([10])).order()):
        # An older item may have had stock too, but has at least its delivery.
        assert order["on_hand"] == (None if sold_before else 59)
        assert (order["cases"], order["hold"]) == (0, False)


def test_an_order_of_nothing_asks_for_no_count():
    shop = Grocer(sale(at(0, 9), A=1), case_size=500, shelf_life_days=2)
    order = shop.order()
    assert (order["on_hand"], order["cases"], order["hold"]) == (None, 0, False)


def test_a_count_is_worth_most_where_the_doubt_could_change_the_order():
    def value(units, counted_on):
        return selling(
            12, stock("count", at(counted_on, 1), units + 8 * (12 - counted_on))
        ).order()["count_value"]

    assert value(15, counted_on=2) > value(15, counted_on=11) >= value(500, counted_on=2) == 0


@pytest.mark.parametrize(
    "stop", [{}, {"status": "blocked"}, {"listed_to": day(-1)}, {"unavailable_until": at(5)}]
)
def test_an_item_that_can_order_nothing_is_not_worth_a_count(stop):
    assert (Grocer(sale(at(0, 9), A=1), **stop).order()["count_value"] == 0) == bool(stop)


@pytest.mark.parametrize(
    ("lasts", "freshest", "units"), [(0, 0, 21), (1, 0, 13), (2, 0, 0), (1, 0.5, 17)]
)
def test_what_expires_by_tomorrow_night_is_published(lasts, freshest, units):
    dated = stock("count", at(0, 6), 30, expires_on=day(lasts))
    order = Grocer(dated, freshest_share=freshest).order()
    assert order["expiring_units"] == units


def test_shoppers_who_take_the_freshest_leave_the_old_stock_to_expire():
    def estimate(share):
        events = [stock("count", at(0, 1), 0), stock("delivery", at(0, 6), 20)]
        events += [stock("delivery", at(1, 6), 20), sale(at(1, 9), A=20)]
        shop = Grocer(*events, mode="history", shelf_life_days=2, freshest_share=share)
        return shop.advance(2, 1).order()["stock_estimate"]

    assert [estimate(share) for share in (0, 0.5, 1)] == pytest.approx([20, 10, 0], abs=0.1)


def messy_store(freshest, shrink, truck, seed=0):
    """Sixty items that keep three days, ordered up to 26 units. Seven in ten nights' waste is
    scanned, and each item is counted every fourth day."""
    rng, names = np.random.default_rng(seed), [f"I{number}" for number in range(60)]
    events = [event("item", at(0), item_id=name, shelf_life_days=3) for name in names]
    events += [stock("count", at(0, 1), 0, item_id=name) for name in names]
    shelves = {name: [] for name in names}  # each unit's last day, oldest first
    for today in range(16):
        sold = {}
        for place, (name, shelf) in enumerate(shelves.items()):
            about, ordered = {"item_id": name, "delivery_date": day(today)}, max(26 - len(shelf), 1)
            came = round(ordered * truck(rng))
            events += [stock("order", at(today, 2), ordered, **about)]
            events += [stock("delivery", at(today, 6), came, **about)]
            shelf += [today + 2] * came
            sold[name] = min(int(rng.poisson(9)), len(shelf))
            for _ in range(sold[name]):
                shelf.pop(-1 if rng.random() < freshest else 0)
            del shelf[: rng.binomial(sold[name], shrink)]
            expired = shelf.count(today)
            del shelf[:expired]
            if expired and rng.random() < 0.7:
                events.append(stock("waste", at(today, 22), expired, item_id=name))
            if (today + place) % 4 == 0:
                events.append(stock("count", at(today, 23), len(shelf), item_id=name))
        events += [sale(at(today, 18), **sold)] + [sale(at(today, 19), B=1)] * 3
    shop = Grocer(*in_order(events), mode="history").advance(16, 1)
    rates = shop.shard.orders.inventory.rates.of(shop.rows(*names))
    return {name: values.mean() for name, values in vars(rates).items()}


def test_a_messy_stores_rates_are_learnt_from_its_events():
    rates = messy_store(0.5, 0.08, lambda rng: rng.random() > 0.1)
    assert rates["freshest"] == pytest.approx(0.5, abs=0.11)
    assert rates["shrink"] == pytest.approx(0.08, abs=0.03)
    assert (rates["fill"], rates["missing"]) == pytest.approx((1, 0.1), abs=0.03)


def test_a_tidy_store_with_a_short_supplier_learns_only_that():
    rates = messy_store(0, 0, lambda rng: 0.8)
    assert (rates["freshest"], rates["shrink"]) == pytest.approx((0, 0), abs=0.005)
    assert (rates["fill"], rates["missing"]) == pytest.approx((0.8, 0), abs=0.03)


def test_a_store_that_scans_no_waste_learns_nothing_of_its_shoppers():
    trucks = [stock("delivery", at(number, 6), 30) for number in range(6)]
    shop = selling(6, stock("count", at(0, 1), 0), *trucks, shelf_life_days=2)
    assert shop.shard.orders.inventory.rates.of(shop.rows("A")).freshest == 0


def test_a_stated_fill_rate_raises_the_order():
    def cases(**terms):
        return Grocer(stock("count", at(0, 1), 0), service_level=0.5, **terms).order()["cases"]

    assert (cases(), cases(fill_rate=0.8)) == (8, 10)
