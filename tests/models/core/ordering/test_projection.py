import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.log.parsing import parse
from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.ordering.expected import ExpectedStock, LaterDemand
from shelfcast.models.core.ordering.scenarios import Supply
from shelfcast.models.core.shard import projector
from shelfcast.models.offline.simulation.lots import Lots
from tests.support.events import at, encoded, event, ms, sale
from tests.support.ordering import PER_DAY, Grocer, day, fixed_shard, item, quantiles_of, stock


def shop_with(*events, **terms):
    """On Monday at 08:00, with enough for the day."""
    return Grocer(sale(at(0, 7), A=1), stock("count", at(0, 8), 12), *events, **terms)


def projected(shop, name="A"):
    """Cases by day of delivery."""
    shop.shard.project()
    (row,) = shop.shard.drain()["projections"].filter(item_id=name).to_dicts()
    return dict(zip(row["days_ahead"], row["cases"], strict=True))


def test_it_starts_with_the_draft_and_then_orders_what_sells():
    shop = shop_with(order_days=["mon", "thu"], service_level=0.9)
    found = projected(shop)
    assert list(found) == [1, 4, 8, 11]
    assert found[1] == pytest.approx(shop.order()["cases"], abs=2)
    assert found[4] + found[8] == pytest.approx(7 * PER_DAY, rel=0.07)


def test_a_short_life_orders_more_than_sells():
    lasting, fresh = (
        sum(list(projected(shop_with(shelf_life_days=life, service_level=0.95)).values())[2:])
        for life in (30, 1)
    )
    assert lasting == pytest.approx(12 * PER_DAY, rel=0.05) and fresh > 1.3 * lasting


@pytest.mark.parametrize(
    ("life", "freshest", "level"),
    [(1, 0.4, 11), (2, 0, 15), (2, 0.4, 14), (3, 0.4, 17), (5, 0.4, 24)],
)
def test_expected_stock_wastes_what_shelves_with_random_demand_do(life, freshest, level):
    """Both are filled up to `level` each morning. The second week is compared."""
    rng, shelves = np.random.default_rng(0), Lots.empty(np.full(4_000, life))
    daily, one, none = np.full((1, HORIZON_DAYS), float(PER_DAY)), np.ones(1), np.zeros(1, int)
    demand = LaterDemand(Forecast(quantiles_of(daily), daily, one, *[daily] * 5), 30)
    supply = Supply(0 * one, 0 * one, *np.zeros((2, 30, 1)), freshest)
    expected, orders = ExpectedStock(supply, demand, np.full(1, life), 0 * one), []
    for today in range(14):
        real = level - shelves.total
        shelves.receive(real)
        shelves.sell(rng.normal(PER_DAY, demand.deviations[0, 0], len(real)).clip(0), freshest)
        shelves.end_day()
        ordered = level - expected.before(today, none, none, 2)[1]["on_hand"]
        expected.pass_day(today, ordered, none, one > 0)
        orders.append((ordered[0], real.mean()))
    ours, real = np.sum(orders[7:], axis=0)
    assert ours == pytest.approx(real, rel=0.04)


def test_it_replaces_what_vanishes_unrecorded():
    tidy, leaky = (shop_with(service_level=0.9) for _ in range(2))
    leaky.shard.orders.inventory.rates.learnt.shrink[:] = 0.2
    totals = [sum(list(projected(shop).values())[2:]) for shop in (tidy, leaky)]
    assert totals[1] == pytest.approx(1.2 * totals[0], rel=0.03)


def test_it_counts_on_finals_and_follows_overrides_and_the_range():
    about = {"store_id": "s", "item_id": "A", "delivery_date": day(3)}
    changes = [event("override", at(0, 9), cases=40, **about), item(at(0, 9), listed_to=day(10))]
    found = projected(shop_with(*changes, service_level=0.8).advance(0, 14))
    assert min(found) == 2 and found[2] == pytest.approx(PER_DAY, abs=2)
    assert [found[n] for n in (3, 4, 11, 14)] == [40, 0, 0, 0] and found[10] > 0


def test_a_held_order_is_in_the_totals_and_so_is_not_ordered_again():
    uncounted = Grocer(sale(at(0, 7), A=1), case_size=60, service_level=0.8).advance(0, 14)
    (final,) = uncounted.finals()
    assert final["hold"] and final["cases"] == 1
    found = projected(uncounted)
    uncounted.feed(stock("order", at(0, 14), 60, delivery_date=day(1)))
    assert found[2] == 0 and found == projected(uncounted)


