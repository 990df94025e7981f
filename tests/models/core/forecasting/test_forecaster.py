"""Properties that the network's structure promises, whatever it has learnt."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from tests.support.events import Shop, at, event, in_order, sale, starter, trade


@cache
def afternoon():
    """A small chain in the middle of a day, after river has learnt for three weeks."""
    history = simulate_chain(ChainSpec(stores=3, items=25, days=28, seed=501)).history()
    shard = Shard(starter())
    ((_, rows),) = replay_to_stops(shard, history, [(day_number(history.last_day) - 5, 14)])
    return shard, rows, observe(shard.world, rows)


def served(**plan):
    shard, rows, seen = afternoon()
    seen = replace(seen, plan=replace(seen.plan, **plan))
    scoring = shard.scoring
    return scoring.light_step(rows, scoring.heavy_step(rows, seen).base(), scoring.today(rows))


def assert_sound(forecast):
    assert all(np.isfinite(values).all() for values in vars(forecast).values())
    assert forecast.quantiles.min() >= 0
    assert np.diff(forecast.quantiles, axis=1).min() >= 0
    assert np.diff(forecast.quantiles, axis=2).min() >= 0


def assert_not_below(higher, lower):
    for name in ("quantiles", "daily"):
        assert (getattr(higher, name) >= getattr(lower, name) * (1 - 1e-4) - 1e-5).all()


@settings(max_examples=40)
@given(st.integers(0, 2**32 - 1), st.floats(0, 2))
def test_a_higher_price_or_a_smaller_display_never_raises_any_forecast(seed, spread):
    rng, plan = np.random.default_rng(seed), afternoon()[2].plan
    size = plan.price_ratio.shape
    price = plan.price_ratio * rng.lognormal(0, spread, size) * (rng.random(size) > 0.02)
    display = plan.display * rng.lognormal(0, spread, size)
    rise = rng.exponential(spread / 4, size) * (rng.random(size) < 0.3)
    base = served(price_ratio=price, display=display)
    assert_sound(base)
    assert_not_below(base, served(price_ratio=price + rise, display=display))
    assert_not_below(base, served(price_ratio=price, display=display / (1 + rise)))


def test_ending_promotions_never_raises_a_forecast():
    plan = afternoon()[2].plan
    plain = served(price_ratio=np.maximum(plan.price_ratio, 1), promo=plan.promo * 0)
    assert plan.promo.any()
    assert_not_below(served(), plain)


def test_the_multipliers_explain_the_whole_forecast():
    forecast = served()
    causes = (forecast.calendar, forecast.promotion, forecast.display, forecast.own, forecast.chain)
    product = forecast.baseline[:, None] * np.prod(causes, axis=0)
    np.testing.assert_allclose(product[:, 1:], forecast.daily[:, 1:], rtol=1e-3)


def test_a_forecast_does_not_depend_on_its_batch():
    shard, rows, _ = afternoon()
    together = shard.forecast(rows).quantiles[7]
    np.testing.assert_allclose(shard.forecast(rows[7:8]).quantiles[0], together, rtol=1e-4)


def price(when, value, **fields):
    return event("price", when, store_id="s", item_id="A", price=value, **fields)


def three_days(shop, item="A"):
    return shop.shard.forecast(shop.rows(item)).daily[0, :3].sum()


def steady_shop(*events):
    return Shop(*in_order([price(at(0), 4)], trade(range(21), A=2, B=2), events), model=True)


@pytest.mark.parametrize(
    "offer",
    [
        price(at(20, 22), 3, promo_type="discount", valid_from=at(21)),
        price(at(20, 22), 3, valid_from=at(21)),
        price(at(20, 22), 4, buy_quantity=3, pay_quantity=2, valid_from=at(21)),
        event("display", at(20, 22), store_id="s", item_id="A", capacity=80, valid_from=at(21)),
    ],
    ids=["promotion", "plain cut", "multi-buy", "display"],
)
def test_an_offer_raises_the_forecast_before_any_sale(offer):
    shop = steady_shop(offer).advance(21, 6)
    assert three_days(shop) > 1.15 * three_days(shop, "B")


def test_a_price_raised_at_noon_does_not_make_the_morning_look_stronger():
    shop = steady_shop(*trade([21], hours=range(8, 14), A=2, B=2)).advance(21, 14)
    before = shop.shard.forecast(shop.rows("A"))
    shop.feed(price(at(21, 14), 6, valid_to=at(22)))
    after = shop.shard.forecast(shop.rows("A"))
    assert_not_below(before, after)
    assert after.daily[0, 0] < 0.9 * before.daily[0, 0]


def test_a_busy_morning_raises_the_afternoon():
    shop = steady_shop(*trade([21], hours=range(8, 14), A=6, B=2)).advance(21, 14)
    busy, usual = shop.shard.forecast(shop.rows("A", "B")).daily[:, 0]
    assert busy > 1.25 * usual


def test_a_closed_day_has_no_demand():
    closed = event("calendar", at(20), store_id="s", date=at(22)[:10], closed=True)
    shop = steady_shop(closed).advance(21, 6)
    forecast = shop.shard.forecast(shop.rows("A"))
    assert forecast.daily[0, 1] == 0 < forecast.daily[0, 2]
    np.testing.assert_array_equal(forecast.quantiles[0, 1], forecast.quantiles[0, 0])


def test_an_empty_shelf_teaches_nothing_about_demand():
    ran_out = event("inventory", at(18, 10), store_id="s", item_id="A", kind="stockout", quantity=0)
    sales = (trade(range(21), B=2), trade(range(18), A=2), trade([18], hours=(8, 9), A=2))
    shop = Shop(*in_order([ran_out], *sales), model=True).advance(21, 6)
    assert three_days(shop) == pytest.approx(three_days(shop, "B"), rel=0.12)


def test_odd_series_get_finite_and_modest_forecasts():
    odd = [
        *trade(range(0, 21, 9), hours=[9], GAPPY=3),
        *trade(range(21), hours=[9], NEGATIVE=-1),
        *trade(range(21), hours=[9], TINY=0.001),
        sale(at(0, 9), ZERO=0),
        price(at(20), 0) | {"item_id": "FREE"},
    ]
    shop = steady_shop(*odd).advance(21, 6)
    forecast = shop.shard.forecast(shop.rows("GAPPY", "NEGATIVE", "TINY", "ZERO", "FREE"))
    assert_sound(forecast)
    assert (forecast.daily[:4, :3].sum(axis=1) < [4, 1, 1, 1]).all()


def test_a_new_item_starts_from_the_one_it_is_like():
    fast = trade(range(21), FAST=10)
    listing = event("item", at(20), item_id="NEW", like_item_id="FAST")
    shop = steady_shop(*fast, listing, price(at(20, 1), 2) | {"item_id": "NEW"}).advance(21, 6)
    assert three_days(shop, "NEW") == pytest.approx(three_days(shop, "FAST"), rel=0.3)


def test_a_busy_morning_moves_tomorrow_too_and_fades():
    shop = steady_shop(*trade([21], hours=range(8, 14), A=6, B=2)).advance(21, 14)
    busy, usual = shop.shard.forecast(shop.rows("A", "B")).daily
    assert busy[1] > 1.15 * usual[1]
    assert busy[14] == pytest.approx(usual[14], rel=0.01)
