"""A feature's name means the same in every release, so a released bundle keeps serving."""

import numpy as np
import pytest

from shelfcast.models.core.forecasting.features import known_features
from tests.stored import features as stored
from tests.stored.features import all_inputs, golden

ADD = "Run `python -m tests.stored.features`, and commit what it adds."


@pytest.fixture(scope="module")
def computed():
    try:
        return all_inputs()
    except (TypeError, AttributeError, KeyError) as error:
        raise AssertionError(f"A feature may read a field that is not stored yet. {ADD}") from error


def test_every_feature_has_golden_values():
    missing = (known_features() | all_inputs()).keys() - golden().keys()
    assert not missing, f"No golden values for {sorted(missing)}. {ADD}"


@pytest.mark.parametrize(("name", "values"), golden().items(), ids=list(golden()))
def test_a_feature_keeps_its_meaning(computed, name, values):
    advice = f"Released bundles need {name} as it was. Put it back, and give a new one a new name."
    assert name in computed, advice
    np.testing.assert_allclose(computed[name], values, rtol=1e-4, atol=1e-5, err_msg=advice)
    assert np.ptp(values, axis=None if name == "trees.lead" else 1).max() > 1e-3, (
        f"{name} is alike in all rows, which pins nothing."
    )


def test_adding_golden_values_rewrites_none(tmp_path, monkeypatch):
    (tmp_path / "golden").write_text('{"plan.volume": [[7]]}')
    monkeypatch.setattr(stored, "GOLDEN", tmp_path / "golden")
    monkeypatch.setattr(stored, "_simulated", dict)
    stored.add_missing()
    assert golden().keys() == (known_features() | all_inputs()).keys()
    assert golden()["plan.volume"] == [[7]]