def test_it_keeps_to_a_suppliers_minimum():
    supplier = event("supplier", at(0, 8), supplier_id="v", min_cases=30)
    found = list(projected(shop_with(supplier, supplier_id="v", unit_cost=1)).values())
    assert set(found) == {0, 30} and sum(found) == pytest.approx(14 * PER_DAY, abs=40)


@pytest.mark.parametrize(
    ("limit", "placed", "more"), [({"max_cases": 40}, 30, 10), ({"min_cases": 90}, 30, 60)]
)
def test_what_a_buyer_has_placed_counts_towards_the_limits(limit, placed, more):
    supplier = event("supplier", at(0, 8), supplier_id="v", **limit)
    order = stock("order", at(0, 9), placed, delivery_date=day(8))
    shop = shop_with(supplier, order, supplier_id="v", unit_cost=1, order_days=["mon"])
    assert projected(shop)[8] == more


def test_a_full_truck_is_shared_among_the_items_as_in_the_drafts():
    now, weekly = at(0, 8), {"supplier_id": "v", "order_days": ["mon"], "unit_cost": 1}
    events = [event("supplier", now, supplier_id="v", max_cases=100), sale(now, B=1, C=1)]
    for name, price in {"A": 1.5, "B": 1.6, "C": 2}.items():
        events.append(event("item", now, item_id=name, **weekly))
        events.append(event("price", now, item_id=name, price=price))
        events.append(stock("count", at(0, 9), 12, item_id=name))
    shop = shop_with(*events)
    drafts = [shop.draft(name)["cases"] for name in "ABC"]
    assert sum(drafts) == 100
    assert [projected(shop, name)[1] for name in "ABC"] == pytest.approx(drafts, abs=3)


def test_an_item_that_is_not_ordered_in_these_days_has_none():
    assert projected(shop_with(lead_time_days=60)) == {}
    assert projected(shop_with(item(at(0, 8), sells_as="B"))) == {}


def test_a_live_feed_gets_one_a_day_and_a_replay_or_a_backlog_none():
    shop = shop_with().advance(2)
    counts = [len(shop.table("projections"))]
    for now, wall in ((ms(3), ms(9)), (ms(9),) * 2, (ms(9, 5),) * 2, (ms(10),) * 2):
        shop.shard.apply(Record(tick=Tick(now, wall)))
        shop.shard.project_slice()
        counts.append(len(shop.feed().table("projections")))
    assert counts == [0, 0, 1, 1, 2]


def made_at(shard, hour):
    shard.apply(Record(tick=Tick(ms(0, hour), ms(0, hour))))
    shard.project_slice()
    return len(shard.drain().get("projections", []))


def test_a_large_store_is_projected_in_slices_that_keep_each_suppliers_order_whole(monkeypatch):
    monkeypatch.setattr(projector, "_ROWS_AT_ONCE", 4)
    names, now = [f"I{number:02}" for number in range(14)], at(0, 8)
    suppliers = [event("supplier", now, supplier_id=name, min_cases=90) for name in "uvw"]
    items = [event("item", now, item_id=n, supplier_id="uvwx"[i % 4]) for i, n in enumerate(names)]
    shard = shop_with(*suppliers, *items, sale(now, **dict.fromkeys(names, 1))).shard
    shard.apply(Record(tick=Tick(ms(0, 9), ms(0, 9))))
    slices = []
    while shard.project_slice():
        slices.append(shard.drain()["projections"])
    assert [len(each) for each in slices] == [4, 4, 4, 3]
    shard.project()
    assert pl.concat(slices).sort("item_id").equals(shard.drain()["projections"].sort("item_id"))


def test_a_service_that_starts_or_gets_its_range_does_not_wait_for_midnight():
    shop = shop_with()
    assert [made_at(shop.shard, hour) for hour in (9, 10)] == [1, 0]
    restarted = fixed_shard()
    restarted.restore({name: values.copy() for name, values in shop.shard.export().items()})
    assert [made_at(restarted, hour) for hour in (11, 12)] == [1, 0]
    shop.playback.apply(Record(parse(encoded([sale(at(0, 10), B=1)]), "test", range(1))[0]))
    assert [made_at(shop.shard, hour) for hour in (11, 12)] == [2, 0]
