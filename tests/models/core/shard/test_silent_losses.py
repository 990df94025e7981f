"""Input that could vanish or count twice without a word is taken rightly, or is a dead letter."""

import pytest

from shelfcast.models.core.log.parsing import parse
from shelfcast.streams.embedded.replay import replay
from tests.support.events import Shop, at, encoded, event, in_order, ms, sale, trade, write_events


def stock(kind, when, item, quantity, **more):
    return event("inventory", when, store_id="s", item_id=item, kind=kind, quantity=quantity) | more


def position(shop, item):
    return shop.shard.orders.inventory.position(shop.rows(item))


def reasons(shop):
    return [letter["reason"].partition(":")[0] for letter in shop.table("dead_letters")]


def refused(*events):
    return parse(encoded(events), "test", range(len(events)))[1]["reason"].to_list()


def fed(events, together):
    shop = Shop()
    for batch in [events] if together else [[one] for one in events]:
        shop.feed(*batch)
    return shop


both_ways = pytest.mark.parametrize("together", [True, False])


@pytest.mark.parametrize(
    "coupon", [{"item_id": None, "quantity": 1}, {"amount": -1}, {"item_id": " "}]
)
def test_a_line_with_no_item_costs_the_receipt_nothing(coupon):
    receipt = sale(at(0, 9), A=3)
    receipt["lines"].append(coupon)
    assert Shop(receipt).daily_sales() == {("s", "A", 0): 3}


@pytest.mark.parametrize(
    ("line", "field"), [({"sku": "A", "quantity": 1}, "item_id"), ({"item_id": "A"}, "quantity")]
)
def test_a_misnamed_field_of_a_line_is_refused(line, field):
    [reason] = refused(sale(at(0, 9)) | {"lines": [line]})
    assert reason.startswith(f"lines.{field}: Field required")


