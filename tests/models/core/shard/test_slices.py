"""A tick may be carried out a few stores at a time, with other records in between."""

import random
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.clock import MINUTE
from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.shard import slices
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state.chunks import from_chunks, to_chunks
from tests.support.events import Shop, at, event, in_order, ms, parsed, sale, starter, trade
from tests.support.ordering import stock

STORES = "stuv"
FREEZE, MIDNIGHT = ms(3, 13.75), ms(4)


@pytest.fixture(autouse=True)
def one_store_a_slice(monkeypatch):
    monkeypatch.setattr(slices, "SLICE_WORK", 1)


def restored(shard):
    manifest, chunks = to_chunks(shard.export())
    copy = Shard(starter())
    copy.restore(from_chunks(manifest, chunks.__getitem__))
    return copy


@pytest.fixture(scope="module")
def morning():
    feed = in_order(
        *(trade(range(4), store, [9, 12], A=n + 1, B=2) for n, store in enumerate(STORES)),
        [stock("count", at(3, 12.9), 7, store_id=s, item_id=i) for s in STORES for i in "AB"],
    )
    items = [event("item", at(0), item_id=item, case_size=1) for item in "AB"]
    return Shop(*items, *feed, model=True).advance(3, 13.5).shard


@pytest.fixture
def shard(morning):
    return restored(morning)


def tick(shard, when, **marks):
    shard.apply(Record(tick=Tick(when, **{"wall": when} | marks)), in_slices=True)


def sell(shard, when, store, **items):
    shard.apply(Record(parsed([sale(when, store, **items)])), in_slices=True)


def finish(shard):
    count = 0
    while shard.is_behind:
        shard.apply(Record(), in_slices=True)
        count += 1
    return count


def finals(shard):
    found = shard.drain().get("recommendations")
    return [] if found is None else found.drop("version").sort("order_id").to_dicts()


def stores_of(orders):
    return sorted({order["store_id"] for order in orders})


def test_a_freeze_in_slices_gives_the_finals_of_one_at_once(shard):
    whole = restored(shard)
    whole.apply(Record(tick=Tick(FREEZE, FREEZE)))
    tick(shard, FREEZE)
    shard.apply(Record(), in_slices=True)
    first = finals(shard)
    assert stores_of(first) == ["s"]
    assert finish(shard) == 3
    assert first + finals(shard) == finals(whole)


def test_a_sale_is_answered_while_its_store_waits_and_its_final_comes_later_and_knows_it(shard):
    tick(shard, FREEZE)
    shard.recommend()
    sell(shard, at(3, 13.751), "v", A=5)
    draft = shard.recommend().filter(store_id="v", item_id="A").row(0, named=True)
    assert (draft["on_hand"], draft["final"]) == (2, False)
    finish(shard)
    final = shard.drain()["recommendations"].filter(order_id=draft["order_id"]).row(0, named=True)
    assert final["version"] > draft["version"]
    assert (final["on_hand"], final["hold"]) == (2, False)


def test_further_ticks_take_no_slice_until_two_minutes_have_passed(shard):
    for minutes in (0, 1, -1, 2):
        tick(shard, FREEZE + minutes * MINUTE)
    assert finals(shard) == []
    tick(shard, FREEZE + 3 * MINUTE)
    assert stores_of(rest := finals(shard)) == list(STORES)
    assert not shard.is_behind
    assert not any(order["hold"] for order in rest)


def test_a_tick_of_another_mode_or_a_backlog_first_finishes_the_earlier_one(shard):
    in_backlog = restored(shard)
    for each in (shard, in_backlog):
        tick(each, FREEZE)
    tick(shard, FREEZE + 1, shadow=True)
    in_backlog.apply(Record(tick=Tick(FREEZE + 1, FREEZE + 1)))
    assert stores_of(finals(shard)) == stores_of(finals(in_backlog)) == list(STORES)


def test_a_cutoff_moved_into_the_past_between_slices_still_gets_its_final(shard):
    late = event("item", at(3, 13.5), item_id="B", order_cutoff="18:00")
    shard.apply(Record(parsed([late])))
    tick(shard, FREEZE)
    early = event("item", at(3, 13.751), item_id="B", order_cutoff="09:00")
    shard.apply(Record(parsed([early])), in_slices=True)
    finish(shard)
    assert sorted(order["item_id"] for order in finals(shard)) == ["A"] * 4 + ["B"] * 4


def test_a_sale_after_midnight_counts_once_whether_or_not_its_store_has_turned(shard):
    shard.apply(Record(tick=Tick(MIDNIGHT - MINUTE)))
    tick(shard, MIDNIGHT, wall=None)
    shard.apply(Record(), in_slices=True)
    shard.recommend()
    for store in "sv":
        sell(shard, at(4, 0.001), store, B=3)
    drafts = shard.recommend().filter(item_id="B").sort("store_id")
    assert drafts.select("store_id", "on_hand").rows() == [("s", 4), ("v", 4)]
    finish(shard)
    outputs = shard.drain()
    today = outputs["daily_sales"].filter(pl.col("day") == pl.col("day").max())
    assert today.unique("store_id", keep="last")["units"].to_list() == [3, 3]
    assert outputs["closed_days"].filter(item_id="B")["units"].to_list() == [4] * 4
    shard.redraft()
    assert shard.recommend().filter(item_id="B")["on_hand"].sort().to_list() == [4, 4, 7, 7]


