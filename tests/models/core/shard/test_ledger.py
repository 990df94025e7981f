import pytest

from shelfcast.models.core.shard import numbering
from tests.support.events import Shop, at, event, ms, sale, trade

BERLIN = event("store", "2020-01-01T00:00:00Z", store_id="s", time_zone="Europe/Berlin")


def test_a_receipt_counts_once_per_store_however_it_is_resent():
    receipt = sale(at(0, 9), A=2, event_id="r1")
    shop = Shop(receipt, receipt, receipt | {"store_id": "other"})
    shop.feed(*trade(range(1, 5), hours=[9], B=1), receipt, receipt | {"occurred_at": at(4, 10)})
    assert {key: units for key, units in shop.daily_sales().items() if key[1] == "A"} == {
        ("s", "A", 0): 2,
        ("other", "A", 0): 2,
    }


def test_weighed_goods_and_returns_add_up_exactly():
    shop = Shop(
        *[sale(at(0, 9), GRAPES=0.1) for _ in range(30)],
        sale(at(0, 9), HAM=1),
        sale(at(0, 10), HAM=-3),
    )
    assert shop.daily_sales() == {("s", "GRAPES", 0): 3.0, ("s", "HAM", 0): -2}
    assert shop.observe("HAM").sold[0, 0] == 0


def test_days_are_the_stores_own_even_when_clocks_change():
    times = [
        "25T21:50:00Z",
        "25T22:10:00Z",
        "26T02:30:00+02:00",
        "26T02:30:00+01:00",
        "26T23:30:00",
        "26T23:00:00Z",
    ]
    shop = Shop(BERLIN, *[sale(f"2025-10-{time}", A=2**n) for n, time in enumerate(times)])
    assert list(shop.daily_sales().values()) == [1, 2 + 4 + 8 + 16, 32]
    assert shop.observe("A").sold[0, 1:3].tolist() == [30, 1]


def test_a_late_sale_amends_its_own_day_until_the_horizon():
    shop = Shop(*trade(range(31), hours=[9], A=1))
    too_late = sale(at(1, 9), A=7)
    shop.feed(sale(at(2, 9), A=4), too_late)
    assert (shop.daily_sales()["s", "A", 2], shop.daily_sales()["s", "A", 1]) == (5, 1)
    assert shop.observe("A").sold[0, 28] == 5
    [letter] = shop.table("dead_letters")
    assert letter["reason"].startswith("occurred_at: More than 28 days")
    assert too_late["event_id"].encode() in letter["payload"]


def test_sales_before_a_bootstraps_end_are_refused():
    shop = Shop(*trade([0], A=1))
    shop.shard.seal(ms(1))
    shop.feed(sale(at(0, 23), A=5), sale(at(1, 0), A=3))
    assert shop.daily_sales() == {("s", "A", 0): 12, ("s", "A", 1): 3}
    assert "bootstrap" in shop.table("dead_letters")[0]["reason"]


def test_a_barcode_sells_as_its_parent_from_when_the_catalog_says_so():
    shop = Shop(
        sale(at(0, 8), SIXPACK=1),
        event("item", at(0, 8), item_id="SIXPACK", sells_as="CAN", factor=6),
        event("item", at(0, 8), item_id="CRATE", sells_as="SIXPACK", factor=4),
        event("item", at(0, 8), item_id="X", sells_as="Y"),
        event("item", at(0, 8), item_id="Y", sells_as="X"),
        sale(at(0, 8), SIXPACK=1, CRATE=1, CAN=1, X=1),
    )
    assert shop.daily_sales() == {("s", "SIXPACK", 0): 1, ("s", "CAN", 0): 31, ("s", "X", 0): 1}


def test_catalog_fields_merge_by_time_and_the_store_wins():
    shop = Shop(
        event("item", at(0, 2), item_id="A", case_size=6),
        event("item", at(0, 1), item_id="A", case_size=4, shelf_life_days=3, min_cases=1),
        event("item", at(0, 0), item_id="A", store_id="s", min_cases=2, order_days=["mon", "thu"]),
    )
    world, rows = shop.shard.world, shop.rows("A")
    fields = world.catalog.fields(world.rows.store[rows], world.rows.item[rows])
    assert [
        fields[name][0] for name in ("case_size", "shelf_life_days", "min_cases", "order_days")
    ] == [6, 3, 2, 9]


def test_past_the_limit_on_store_items_only_the_new_one_is_refused(monkeypatch):
    monkeypatch.setattr(numbering, "MAX_ROWS", 2)
    shop = Shop(sale(at(0, 9), A=1, B=1), sale(at(0, 9), A=1, C=1), sale(at(0, 9), B=1))
    assert shop.daily_sales() == {("s", "A", 0): 1, ("s", "B", 0): 2}
    assert shop.table("dead_letters")[0]["reason"].startswith("item_id: ")


def test_a_silent_day_is_unknown_and_an_unsold_item_is_zero():
    shop = Shop(*trade([0], A=1, B=1), *trade([2], A=1)).advance(3)
    assert shop.observe("B").exposure[0, 1:5].tolist() == pytest.approx([1, 0, 1, 0])
    assert shop.observe("B").sold[0, 1:4].tolist() == [0, 0, 12]


def test_a_day_of_millions_of_units_is_still_exact():
    totals = [sale(at(0, 23), A=999_999.999, day_total=True) for _ in range(5)]
    shop = Shop(*totals[:2]).feed(*totals[2:]).advance(2).feed(sale(at(0, 23), A=0.005))
    assert shop.daily_sales() == {("s", "A", 0): 5_000_000}