@pytest.mark.parametrize("number", [ms(3) // 1000, ms(3) // 86_400_000, 20250306, 20250306000000])
@pytest.mark.parametrize("field", ["valid_from", "valid_to"])
def test_a_date_in_another_unit_is_refused(field, number):
    [reason] = refused(event("price", at(0), item_id="A", price=1, **{field: number}))
    assert reason.startswith(f"{field}: A number should be epoch milliseconds")


@pytest.mark.parametrize("start", [0, "1900-01-01", "1970-01-01T00:00:01Z", ms(0)])
def test_dates_that_stand_for_always_are_taken(start):
    price = event("price", at(0), item_id="A", price=1, valid_from=start, valid_to="9999-12-31")
    assert refused(price) == []


def test_spaces_around_an_id_are_padding():
    shop = Shop(sale(at(0, 9), " s ", **{"A   ": 1}), sale(at(0, 10), A=2))
    assert shop.daily_sales() == {("s", "A", 0): 3}


def test_an_id_that_was_stored_with_its_padding_keeps_its_history():
    arrays = {k: v.copy() for k, v in Shop(sale(at(0, 9), A_=1)).shard.export().items()}
    arrays["item_ids.json"][arrays["item_ids.json"] == ord("_")] = ord(" ")
    shop = Shop()
    shop.shard.restore(arrays)
    assert shop.feed(sale(at(0, 10), **{"A ": 2})).daily_sales() == {("s", "A ", 0): 3}


@both_ways
@pytest.mark.parametrize("other", [sale(at(0, 11), A=2), sale(at(0, 9), B=2), sale(at(0, 9), A=3)])
def test_another_receipt_under_a_used_id_is_a_dead_letter(other, together):
    first = sale(at(0, 9), A=2)
    shop = fed([first, other | {"event_id": first["event_id"]}, first], together)
    assert (shop.daily_sales(), reasons(shop)) == ({("s", "A", 0): 2}, ["event_id"])


def test_a_repeat_in_another_spelling_is_no_fault():
    first = sale(at(0, 9), A=2, B=1)
    shop = Shop(first, first | {"occurred_at": ms(0, 9), "lines": first["lines"][::-1]})
    assert (len(shop.daily_sales()), reasons(shop)) == (2, [])


def test_a_replay_reports_the_lines_of_a_delivery_note_that_share_its_id(tmp_path):
    lines = [stock("delivery", at(0, 6), item, 6, event_id="note") for item in "AB"]
    runner = replay(write_events(tmp_path / "events.jsonl", lines * 2), tmp_path / "out")
    assert {reason.partition(":")[0] for reason in runner.refused} == {"event_id"}


@both_ways
def test_statements_that_share_an_id_and_a_time_all_hold(together):
    days = [event("calendar", at(0), date=at(n)[:10], closed=True, event_id="c") for n in (2, 3)]
    calendar = fed([sale(at(0, 9), A=1), *days], together).shard.world.calendar
    assert calendar.ahead("closed")[0, :5].tolist() == [False, False, True, True, False]


@both_ways
def test_a_receipt_is_voided_once_but_may_be_voided_in_parts(together):
    receipt = sale(at(0, 9), A=3, B=1)
    parts = [{"A": -3}, {"A": -3}, {"B": -1}]
    voids = [sale(at(0, 10), voids_event_id=receipt["event_id"], **part) for part in parts]
    shop = fed([stock("count", at(0, 7), "A", 20), receipt, *voids], together)
    assert set(shop.daily_sales().values()) == {0}
    assert (position(shop, "A").book, reasons(shop)) == (20, ["voids_event_id"])


PACK = event("item", at(0), item_id="P", sells_as="A", factor=6)


@both_ways
@pytest.mark.parametrize(
    ("counts", "units"),
    [
        ([("P", 7, 3)], 18),
        ([("A", 7, 2), ("P", 7, 3)], 20),
        ([("P", 7.2, 3), ("A", 7, 2)], 20),
        ([("A", 7, 9), ("P", 7.1, 3), ("A", 7.2, 2)], 20),
        ([("P", 7, 3), ("A", 15, 2)], 2),
    ],
)
def test_singles_and_packs_that_are_counted_together_add_up(counts, units, together):
    events = [stock("count", at(0, hour), item, number) for item, hour, number in counts]
    assert position(fed([PACK, *events], together), "A").book == units


@both_ways
def test_orders_of_singles_and_packs_add_up_and_are_cancelled_apart(together):
    due = {"delivery_date": at(2)[:10]}
    orders = [stock("order", at(0, 7), "P", 4, **due), stock("order", at(0, 12), "A", 5, **due)]
    shop = fed([PACK, *orders], together)
    assert position(shop, "A").units.sum() == 29
    assert position(shop.feed(stock("order", at(0, 13), "P", 0, **due)), "A").units.sum() == 5


@pytest.mark.parametrize(("hours_ahead", "receipts"), [(30, 3), (6, 4), (24, 20)])
@pytest.mark.parametrize("days_after", [0, 9])
def test_a_till_that_is_ahead_for_a_while_freezes_no_order_early(hours_ahead, receipts, days_after):
    wrong = [sale(at(3, 10 + hours_ahead), A=1) for _ in range(receipts)]
    morning = [sale(at(3, 10 + minute / 60), A=1) for minute in range(3 * receipts)]
    later = trade(range(4, 4 + days_after), A=1)
    shop = Shop(*trade(range(3), A=1), sale(at(3, 9), A=1), mode="replay")
    clocks = []
    shop.playback.feed(
        parse(encoded(events := wrong + morning + later), "test", range(len(events)))[0],
        on_applied=lambda record: clocks.append((shop.shard.clock, len(record.events))),
    )
    sent, early = 0, []
    for clock, count in clocks:
        early += [clock] * (sent < len(wrong + morning) and clock > ms(3, 12))
        sent += count
    assert early == []


def test_late_sales_do_not_hold_the_clock_back():
    shop = Shop(*trade(range(2), A=1))
    shop.feed(*trade([2], hours=range(8, 14), A=1), *trade([1], hours=range(8, 12), B=1))
    assert shop.shard.clock >= ms(2, 11)


def test_a_bulk_purchase_moves_stock_and_counts_as_two_lines():
    usual = in_order(
        trade(range(14), hours=[9, 12, 15, 18], A=1), [stock("count", at(13, 22), "A", 50)]
    )
    scanned_singly = sale(at(14, 10)) | {"lines": [{"item_id": "A", "quantity": 1}] * 38}
    for bulk in (sale(at(14, 10), A=38), scanned_singly):
        shop = Shop(*usual).advance(14, 9).feed(bulk).advance(14, 11)
        assert (shop.daily_sales()["s", "A", 14], position(shop, "A").book) == (38, 12)
        assert shop.observe("A").sold[0, 0] == pytest.approx(2, abs=0.05)
    shop.feed(sale(at(14, 11), A=30))
    assert shop.observe("A").sold[0, 0] == 68, "a second one is a surge"


def test_a_voided_bulk_purchase_leaves_no_demand():
    shop = Shop(*trade(range(14), hours=[9, 12, 15, 18], A=1)).advance(14, 9)
    shop.feed(sale(at(14, 10), A=38, event_id="b"), sale(at(14, 10.1), A=-38, voids_event_id="b"))
    assert shop.shard.world.ledger.demand_today(shop.rows("A")) == 0


def totals(days, **quantities):
    return [sale(at(day, 23.99), day_total=True, **quantities) for day in days]


@pytest.mark.parametrize("shut", [1, 10, 40])
def test_a_whole_store_of_zeros_was_shut(shut):
    shop = Shop(*totals(range(28), A=10, B=10, C=10), *totals(range(28, 28 + shut), A=0))
    seen = shop.advance(28 + shut).observe("A")
    assert seen.exposure[0, 1 : shut + 1].max() == 0
    assert seen.baseline[0] == pytest.approx(10, rel=0.05)
    assert "silent_store" not in shop.alerts()


def test_a_weekday_of_zeros_is_a_weekly_closure():
    days = [totals([day], A=10 * (day % 7 < 6), B=10 * (day % 7 < 6)) for day in range(42)]
    seen = Shop(*in_order(*days)).advance(42).observe("A")
    assert seen.is_open[0, :7].tolist() == [True] * 6 + [False]


def test_zeros_of_a_single_item_do_not_shut_the_store():
    shop = Shop(*totals(range(28), A=10, B=10), *totals(range(28, 31), A=0, B=10)).advance(31)
    assert shop.observe("B").exposure[0, 1:4].min() == pytest.approx(1)


@pytest.mark.parametrize(
    ("country", "known"), [("de", True), ("DE-BY", True), ("Frankreich", False)]
)
def test_a_country_without_holidays_raises_an_alert(country, known):
    shop = Shop(event("store", at(0), store_id="s", time_zone="UTC", country=country))
    assert shop.alerts() == ["unknown_country"] * (not known)
