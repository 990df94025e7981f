"""Broken feeds and empty shelves teach nothing about demand."""

import copy
from functools import cache

import pytest

from tests.support.events import Shop, at, event, in_order, sale, trade

BASKET = dict.fromkeys("ABCDEFGHIJ", 1)


def tills(days, count=3, hours=range(8, 20), **basket):
    return in_order(*(trade(days, hours=hours, **basket or BASKET) for _ in range(count)))


@cache
def _two_weeks():
    catalog = [event("item", at(0), item_id="A", shelf_life_days=5, lead_time_days=1)]
    shop = Shop(*catalog, *tills(range(14)), model=True).advance(14)
    return {name: array.copy() for name, array in shop.shard.export().items()}, shop.playback.pacer


@pytest.fixture
def shop():
    """Each of ten items has sold 36 a day for two weeks; it is now day 14."""
    shop = Shop(model=True)
    arrays, shop.playback.pacer = copy.deepcopy(_two_weeks())
    shop.shard.restore(arrays)
    return shop


def assert_unmoved(shop, tolerance=0.1):
    assert shop.observe("A").baseline[0] == pytest.approx(36, rel=0.03)
    assert shop.shard.forecast(shop.rows("A")).daily[0, 1] == pytest.approx(36, rel=tolerance)


def test_an_ordinary_day_raises_nothing(shop):
    assert shop.feed(*tills([14])).advance(15).alerts() == []
    assert_unmoved(shop)


def test_an_outage_and_the_burst_after_it_neither_cut_nor_spike(shop):
    shop.feed(*tills([14], hours=range(8, 11))).advance(15, 12)
    assert shop.alerts() == ["silent_store"]
    assert shop.table("store_health")[-1]["status"] == "silent"
    assert shop.draft("A")["hold"]
    assert_unmoved(shop)
    shop.feed(*tills([14], hours=range(11, 20)), *tills([15], hours=range(8, 12)))
    assert shop.observe("A").exposure[0, 1] == pytest.approx(1)
    assert shop.table("store_health")[-1]["status"] == "ok"
    assert_unmoved(shop)


def test_days_lumped_into_one_are_kept_out(shop):
    shop.advance(16).feed(*tills([16], count=9)).advance(17)
    assert "lumped" in shop.alerts()
    assert shop.daily_sales()["s", "A", 16] == 108
    assert shop.observe("A").pooled.store_baseline[0, 1] == 0
    assert_unmoved(shop)


def test_offline_tills_are_not_low_demand(shop):
    shop.feed(*tills([14], count=1)).advance(15)
    assert shop.alerts() == ["low_traffic"]
    assert_unmoved(shop)


def test_low_traffic_that_lasts_is_real(shop):
    shop.feed(*tills(range(14, 19), count=1)).advance(19)
    assert shop.observe("A").sold[0, 1:6].tolist() == [12] * 5


def test_a_day_without_sales_does_not_hide_that_low_traffic_lasts(shop):
    shop.feed(*tills([14, 15, 17, 18], count=1)).advance(19)
    assert shop.observe("A").sold[0, 1:6].tolist() == [12, 12, 0, 12, 12]


def test_a_slow_day_in_a_fall_counts_and_a_far_slower_one_does_not(shop):
    two_thirds, half = tills(range(14, 18), count=2), tills([18], count=2, hours=range(11, 20))
    shop.feed(*two_thirds, *half, *tills([19], count=1, hours=range(8, 20, 2))).advance(20)
    assert shop.observe("A").sold[0, 1:4].tolist() == [0, 18, 24]


def test_a_miskeyed_quantity_and_its_reversal_count_only_in_the_ledger(shop):
    shop.feed(
        *in_order(tills([14, 15]), [sale(at(14, 19), A=1111), sale(at(15, 9), A=-1111)])
    ).advance(16)
    assert shop.alerts() == ["miskeyed_quantity"] * 2
    assert [shop.daily_sales()["s", "A", day] for day in (14, 15)] == [1147, -1075]
    assert_unmoved(shop)


@pytest.mark.parametrize("reported", [True, False])
def test_an_empty_shelf_hides_its_hours_and_its_lost_sales_are_estimated(shop, reported):
    others = {item: 1 for item in BASKET if item != "A"}
    stockout = [
        event("inventory", at(14, 12), store_id="s", item_id="A", kind="stockout", quantity=0)
    ]
    shop.feed(
        *tills([14], hours=range(8, 12)),
        *stockout * reported,
        *tills([14], hours=range(12, 20), **others),
    )
    shop.advance(15)
    [day] = [row for row in shop.table("closed_days") if row["item_id"] == "A"]
    assert day["units"] == 12
    assert day["lost_units"] == pytest.approx(24, rel=0.05 if reported else 0.25)
    assert_unmoved(shop, 0.15)


def test_a_closed_day_is_neither_silence_nor_demand(shop):
    shop.feed(event("calendar", at(14), date=at(15)[:10], closed=True))
    assert shop.shard.forecast(shop.rows("A")).daily[0, 1] == 0
    assert shop.feed(*tills([14])).advance(16).alerts() == []
    assert_unmoved(shop, 0.15)


def test_a_weekday_that_is_always_shut_is_learned():
    shop = Shop(*tills([day for day in range(21) if day % 7 != 6], count=1)).advance(21)
    assert shop.observe("A").is_open[0, :8].tolist() == [True] * 6 + [False, True]


def test_a_new_store_that_falls_silent_is_noticed():
    assert Shop(*tills([0, 1])).advance(3, 1).alerts() == ["silent_store"]


def test_a_bulk_sale_is_not_demand_but_does_leave_the_shelf(shop):
    count = event("inventory", at(14, 7), store_id="s", item_id="A", kind="count", quantity=500)
    assert shop.feed(count, sale(at(14, 8), A=200)).draft("A")["on_hand"] == 300
    assert shop.observe("A").sold[0, 0] == 0


def test_cutoffs_lost_in_a_long_gap_are_reported():
    assert "missed_cutoffs" in Shop(*trade([0, 12], A=1), mode="replay", model=True).alerts()
