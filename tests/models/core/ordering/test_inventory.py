import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfcast.models.core.ordering.orderbook import OrderBook
from tests.support.events import at, event, in_order, sale, trade
from tests.support.ordering import Grocer, day, stock

_HOURS = st.integers(0, 60).map(lambda hour: at(0, hour))
_UNITS = st.integers(0, 40)
_EVENTS = st.one_of(
    st.builds(stock, st.sampled_from(["count", "delivery", "waste"]), _HOURS, _UNITS),
    st.builds(stock, st.just("order"), _HOURS, _UNITS, delivery_date=st.just(day(3))),
    st.builds(sale, _HOURS, A=st.integers(1, 9)),
)


def book_of(events):
    counts = [(e["occurred_at"], e["quantity"]) for e in events if e.get("kind") == "count"]
    since, counted = max(counts)
    for one in (e for e in events if e["occurred_at"] > since):
        if one["type"] == "sale":
            counted -= one["lines"][0]["quantity"]
        else:
            counted += {"delivery": 1, "waste": -1}.get(one["kind"], 0) * one["quantity"]
    return counted


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(_EVENTS, min_size=3, max_size=12), st.data())
def test_arrival_order_and_batching_do_not_matter(events, data):
    events = [*events, stock("count", at(0, 5), 50)]
    shuffled, cut = data.draw(st.permutations(events)), data.draw(st.integers(0, len(events)))
    orders = []
    for batches in ([in_order(events)], [shuffled[:cut], shuffled[cut:]]):
        shop = Grocer(sale(at(2, 13), B=1), mode="history", shelf_life_days=4)
        for batch in batches:
            shop.feed(*batch)
        assert shop.shard.orders.inventory.position(shop.rows("A")).book == book_of(events)
        orders.append(shop.order() | {"version": 0})
    assert orders[0] == orders[1]


def test_a_count_that_comes_a_week_late_is_brought_up_to_date():
    shop = Grocer(*trade(range(8), A=1), mode="history")
    assert shop.order()["on_hand"] is None
    assert shop.feed(stock("count", at(1, 0.5), 100)).order()["on_hand"] == 100 - 7 * 12


def test_a_void_restocks_and_a_return_does_not():
    sold = sale(at(0, 9), A=4)
    shop = Grocer(stock("count", at(0, 8), 20), sold, sale(at(0, 10), A=-1))
    assert shop.order()["on_hand"] == 16
    shop.feed(sale(at(0, 11), A=-4, voids_event_id=sold["event_id"]))
    assert shop.order()["on_hand"] == 20


def test_a_short_truck_leaves_no_phantom_stock():
    shop = Grocer(stock("count", at(0, 1), 5), stock("order", at(0, 2), 48, delivery_date=day(0)))
    assert shop.order()["on_order"] == 48
    order = shop.feed(stock("delivery", at(0, 7), 12)).order()
    assert (order["on_hand"], order["on_order"]) == (17, 0)


def test_an_order_is_absolute_and_zero_cancels_it():
    shop = Grocer(stock("count", at(0, 1), 5))
    for hour, quantity in ((2, 30), (3, 12), (4, 0)):
        shop.feed(stock("order", at(0, hour), quantity, delivery_date=day(1)))
        assert shop.order()["on_order"] == quantity


def test_an_overdue_order_lapses_and_alerts():
    shop = Grocer(
        stock("count", at(0, 1), 5),
        stock("delivery", at(0, 6), 10),
        stock("order", at(0, 9), 24, delivery_date=day(1)),
        mode="history",
    )
    assert shop.advance(1, 23).order()["on_order"] == 24
    order = shop.advance(2, 1).order()
    assert (order["on_hand"], order["on_order"], shop.alerts()) == (15, 0, ["overdue_order"])


@pytest.mark.parametrize(("recount", "expected"), [(None, 29), (5, 27), (9, 3)])
def test_with_no_delivery_feed_an_order_is_taken_to_arrive(recount, expected):
    placed = stock("order", at(0, 9), 24, delivery_date=day(1))
    shop = Grocer(stock("count", at(0, 1), 5), placed, mode="history").advance(1, 10)
    if recount:
        shop.feed(stock("count", at(1, recount), 3))
    for order in (shop.order(), shop.advance(2, 10).order()):
        assert (order["on_hand"], order["on_order"]) == (expected, 0)
    assert shop.alerts() == []


@pytest.mark.parametrize(
    ("kind", "when", "quantity"),
    [("delivery", at(1, 7), 20), ("delivery", at(4, 7), 20), ("order", at(0, 18), 0),
     ("order", at(0, 18), 30)],
)  # fmt: skip
def test_a_late_report_corrects_an_order_that_was_taken_to_arrive(kind, when, quantity):
    placed = stock("order", at(0, 9), 24, delivery_date=day(1))
    shop = Grocer(stock("count", at(0, 1), 5), placed, mode="history").advance(4, 10)
    assert shop.order()["on_hand"] == 29
    shop.feed(stock(kind, when, quantity, delivery_date=day(1)))
    assert shop.order()["on_hand"] == shop.advance(10).order()["on_hand"] == 5 + quantity
    assert (len(shop.shard.orders.inventory.orders), shop.alerts()) == (0, [])


