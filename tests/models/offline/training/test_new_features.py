"""A later release adds features, and the bundles of this one carry on."""

from datetime import timedelta

import numpy as np
import pytest

from shelfcast.models.core.forecasting import features
from shelfcast.models.core.forecasting.bundle import Bundle, UnknownFeatureError
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.shard.trial_run import try_out
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from tests.stored.features import stored_observation

pytest.importorskip("torch", reason="needs the train extra")

from shelfcast.models.offline.training.examples import collect
from shelfcast.models.offline.training.export import new_model, to_bundle
from shelfcast.models.offline.training.train import train

BLOCKS = ("_plan", "_own", "_chain", "_days", "_given")


def with_one_more(block):
    """In second place, so that most inputs move."""

    def widened(*args):
        first, *rest = block(*args).items()
        values = np.abs(first[1]) + np.float32(0.5)
        if hasattr(args[0], "catalog"):
            values = values * (args[0].catalog("shelf_life_days") > 5)
        return dict([first, ("added", values), *rest])

    return widened


def test_added_features_leave_a_bundle_as_it_was_and_can_be_trained(monkeypatch, request):
    seen, released = stored_observation(), Bundle.read()
    before = Forecaster(released).predict(seen)
    for name in BLOCKS:
        monkeypatch.setattr(features, name, with_one_more(getattr(features, name)))
    features.known_features.cache_clear()
    request.addfinalizer(features.known_features.cache_clear)

    try_out(released)
    np.testing.assert_equal(vars(Forecaster.load().predict(seen)), vars(before))

    history = simulate_chain(ChainSpec(stores=2, items=15, days=12, seed=504)).history()
    examples = collect(history, history.last_day + timedelta(days=1))
    groups = [name for name, kept in released.manifest.groups.items() if kept]
    start = to_bundle(new_model(examples, groups, released), {}, {})
    assert sum(name.endswith(".added") for name in start.manifest.features) == len(BLOCKS)
    for name, values in vars(Forecaster(start).predict(seen)).items():
        np.testing.assert_allclose(values, getattr(before, name), rtol=1e-3, atol=1e-4)

    trained = train(history, start=released, steps=8)
    try_out(trained)
    assert not start.weights()["plan_encoder.0.weight"][:, 1].any()
    assert trained.weights()["plan_encoder.0.weight"][:, 1].any()

    monkeypatch.undo()
    features.known_features.cache_clear()
    with pytest.raises(UnknownFeatureError, match=r"plan\.added"):
        Bundle.from_bytes(trained.to_bytes())
