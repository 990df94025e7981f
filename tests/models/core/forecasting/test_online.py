"""The river learners, fed by a forecaster with known faults."""

from datetime import timedelta
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.forecasting.forecast import LEVELS, Forecast
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.schemas.history import History
from tests.support.events import START, stand_in, starter

ITEMS = 150
SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS], np.float32)


def stubborn(spread=10):
    """Always expects 100 a day, give or take `spread`."""

    def predict(seen):
        one = np.ones_like(seen.weekday_factor)
        days = one.cumsum(axis=1)[..., None]
        quantiles = 100 * days + spread * SCORES * np.sqrt(days)
        return Forecast(quantiles, 100 * one, seen.baseline, one, one, one, one, one)

    return stand_in(predict)


def history_of(units, promo=False):
    """`units` is [item, day]."""
    item, day = np.indices(units.shape).reshape(2, -1)
    columns = {
        "date": [START.date() + timedelta(days=int(d)) for d in day],
        "store_id": "s",
        "item_id": item.astype(str),
        "units": units.ravel().round(),
        "promo": np.broadcast_to(promo, units.shape).ravel(),
    }
    return History(sales=pl.DataFrame(columns))


def played(history, forecaster, days):
    shard = Shard(forecaster)
    ((_, rows),) = replay_to_stops(shard, history, [(day_number(START.date()) + days, 0)])
    items = shard.world.catalog.ids.text_of(shard.world.rows.item[rows]).cast(int)
    return shard, rows[np.argsort(items)]


def noise(days, seed=0):
    return np.random.default_rng(seed).normal(100, 10, (ITEMS, days))


def drift_alerts(shard):
    alerts = shard.drain().get("alerts")
    return [] if alerts is None else alerts.filter(kind="drift")["message"].to_list()


def test_quantiles_that_are_too_narrow_widen_until_they_cover():
    shard, rows = played(history_of(noise(45)), stubborn(spread=3), 45)
    quantiles = shard.forecast(rows).quantiles
    for days in (1, 3):
        truth = NormalDist(100 * days, 10 * days**0.5)
        covered = [truth.cdf(q) for q in quantiles[:, days - 1].mean(axis=0)]
        np.testing.assert_allclose(covered, LEVELS, atol=0.07)
    assert np.diff(quantiles, axis=2).min() >= 0
    assert drift_alerts(shard) == []


def test_a_lasting_error_is_carried_over():
    units = noise(35) * np.where(np.arange(ITEMS) % 2, 1.3, 0.7)[:, None]
    shard, rows = played(history_of(units), stubborn(), 35)
    tomorrow = shard.forecast(rows).daily[:, 1]
    assert tomorrow[1::2].mean() > 112 > 88 > tomorrow[::2].mean()


def test_a_promotions_surprise_is_carried_until_it_ends():
    promo = (np.arange(46) + np.arange(ITEMS)[:, None]) % 12 < 6
    units = noise(46) * np.where(promo & (np.arange(ITEMS)[:, None] % 5 < 2), 2, 1)
    shard, rows = played(history_of(units, promo), stubborn(), 37)
    # Item 1 is two days into a promotion that has four left.
    times = shard.forecast(rows[1:2]).daily[0] / 100
    assert times[:4].min() > 1.2
    assert abs(times[4:10] - 1).max() < 0.08


def test_learning_does_no_harm_to_a_right_forecast_when_days_share_their_luck():
    luck = np.random.default_rng(1).normal(0, 8, 40)
    units = 100 + luck + (noise(40) - 100) * 0.6
    shard, rows = played(history_of(units), stubborn(), 40)
    outcomes = 100 + 10 * np.array([NormalDist().inv_cdf((n + 0.5) / 500) for n in range(500)])

    def loss(p80):
        error = outcomes - np.reshape(p80, (-1, 1))
        return np.maximum(0.8 * error, -0.2 * error).mean()

    assert loss(shard.forecast(rows).quantiles[:, 0, 5]) < 1.02 * loss(100 + 10 * SCORES[5])


def test_a_store_whose_sales_shift_raises_one_alert():
    units = noise(32) * np.where(np.arange(32) < 24, 1, 1.5)
    shard, _ = played(history_of(units), stubborn(), 32)
    (message,) = drift_alerts(shard)
    assert "moved away" in message


def test_one_odd_day_is_not_drift():
    units = noise(30) * np.where(np.arange(30) == 24, 1.8, 1)
    assert drift_alerts(played(history_of(units), stubborn(), 30)[0]) == []


def test_what_was_learnt_survives_a_restore():
    shard, rows = played(history_of(noise(12) * 1.2), stubborn(), 12)
    restored = Shard(stubborn())
    restored.restore({name: values.copy() for name, values in shard.export().items()})
    learnt = shard.forecast(rows).quantiles
    assert learnt[:, 0, 3].mean() > 110
    np.testing.assert_array_equal(restored.forecast(rows).quantiles, learnt)


@pytest.mark.parametrize("units", [50_000, 900_000])
def test_a_steady_item_in_grams_does_not_narrow_the_quantiles_of_the_rest(units):
    pieces = np.random.default_rng(0).poisson(20, (20, 56)).astype(float)

    def p80(sold):
        shard, rows = played(history_of(sold), starter(), 56)
        return shard.forecast(rows[:20]).quantiles[:, 0, 5].mean()

    assert p80(np.vstack([pieces, np.full(56, units)])) == pytest.approx(p80(pieces), rel=0.02)
