from dataclasses import asdict

import pytest

from shelfcast.models.core.clock import DAY, HOUR
from shelfcast.models.core.log.pacer import Pacer
from tests.support.events import NOW, Shop, at, event, ms, parsed, sale, trade


def ticks(pacer, events, wall=NOW):
    return [record.tick for record in pacer.pace(parsed(events), wall)[0] if record.tick]


def test_a_tick_comes_before_the_first_event_of_its_hour():
    records, _ = Pacer("history").pace(
        parsed([sale(at(0, h), A=1) for h in (9.1, 9.2, 10.1, 10.2)]), NOW
    )
    assert [(r.tick.at, len(r.events)) for r in records] == [
        (ms(0, 9.1), 2),
        (ms(0, 10.1), 2),
        (ms(0, 10.2), 0),
    ]


@pytest.mark.parametrize("place", [5, 11, 12])
@pytest.mark.parametrize("batch", [1, 100])
def test_a_lone_sale_far_ahead_counts_but_moves_no_clock(place, batch):
    events = trade([0], A=1)
    events.insert(place, sale(at(200, 9), A=50))
    shop = Shop()
    for start in range(0, len(events), batch):
        shop.feed(*events[start : start + batch])
    assert shop.shard.clock == ms(0, 19.5)
    assert shop.daily_sales() == {("s", "A", 0): 12, ("s", "A", 200): 50}


def test_three_sales_confirm_a_long_gap_even_one_at_a_time():
    shop = Shop(*trade([0], A=1))
    for one in trade([100], hours=[9, 10, 11, 12], A=1):
        shop.feed(one)
    assert shop.shard.clock == ms(100, 12.5)
    assert shop.daily_sales()["s", "A", 100] == shop.observe("A").sold[0, 0] == 4


def test_a_feed_that_goes_store_by_store_loses_nothing():
    shop = Shop(*trade(range(40), "first", [9], A=1), *trade(range(40), "second", [9], A=2))
    assert shop.table("dead_letters") == []
    assert sum(shop.daily_sales().values()) == 120


def test_a_catalog_stamped_today_does_not_make_history_late():
    catalog = [event("item", NOW, item_id=item, store_id="s") for item in "ABC"]
    shop = Shop(
        *catalog, *trade([0, 1], A=1), *[event("item", NOW, item_id=item) for item in "ABC"]
    )
    assert (shop.shard.clock, shop.table("dead_letters")) == (ms(1, 19.5), [])


def test_the_future_is_refused_by_the_stores_own_zone():
    pacer = Pacer(zones={"s": "Europe/Berlin"})
    events = [sale(at(0, 10), A=1), sale(at(0, 12), A=2), sale(at(0, 12), "no zone yet", A=3)]
    _, letters = pacer.pace(parsed(events), ms(0, 9))
    assert letters["position"].to_list() == [1]
    assert pacer.clock <= ms(0, 9)


def test_the_wall_clock_ticks_only_once_the_feed_is_live():
    pacer, wall = Pacer(), ms(10, 12)
    assert pacer.idle(wall) is None
    assert all(tick.wall is None for tick in ticks(pacer, trade([0], A=1), wall))
    assert pacer.idle(wall) is None
    assert all(tick.wall is None for tick in ticks(pacer, trade([9], A=1), wall))
    assert pacer.idle(wall).tick.wall == wall
    restarted = Pacer(**asdict(pacer))
    assert restarted.idle(wall + 3 * DAY + HOUR).tick.at == wall + 3 * DAY + HOUR


@pytest.mark.parametrize("wrong", [3, 20])
def test_a_till_with_the_wrong_date_makes_no_store_late(wrong):
    astray = trade([90], hours=[9] * wrong, A=1)
    shop = Shop(*trade([0, 1], A=1), *astray, *trade(range(2, 8), "other", A=1))
    assert (shop.shard.clock, shop.table("dead_letters")) == (ms(7, 19.5), [])


def test_a_sparse_feed_moves_the_clock_to_its_last_sale():
    assert Shop(*trade(range(0, 10, 2), hours=[9], A=5)).shard.clock == ms(8, 9.5)


def test_a_lone_count_far_ahead_moves_no_clock_and_further_still_is_refused():
    def count(day):
        return event("inventory", at(day), store_id="s", item_id="A", kind="count", quantity=7)

    shop = Shop(*trade([0], A=1), count(6)).feed(count(200))
    assert shop.shard.clock == ms(0, 19.5)
    assert ["ahead" in letter["reason"] for letter in shop.table("dead_letters")] == [True]
