"""The retailer's own forecast as one more voice."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.forecasting.voices import OLD_OUTSIDE, OUTSIDE, VOICES
from shelfcast.models.offline.evaluation.backtest import Trial, backtest
from shelfcast.models.offline.evaluation.report import report
from shelfcast.models.offline.evaluation.scores import beside_outside, quantile_loss
from tests.models.core.forecasting.test_online import history_of
from tests.support.events import START, Shop, at, event, starter, trade

ITEMS, DAYS = 40, 30
_RNG = np.random.default_rng(0)
UNITS = (_RNG.lognormal(3, 0.7, (ITEMS, 1)) * _RNG.lognormal(0, 0.5, (ITEMS, DAYS))).round()
TRUTH = UNITS * _RNG.normal(1, 0.1, UNITS.shape)


def scored(theirs=None):
    history = history_of(UNITS)
    if theirs is not None:
        rows = history_of(theirs).sales.select("date", "store_id", "item_id", "units")
        made_at = pl.col("date").cast(pl.Datetime("ms")) - pl.duration(hours=3)
        history = replace(history, forecasts=rows.with_columns(made_at=made_at))
    return backtest(history, starter(), Trial(START.date() + timedelta(DAYS - 5), (0,), (1,)))


def loss(windows):
    return windows.select(quantile_loss()).item()


def test_a_good_forecast_is_followed_and_a_bad_one_ignored():
    alone, good, shuffled = scored(), scored(TRUTH), scored(np.roll(TRUTH, 1, axis=0))
    assert loss(good) < 0.7 * loss(alone)
    assert loss(shuffled) < 1.02 * loss(alone)
    errors = beside_outside(good).row(0, named=True)
    assert errors["yours"] == pytest.approx(0.08, abs=0.02)
    assert errors["yours"] < errors["together"] < errors["ours_without_it"]
    assert beside_outside(alone).is_empty()
    assert report(good, "starter")


def theirs(when, day, *units, item="A"):
    return event("forecast", when, store_id="s", item_id=item, start=at(day)[:10], units=units)


def test_the_latest_statement_for_each_day_holds_in_any_order():
    shop = Shop(*trade(range(2), A=2))
    shop.feed(theirs(at(1, 22), 3, 7, 8), theirs(at(1, 21), 0, *range(100, 140)))
    outside = shop.shard.scoring.ensemble.outside
    assert outside.ahead(shop.rows("A"))[0][:5, 0].tolist() == [101, 102, 7, 8, 105]
    shop.advance(37)
    np.testing.assert_equal(outside.ahead(shop.rows("A"))[0][:4, 0], [137, 138, 139, np.nan])
    assert len(shop.advance(60).shard.scoring.ensemble.outside.blocks) == 0


def trusting_shop(voice=OUTSIDE):
    shop = Shop(*trade(range(14), A=2, B=2), model=True).advance(14, 1)
    trust = shop.shard.scoring.ensemble.trust
    trust.voices.value.reshape(-1, len(VOICES))[:, voice] = trust.faith.value[:] = 3
    return shop


def tomorrow(shop, item="A"):
    return shop.shard.forecast(shop.rows(item)).daily[0, 1]


def test_trust_does_not_extend_to_a_stale_forecast_or_a_slip_of_units():
    shop = trusting_shop()
    shop.feed(theirs(at(14, 1), 14, 72, 72), theirs(at(9), 14, 72, 72, item="B"))
    assert tomorrow(shop) > 60 > 30 > tomorrow(shop, "B")
    assert tomorrow(shop.feed(theirs(at(14, 1), 15, 24_000))) < 10 * 24


@pytest.mark.parametrize("units", [0, 2, 288])
def test_a_trusted_feed_that_breaks_is_ignored_at_once(units):
    shop = trusting_shop().feed(theirs(at(14, 1), 14, *[units] * 7))
    assert tomorrow(shop) == pytest.approx(tomorrow(shop, "B"), rel=0.01)


def test_trust_in_old_forecasts_extends_to_newer_ones():
    shop = trusting_shop(voice=OLD_OUTSIDE)
    assert tomorrow(shop.feed(theirs(at(14, 1), 14, 72, 72))) > 60


def test_todays_sales_move_a_trusted_forecast():
    shop = trusting_shop()
    shop.feed(theirs(at(14, 1), 14, 24, 24), theirs(at(14, 1), 14, 24, 24, item="B"))
    shop.feed(*trade([14], hours=range(8, 14), A=6, B=2)).advance(14, 14)
    assert tomorrow(shop) > 1.3 * tomorrow(shop, "B")


@pytest.mark.parametrize("units", [1, 5, 40])
def test_an_item_that_has_never_sold_follows_the_outside_forecast(units):
    new = [event("item", at(14, 1), store_id="s", item_id=name) for name in "MN"]
    forecasts = [theirs(at(14, 2), 14, *[units] * 5, item=name) for name in "AN"]
    shop = Shop(*trade(range(14), A=2, B=2), *new, *forecasts, model=True).advance(14, 7)
    guess = tomorrow(shop, "M")
    assert (tomorrow(shop, "N") - guess) / (units - guess) == pytest.approx(0.67, abs=0.05)
    assert tomorrow(shop, "A") == pytest.approx(24, abs=1.5)
