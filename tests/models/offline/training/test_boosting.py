"""The trees, from training through ONNX to the served ensemble."""

from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np
import pytest

from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.bundle import TREES, Bundle
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.forecasting.heavy_step import HeavyStep
from shelfcast.models.core.forecasting.seasonal import seasonal
from shelfcast.models.core.forecasting.tree_inputs import TreeInputs
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.shard.trial_run import try_out
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.errors import ShelfcastError
from tests.models.core.forecasting.test_forecaster import assert_not_below, assert_sound

pytest.importorskip("torch", reason="needs the train extra")

from shelfcast.models.offline.training.boosting import NEAR_DAYS, OF_TREES, boost
from shelfcast.models.offline.training.examples import MidnightSample, collect
from shelfcast.models.offline.training.export import completed, new_model, to_bundle
from shelfcast.models.offline.training.groups import GENERAL
from shelfcast.models.offline.training.train import small_matrices
from shelfcast.models.offline.training.weighing import usual_weights, weigh

SPEC = ChainSpec(stores=2, items=50, days=45, seed=505, promo_share=0.2)


@cache
def trained():
    history, until = simulate_chain(SPEC).history(lines=False), SPEC.start + timedelta(days=38)
    sample = MidnightSample(paired_from=day_number(until) - 12)
    examples = collect(history, until, midnights=sample)
    with small_matrices():
        trees = boost(sample.midnights, 38)
    model, voices = new_model(examples, GENERAL, Bundle.read()), usual_weights(3_000, 38)
    bundle = completed(to_bundle(model, {}, {}, voices), {}, {}, trees, None)
    shard = Shard()
    ((_, rows),) = replay_to_stops(shard, history, [(day_number(until), 1)])
    return trees, Forecaster(Bundle.from_bytes(bundle.to_bytes())), shard, rows, sample


def briefing():
    _, _, shard, rows, _ = trained()
    return Briefing.of(observe(shard.world, rows), shard.scoring.ensemble.memory.recall(rows))


def test_onnx_gives_what_lightgbm_and_the_daily_network_give():
    (trees, forecaster, *_), brief = trained(), briefing()
    inputs = TreeInputs(brief, seasonal(brief))
    lines = inputs.matrix(trees.inputs, *np.indices(inputs.usual[:NEAR_DAYS].shape).reshape(2, -1))
    guess = inputs.usual * (inputs.named["seasonal"] + 0.1) ** 0.6
    near = trees.trees.predict(lines).reshape(NEAR_DAYS, -1) * guess[:NEAR_DAYS]
    expected, spread = trees.network.predict(inputs)
    expected[:NEAR_DAYS] *= (near / expected[:NEAR_DAYS]) ** OF_TREES
    assert np.ptp(expected / inputs.usual) > 0.3
    # One row alone, and more rows than one run takes.
    for rows in (np.array([3]), np.arange(700) % len(brief.today)):
        some = brief.take(rows)
        found = forecaster.forest.predict(some, seasonal(some))
        np.testing.assert_allclose(found[0], expected[:, rows], rtol=1e-4)
        np.testing.assert_allclose(found[1], spread[:, rows] * trees.widening, rtol=1e-4)


def test_an_input_that_never_varied_in_training_moves_nothing():
    network, brief = trained()[0].network, briefing()
    inputs = TreeInputs(brief, seasonal(brief))
    before = network.predict(inputs)
    assert not inputs.named["store_day"].any()
    inputs.named["store_day"] = inputs.named["store_day"] + 0.5
    np.testing.assert_array_equal(network.predict(inputs), before)


@pytest.mark.parametrize("seed", range(5))
def test_with_trees_a_higher_price_or_a_smaller_display_never_raises_a_forecast(seed):
    (_, forecaster, shard, rows, _), rng = trained(), np.random.default_rng(seed)
    seen, scoring = observe(shard.world, rows), shard.scoring

    def served(**plan):
        changed = replace(seen, plan=replace(seen.plan, **plan))
        base = HeavyStep(scoring.ensemble, forecaster, rows, changed).base()
        return forecaster.intraday.apply(base, scoring.today(rows))

    rise = 1 + rng.exponential(0.2, seen.plan.price_ratio.shape) * (rng.random(15) < 0.5)
    rise = rise.astype(np.float32)
    assert_sound(served())
    assert_not_below(served(), served(price_ratio=seen.plan.price_ratio * rise))
    assert_not_below(served(), served(display=seen.plan.display / rise))


@pytest.mark.parametrize(("right", "wrong"), [("network", "trees"), ("trees", "network")])
def test_the_voice_that_was_right_on_the_held_out_days_starts_with_more_weight(right, wrong):
    sample, usual = trained()[4], usual_weights(50_000, 700)
    later = sample.midnights.take(np.arange(-len(sample.paired), 0))
    truth = sample.paired.sold.T * sample.paired.level
    np.testing.assert_allclose(later.sold[1:], truth[1:7], rtol=1e-4)
    daily = {right: truth, wrong: np.roll(truth, 7, axis=1)}
    network = np.tile(daily["network"].cumsum(axis=0), (9, 1, 1)), daily["network"]
    weights = weigh(later, network, (daily["trees"][:7], np.zeros_like(later.sold)), usual)
    assert weights[right] > usual[right] + 0.08
    assert 0.6 * usual[wrong] < weights[wrong] < 0.8 * usual[wrong]


def test_a_bundle_that_lost_its_trees_is_refused(tmp_path):
    bundle = trained()[1].bundle
    try_out(bundle)
    bundle.write(tmp_path)
    assert Bundle.read(tmp_path).name == bundle.name
    (tmp_path / TREES).unlink()
    with pytest.raises(ShelfcastError, match=r"damaged: trees\.onnx"):
        Bundle.read(tmp_path)
