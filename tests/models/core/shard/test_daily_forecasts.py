import numpy as np
import pytest

from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS, Forecast
from shelfcast.models.core.forecasting.single_days import single_days
from tests.support.events import Shop, at, event, trade


def published(shop):
    shop.shard.recommend()
    frame = shop.shard.drain().get("forecasts")
    return [] if frame is None else frame.to_dicts()


def test_they_go_out_daily_and_on_a_material_change_only():
    price = event("price", at(0), item_id="A", price=2)
    shop = Shop(price, *trade(range(21), A=2), model=True).advance(21, 6)
    [first] = published(shop)
    assert (str(first["first_day"]), len(first["mean"])) == (at(21)[:10], HORIZON_DAYS)
    assert first["mean"] == pytest.approx([24] * HORIZON_DAYS, rel=0.15)

    assert published(shop.feed(price | {"event_id": "again"})) == []
    offer = {"promo_type": "discount", "valid_from": at(31), "valid_to": at(32)}
    [cut] = published(shop.feed(event("price", at(21, 6), item_id="A", price=1, **offer)))
    assert np.argmax(cut["mean"]) == 10

    [next_day] = published(shop.feed(*trade([21], A=2)).advance(22))
    assert np.argmax(next_day["mean"]) == 9


def test_today_is_the_whole_day():
    shop = Shop(*trade(range(21), A=2), *trade([21], hours=range(8, 18), A=2), model=True)
    [today] = published(shop.advance(21, 18))
    assert 22 < today["p50"][0] <= today["p80"][0] < 30


@pytest.mark.parametrize("mean", [0.1, 3, 200])
def test_a_days_quantiles_are_those_of_the_demand_behind_the_running_totals(mean):
    random = np.random.default_rng(0)
    days = random.poisson(mean * random.gamma(10, 0.1, (20_000, HORIZON_DAYS)))
    totals = np.quantile(days.cumsum(axis=1), LEVELS, axis=0).T[None]
    daily = np.full((1, HORIZON_DAYS), float(mean))
    found = single_days(Forecast(totals, daily, daily[:, 0], *[daily / mean] * 5), np.ones(1))
    for name, level in (("p50", 0.5), ("p80", 0.8)):
        assert found[name][0, 1] == pytest.approx(np.quantile(days, level), rel=0.03, abs=0.6)
    assert (np.diff(found["p80"][0, 1:]) >= -0.01).all()