@pytest.mark.parametrize("kind", ["delivery", "count"])
def test_stock_that_expires_in_9999_lasts(kind):
    events = (stock("count", at(0, 1), 0), stock(kind, at(0, 6), 60, expires_on="9999-12-31"))
    shop = Grocer(*events, mode="history", shelf_life_days=1)
    assert shop.advance(3, 8).order()["usable_stock"] == 51


def test_a_stockout_lasts_until_stock_or_a_sale_is_seen():
    def emptied():
        return Grocer(stock("count", at(0, 1), 50), stock("stockout", at(0, 9), 0))

    assert emptied().order()["on_hand"] == 0
    assert emptied().shard.orders.empty_shelves().all()
    restocked, found = emptied().feed(stock("delivery", at(0, 10), 6)), emptied()
    found.feed(sale(at(0, 10), A=1))
    assert (restocked.order()["on_hand"], found.order()["on_hand"]) == (6, None)
    assert not (restocked.shard.orders.empty_shelves() | found.shard.orders.empty_shelves()).any()


def test_a_book_far_below_zero_is_held_and_is_no_empty_shelf():
    shop = Grocer(stock("count", at(0, 1), 2), sale(at(0, 9), A=9))
    order = shop.order()
    assert (order["on_hand"], order["hold"]) == (0, True)
    assert "More has sold" in order["reasons"][0]
    assert not shop.shard.orders.empty_shelves().any()


@pytest.mark.parametrize("kind", ["delivery", "count"])
def test_expires_on_overrules_the_shelf_life(kind):
    def usable(**dated):
        events = (stock("count", at(0, 1), 0), stock(kind, at(0, 6), 60, **dated))
        return Grocer(*events, shelf_life_days=300).order()["usable_stock"]

    assert (usable(), usable(expires_on=day(0))) == (51, 0)


@pytest.mark.parametrize("reported", [False, True])
def test_expired_stock_is_written_off_once(reported):
    events = [stock("count", at(0, 1), 0), stock("delivery", at(0, 6), 30), sale(at(1, 9), A=10)]
    shop = Grocer(*events, mode="history", shelf_life_days=2)
    shop.feed(stock("delivery", at(2, 6), 20), sale(at(2, 7), A=5))
    if reported:
        shop.feed(stock("waste", at(2, 7), 20))
    order = shop.order()
    assert (order["on_hand"], order["usable_stock"]) == (15 if reported else 35, 15 - 9)


def test_waste_is_reported_with_its_day():
    shop = Grocer(sale(at(0, 9), A=1), stock("waste", at(0, 20), 3), sale(at(1, 9), A=1))
    assert [one["waste_units"] for one in shop.advance(2).table("closed_days")] == [3, 0]


def test_while_the_feed_is_stale_stock_runs_down_by_the_forecast():
    usual = in_order(trade(range(14), A=1, B=1, C=1, D=1), [stock("count", at(13, 23), 40)])
    shop = Grocer(*usual, mode="history").advance(16, 0.5)
    order = shop.draft("A")
    assert order["on_hand"] == pytest.approx(40 - 2 * 8, abs=0.3)
    assert order["hold"] and "stale" in order["reasons"][0]
    order = shop.feed(*trade((14, 15), A=1, B=1, C=1, D=1)).order()
    assert (order["on_hand"], order["hold"]) == (40 - 24, False)


def test_a_store_that_sends_day_totals_is_not_credited_with_the_mornings_stock():
    totals = [sale(at(number, 23.9), A=8, day_total=True) for number in range(7)]
    shop = Grocer(*totals, stock("count", at(6, 23.95), 40), mode="history")
    early, late = (shop.advance(7, hour).order() for hour in (1, 13))
    assert early["on_hand"] == late["on_hand"] == 40
    assert early["usable_stock"] - late["usable_stock"] == pytest.approx(3, abs=1)


def test_a_markdown_does_not_change_the_order():
    def order(*events):
        regular = event("price", at(0, 1), item_id="A", price=3)
        counted = stock("count", at(0, 1), 12)
        return Grocer(regular, counted, *events, unit_cost=1, shelf_life_days=2).order()

    markdown = event("price", at(0, 1), item_id="A", price=0.5, promo_type="markdown")
    assert order(markdown)["cases"] == order()["cases"] > 0


def test_the_order_book_finds_the_entries_of_rows_in_any_order():
    rng, book = np.random.default_rng(0), OrderBook("book")
    rows, days = rng.integers(0, 40, 300), rng.integers(0, 9, 300)
    book.state_override(rows, days, days, days)
    for asked in (np.arange(45), rng.integers(0, 45, 60), np.arange(0)):
        entries, owners = book.of_rows(asked)
        assert (book.row_of(entries) == asked[owners]).all()
        counts = [len(set(days[rows == row])) for row in asked]
        assert np.bincount(owners, minlength=len(asked)).tolist() == counts
