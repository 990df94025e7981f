"""Which sudden changes the forecast follows, and which it takes for one shopper."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.forecasting.voices import RECENT, VOICES
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state.migrations import migrate
from tests.models.core.forecasting.test_online import history_of, played
from tests.support.events import starter

DAYS = 30
CASES = ("steady", "bulk", "huge", "earlier", "twice", "promoted", "back")


@cache
def coming_week():
    """In daily totals, as multiples of the usual 10 a day."""
    units = np.random.default_rng(0).poisson(10, (60, DAYS + 8)).astype(float)
    units[: len(CASES)], promo = units[0], np.zeros(units.shape, bool)
    _, bulk, huge, earlier, twice, promoted, back = units[: len(CASES), :DAYS]
    bulk[-1], huge[-1], earlier[-5], twice[-2:], promoted[-1], back[10:-1] = 80, 300, 300, 80, 80, 0
    promo[CASES.index("promoted"), DAYS - 1 :] = True
    shard, rows = played(history_of(units, promo), starter(), DAYS)
    return dict(zip(CASES, shard.forecast(rows).daily[:, :7] / 10, strict=False))


@pytest.mark.parametrize("case", ["bulk", "huge", "earlier"])
def test_one_bulk_day_in_daily_totals_raises_no_later_day(case):
    assert (coming_week()[case] / coming_week()["steady"]).max() < 1.3


def test_a_second_such_day_a_promotion_or_a_return_to_the_shelf_counts_in_full():
    assert coming_week()["twice"][0] > 2.5
    assert coming_week()["promoted"][0] > 4
    assert coming_week()["back"][0] > 0.5


def test_a_store_whose_season_ends_is_followed_within_two_weeks():
    mean = np.where(np.arange(44) < 30, 60, 30) * np.ones((40, 1))
    shard, rows = played(history_of(np.random.default_rng(0).poisson(mean) * 1.0), starter(), 44)
    assert 27 < shard.forecast(rows).daily[:, :3].mean() < 33.5


def test_the_fall_of_one_item_that_is_counted_in_grams_lowers_no_other():
    mean = np.full((31, 37), 20.0)
    mean[0] = np.where(np.arange(37) < 30, 5_000, 2_500)
    shard, rows = played(history_of(np.random.default_rng(0).poisson(mean) * 1.0), starter(), 37)
    assert shard.forecast(rows[1:]).daily[:, :7].mean() == pytest.approx(20, rel=0.07)


def test_the_rush_before_a_holiday_is_not_taken_for_a_new_level():
    def say(holiday):
        mean = np.where(np.arange(34) < 26, 30, 60) * np.ones((20, 1))
        history = history_of(np.random.default_rng(0).poisson(mean) * 1.0)
        calendar = pl.DataFrame({"date": [history.last_day], "holiday": [holiday]})
        shard, rows = played(replace(history, calendar=calendar), starter(), 34)
        seen = observe(shard.world, rows)
        return shard.scoring.ensemble.hear(starter(), rows, seen).panel.others[RECENT].say.mean()

    assert say(True) < 0.2 < 0.9 < say(False)


def test_quantiles_lie_near_whole_numbers_only_for_what_sells_in_pieces():
    units = np.random.default_rng(0).poisson(np.linspace(0.3, 4, 40)[:, None], (40, 20)) * 1.0
    history = history_of(units)
    weighed = history.sales.with_columns(pl.col("units") * 1.37)

    def off(history):
        shard, rows = played(history, starter(), 20)
        quantiles = shard.forecast(rows).quantiles[:, :, 3:]
        return np.median(np.abs(quantiles - quantiles.round()))

    assert off(history) < 0.03 < 0.2 < off(replace(history, sales=weighed))


def test_state_from_before_the_recent_voice_keeps_what_it_learnt():
    shard, _ = played(history_of(np.random.default_rng(0).poisson(9, (20, 9)) * 1.0), starter(), 9)
    now, old = shard.export(), {}
    for key, values in now.items():
        if key.startswith("voice_odds."):
            old[key] = values.reshape(-1, len(VOICES))[:, :RECENT].ravel()
        elif key == "trust_windows.rivals":
            old[key] = values.reshape(20, 3, -1)[..., :-2].reshape(20, -1)
    restored = Shard(starter())
    restored.restore({key: values.copy() for key, values in migrate(now | old, 3).items()})
    before, after = (each.scoring.ensemble.trust for each in (shard, restored))
    assert before.voices.table()[..., RECENT].any()
    assert not after.voices.table()[..., RECENT].any()
    np.testing.assert_equal(*(each.voices.table()[..., :RECENT] for each in (before, after)))
    rivals = [each.windows.by_place("rivals") for each in (before, after)]
    np.testing.assert_equal(rivals[0][..., :-2], rivals[1][..., :-2])
    assert np.isnan(rivals[1][..., -2:]).all()
