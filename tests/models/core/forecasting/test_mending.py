"""A model that passes its trial run, and then gives no number for some row."""

from copy import copy
from types import SimpleNamespace

import numpy as np
import pytest

from shelfcast.models.core.forecasting.base_forecast import TRAITS, BaseForecast
from shelfcast.models.core.forecasting.tree_inputs import TREE_DAYS
from tests.support.events import Shop, at, event, stand_in, starter, trade


def spoiling(name, value, row=0):
    def predict(seen):
        forecast = starter().predict(seen)
        getattr(forecast, name)[row : row + 1, 1:] = value
        return forecast

    model = stand_in(predict)
    model.voices = starter().voices
    return model


def with_spoilt_trees():
    model = copy(starter())
    model.voices = {"network": 0.5, "trees": 0.5}
    said = lambda brief, simple: tuple(np.full((2, TREE_DAYS, 2), np.nan, np.float32))  # noqa: E731
    model.forest = SimpleNamespace(predict=said)
    return model


def five_days_with(model, *events):
    shop = Shop(*trade(range(14), A=2, B=2))
    shop.shard.scoring.forecaster = model
    return shop.feed(*events, *trade(range(14, 19), A=2, B=2)).advance(19, 6)


@pytest.mark.parametrize(
    "model",
    [
        lambda: spoiling("quantiles", np.nan),
        lambda: spoiling("quantiles", np.inf),
        lambda: spoiling("daily", np.nan),
        lambda: spoiling("own", np.nan),
        with_spoilt_trees,
    ],
)
def test_the_seasonal_voice_stands_in(model):
    shop = five_days_with(model())
    forecast = shop.shard.forecast(shop.rows("A", "B"))
    np.testing.assert_allclose(forecast.daily, 24, rtol=0.1)
    np.testing.assert_allclose(forecast.quantiles[:, 2, 3], 72, rtol=0.1)
    assert 24 <= shop.draft("A")["units"] <= 32


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_new_item_with_no_forecast_spoils_no_other():
    listed = event("item", at(13, 23), store_id="s", item_id="NEW")
    shop = five_days_with(spoiling("quantiles", np.nan, row=2), listed, *trade([14], NEW=2))
    trust = shop.shard.scoring.ensemble.trust
    assert all(np.isfinite(odds.value).all() for odds in (trust.voices, trust.shifts, trust.faith))
    assert np.isfinite(shop.shard.forecast(shop.rows("A", "B", "NEW")).quantiles).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_no_number_is_not_stored_as_one(value):
    lines, causes = np.ones((10, 15, 2), np.float32), np.ones((4, 15, 2), np.float32)
    lines[3, 7, 0] = value
    traits = dict.fromkeys(TRAITS, np.zeros(2))
    steps, mean = BaseForecast.packed(np.ones(2, np.float32), lines, causes, traits).steps()
    assert np.isnan(steps[..., 0]).all()
    np.testing.assert_allclose(mean[:, 1], 1, rtol=1e-3)