@pytest.mark.parametrize("when", [ms(3, 14), MIDNIGHT])
def test_each_store_sees_the_others_sales_once_all_have_moved(shard, when):
    for store in STORES:
        sell(shard, at(3, 13.5), store, A=4)
    whole, rows = restored(shard), np.arange(2 * len(STORES))
    whole.apply(Record(tick=Tick(when)))
    tick(shard, when, wall=None)
    assert finish(shard) == 4
    found, expected = (observe(each.world, rows) for each in (shard, whole))
    assert found.baseline == pytest.approx(expected.baseline)
    for name, values in vars(expected.pooled).items():
        assert vars(found.pooled)[name] == pytest.approx(values), name


@pytest.mark.parametrize("seed", range(3))
def test_scoring_and_restarts_between_slices_change_no_final(shard, seed):
    rng, records, now = random.Random(seed), [], FREEZE
    for boundary in (FREEZE, MIDNIGHT, FREEZE + 24 * 60 * MINUTE):
        records.append(Record(tick=Tick(now := boundary, now)))
        for _ in range(7):
            now += 10_000
            when = at(0, (now - ms(0)) / 3_600_000)
            sold = Record(parsed([sale(when, rng.choice(STORES), A=1)]))
            records.append(rng.choice([sold, Record(), Record(tick=Tick(now, now))]))
    records += [Record()] * len(STORES)
    disturbed, found = restored(shard), []
    for record in records:
        shard.apply(record, in_slices=True)
        disturbed.apply(record, in_slices=True)
        found += finals(disturbed)
        if rng.random() < 0.3:
            disturbed.recommend()
            disturbed = restored(disturbed)
    assert len(found) == 2 * 2 * len(STORES)
    assert sorted(found, key=lambda order: order["order_id"]) == finals(shard)


def test_a_store_that_has_moved_leaves_out_exactly_its_own_sales(shard):
    """Or else its best hour would look like the other stores' worst, in its final orders too."""
    shard.apply(Record(tick=Tick(ms(3, 14))))
    sell(shard, at(3, 14.5), "s", A=6)
    before = observe(shard.world, rows := shard.world.rows.of_stores([0])).pooled
    tick(shard, ms(3, 15), wall=None)
    shard.apply(Record(), in_slices=True)
    assert before.sold[0, 0] > 0
    for each in (shard, restored(shard)):
        found = observe(each.world, rows).pooled
        for name in ("sold", "baseline", "stores", "promoted", "discount"):
            assert vars(found)[name] == pytest.approx(vars(before)[name]), name


def test_the_other_stores_sales_make_a_draft_stale_in_the_same_hour(shard):
    shard.apply(Record(tick=Tick(ms(3, 14))))
    for store in "stu" * 5:
        sell(shard, at(3, 14.5), store, A=3)
    tick(shard, ms(3, 15), wall=None)
    for _ in STORES:
        shard.recommend()
        shard.apply(Record(), in_slices=True)
    assert not shard.is_behind
    assert "s" in shard.recommend().filter(item_id="A")["store_id"]


def test_a_price_that_starts_touches_each_store_only_in_its_own_slice(shard):
    offer = event("price", at(3, 13.5), item_id="A", price=2, valid_from=at(3, 14))
    shard.apply(Record(parsed([offer])))
    shard.recommend()
    tick(shard, ms(3, 14), wall=None)
    for _ in STORES:
        shard.apply(Record(), in_slices=True)
        assert shard.waiting()[0] == 1
        shard.recommend()


@pytest.mark.parametrize("at_delay", [0, 13 * MINUTE])
def test_a_freeze_that_is_heard_of_late_takes_no_slices(shard, at_delay):
    tick(shard, FREEZE + at_delay, wall=FREEZE + 13 * MINUTE)
    assert stores_of(finals(shard)) == list(STORES)


def test_a_feed_that_goes_back_for_its_next_store_loses_no_sale(shard):
    tick(shard, MIDNIGHT, wall=None)
    tick(shard, ms(-40), wall=None)
    sell(shard, at(-40, 9), "new", A=1)
    finish(shard)
    sell(shard, at(-40, 10), "new", A=1)
    assert "dead_letters" not in shard.drain()


def test_a_midnight_in_slices_reads_all_items_hours_once_and_the_next_does_so_again(shard):
    hours = shard.world.hours
    hours._item_tilts = Mock(wraps=hours._item_tilts)
    for days in (1, 2):
        tick(shard, ms(3 + days), wall=None)
        assert finish(shard) == len(STORES)
        assert (hours._item_tilts.call_count, len(hours.of_item)) == (days, 0)
