from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.forecasting.bundle import INTRADAY, Bundle
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.offline.evaluation.backtest import Trial, backtest
from shelfcast.models.offline.evaluation.scores import quantile_loss
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History
from tests.support.events import starter

pytest.importorskip("torch", reason="needs the train extra")

from shelfcast.models.offline.training.intraday_examples import collect_intraday
from shelfcast.models.offline.training.intraday_fitting import tuned_intraday
from shelfcast.models.offline.training.train import small_matrices

FIRST, DAYS, ITEMS = date(2025, 1, 6), 40, 80
SCORED = FIRST + timedelta(32)


@cache
def bakery():
    """Each item sells its 60 every day. Only when they go is chance."""
    item, day = np.indices((ITEMS, DAYS)).reshape(2, -1)
    early = np.random.default_rng(0).integers(5, 55, len(day))
    midnight = np.datetime64(FIRST, "ms") + day * np.timedelta64(1, "D")
    lines = [
        pl.DataFrame({"item_id": item.astype(str), "ts": midnight + np.timedelta64(minute, "m")})
        .with_columns(store_id=pl.lit("s"), quantity=units)
        for minute, units in ((9 * 60, early), (17 * 60, 60 - early))
    ]  # fmt: skip
    return History(lines=pl.concat(lines).sort("ts"))


@cache
def tuned():
    with small_matrices():
        intraday = tuned_intraday(bakery(), Bundle.read(), (FIRST, SCORED), 0)
    packaged = Bundle.read()
    fields = packaged.manifest.model_dump(exclude={"format", "sha256"})
    return Bundle.build(packaged.files["model.onnx"], packaged.weights(), None, intraday, **fields)


def test_examples_are_labelled_with_what_was_still_to_sell():
    days = (SCORED, SCORED + timedelta(3))
    examples = collect_intraday(bakery(), starter(), days, most=10**6)
    elapsed = examples.inputs[:, examples.names.index("elapsed")]
    midday = (elapsed > 0.3) & (elapsed < 0.7)
    rest, morning = examples.sold[midday, 0], examples.inputs[midday, examples.names.index("own")]
    assert rest.mean() == pytest.approx(30, rel=0.1)
    assert np.corrcoef(rest, morning)[0, 1] < -0.9
    assert set(examples.sold[:, 1].round()) == {0, 60}
    assert not examples.exposure[:, 3:].any()


def test_training_learns_that_a_busy_morning_only_empties_the_afternoon():
    def loss(forecaster):
        windows = backtest(bakery(), forecaster, Trial(SCORED, (12,), (1,))).drop_nulls("actual")
        return windows.select(quantile_loss("p50", 0.5)).item()

    assert loss(Forecaster(tuned())) < 0.7 * loss(starter())


def test_daily_totals_leave_the_light_step_as_it_was():
    totals = History(sales=bakery().sales)
    assert tuned_intraday(totals, Bundle.read(), (FIRST, SCORED), 0) is None
    assert tuned_intraday(totals, tuned(), (FIRST, SCORED), 0) == tuned().intraday


def test_a_bundle_keeps_its_light_step_and_is_refused_without_it(tmp_path):
    tuned().write(tmp_path)
    assert Bundle.from_bytes(Bundle.read(tmp_path).to_bytes()).intraday == tuned().intraday
    assert tuned().name != Bundle.read().name
    (tmp_path / INTRADAY).unlink()
    with pytest.raises(ShelfcastError, match=r"damaged: intraday\.onnx"):
        Bundle.read(tmp_path)
