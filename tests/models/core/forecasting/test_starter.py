"""What a new user must get from the packaged model, in a shop of two items."""

from datetime import datetime, time, timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.schemas.history import History
from tests.support.events import START, starter

TODAY = START.date() + timedelta(days=60)
P50, P80 = 3, 5
SHOPS = list(product((5, 12, 40, 200), (14, 28, 56), ("receipts", "totals"), ("exact", "noisy")))


def shop(number, units, promoted_from=None, flagged=True):
    """Two items with `units` [item, day] up to yesterday, and five days of planned prices."""
    name, receipts = str(number), SHOPS[number][2] == "receipts"
    sales, lines = [], []
    for item, sold in enumerate(units):
        for ago, count in zip(range(len(sold), -6, -1), [*sold, *[0] * 6], strict=True):
            day = TODAY - timedelta(days=ago)
            promoted = promoted_from is not None and promoted_from >= ago > promoted_from - 6
            ids = {"store_id": name, "item_id": f"{name}-{item}"}
            offer = {"price": 3.0 if promoted else 4.0, "promo": promoted and flagged}
            sales.append(ids | offer | {"date": day, "units": float(count)})
            for hour, part in enumerate(np.array_split(np.arange(count), 12) if receipts else ()):
                when = datetime.combine(day, time(8 + hour * 5 % 12, 30))
                lines += [ids | {"ts": when, "quantity": float(len(part))}] * (len(part) > 0)
    return sales, lines


def forecasts(shops, hour=6):
    """[shop, item]: this morning's forecasts. Shops share no item, so none has a chain."""
    tables = [pl.DataFrame([row for each in shops for row in each[i]]) for i in (0, 1)]
    history, shard = History(sales=tables[0], lines=tables[1].sort("ts")), Shard(starter())
    ((_, rows),) = replay_to_stops(shard, history, [(day_number(TODAY), hour)])
    items = shard.world.catalog.ids.text_of(shard.world.rows.item[rows]).to_list()
    return shard.forecast(rows[np.argsort([float(item.replace("-", ".")) for item in items])])


def past(number, days=None):
    volume, length, _, noise = SHOPS[number]
    size = days or length
    if noise == "exact":
        return np.full(size, volume)
    return np.random.default_rng(number).poisson(volume, size)


@pytest.mark.parametrize(("weak", "flagged"), [(1, True), (2, True), (1.4, False)])
def test_the_item_that_sold_four_times_more_on_day_one_is_forecast_far_higher(weak, flagged):
    shops = []
    for number, (volume, *_) in enumerate(SHOPS):
        first_day = round(volume * weak)
        units = [[*past(number), first_day * times] for times in (1, 4)]
        shops.append(shop(number, units, promoted_from=1, flagged=flagged))
    forecast = forecasts(shops)
    for values in (forecast.quantiles[:, 2, P50], forecast.quantiles[:, 2, P80]):
        ratio = values[1::2] / values[::2]
        assert 2.5 <= ratio.min() <= ratio.max() <= 5, ratio.round(1)
    correction = (forecast.own * forecast.chain)[1::2]
    assert correction[:, 1].min() > 1.4
    # Days 5 and later are after the promotion.
    assert 0.8 < correction[:, 6:].min() <= correction[:, 6:].max() < 1.3, correction[:, 6].round(2)
    after = np.log(correction[:, 6:]).mean(axis=1)
    assert abs(np.median(after)) < 0.08
    assert (np.abs(after) < np.log(correction[:, 1]) / 2).all(), np.exp(after).round(2)


@pytest.mark.parametrize(("days", "tolerance"), [(None, 0.1), (3, 0.2)])
def test_a_steady_seller_is_forecast_at_its_pace(days, tolerance):
    sold = [past(number, days) for number in range(len(SHOPS))]
    forecast = forecasts([shop(number, [each, each]) for number, each in enumerate(sold)])
    pace = np.repeat([each[-28:].mean() for each in sold], 2)
    noise = np.repeat([0.35 / np.sqrt(s[0]) * (s[3] == "noisy") for s in SHOPS], 2)
    for values in (forecast.daily[:, :3].sum(axis=1), forecast.quantiles[:, 2, P50]):
        ratio = values / (3 * pace)
        assert (np.abs(ratio - 1) < tolerance + noise).all(), ratio[::2].round(2)
    assert (forecast.quantiles[:, 2, P80] < 3 * pace * (1.2 + 2 * tolerance) + 2).all()


def test_the_morning_after_a_promotion_a_hit_is_back_near_its_usual_pace():
    shops = []
    for number, (volume, *_) in enumerate(SHOPS):
        units = [[*past(number), *[round(volume * times)] * 6] for times in (1.5, 6)]
        shops.append(shop(number, units, promoted_from=6))
    usual = np.repeat([past(number).mean() for number in range(len(SHOPS))], 2)
    ratio = forecasts(shops).daily[:, :3].mean(axis=1) / usual
    assert 0.7 < ratio.min() <= ratio.max() < 1.5, ratio.round(2)
    assert 0.9 < np.median(ratio[1::2]) < 1.2, ratio.round(2)
