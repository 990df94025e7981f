import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from shelfcast.models.core.forecasting.bundle import MANIFEST, NETWORK, STARTER, Bundle
from shelfcast.models.core.forecasting.features import Features, known_features
from shelfcast.models.core.forecasting.forecast import LEVELS
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.schemas.errors import ShelfcastError
from tests.stored.features import by_name, stored_observation
from tests.support.events import Shop, trade


@pytest.fixture
def copy(tmp_path):
    Bundle.read().write(tmp_path)
    return tmp_path


def test_the_starter_is_small_has_no_ids_and_has_our_levels():
    manifest = Bundle.read().manifest
    assert sum(path.stat().st_size for path in STARTER.iterdir()) < 5_000_000
    assert manifest.item_keys == manifest.store_keys == []
    assert manifest.levels == LEVELS.tolist()


def test_inputs_are_built_as_a_manifest_names_them():
    seen, names = stored_observation(), ["given.open", "plan.volume"]
    everything, chosen = Features(seen), Features(seen, names)
    assert everything.layout == known_features()
    assert list(chosen.layout) == names
    np.testing.assert_array_equal(chosen.matrix, np.vstack([by_name(everything)[n] for n in names]))


def test_a_bundle_keeps_its_name_on_disk_and_as_bytes(copy):
    bundle = Bundle.read(copy)
    assert Bundle.from_bytes(bundle.to_bytes()).name == bundle.name == Bundle.read().name


def test_a_bundle_of_format_1_still_forecasts_a_steady_seller():
    forecaster = Forecaster.load(Path(__file__).parents[3] / "samples" / "bundle-1")
    seen = Shop(*trade(range(14), A=2)).advance(14, 6).observe("A")
    assert forecaster.predict(seen).daily[0, 1] == pytest.approx(24, rel=0.1)


def test_a_damaged_network_is_refused(copy):
    (copy / NETWORK).write_bytes((copy / NETWORK).read_bytes()[:-1])
    with pytest.raises(ShelfcastError, match="does not match the hash"):
        Bundle.read(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 4, "levels": 1}, "format 4.*Upgrade"),
        ({"features": {"plan.moon": 1}}, "plan.moon, which this release lacks"),
        ({"features": {"plan.age": 2}}, "plan.age, with width 2, not 1"),
        ({"levels": 1}, "levels"),
    ],
)
def test_a_foreign_manifest_is_refused(copy, change, message):
    (copy / MANIFEST).write_text(json.dumps(json.loads((copy / MANIFEST).read_text()) | change))
    with pytest.raises(ShelfcastError, match=message):
        Bundle.read(copy)


def test_other_things_are_not_bundles(tmp_path):
    with pytest.raises(ShelfcastError, match="not a model bundle"):
        Bundle.read(tmp_path)
    with pytest.raises(ShelfcastError, match="damaged"):
        Bundle.from_bytes(b"not a bundle")


def test_serving_and_backtesting_import_no_training_library():
    code = (
        "import sys, shelfcast.models.offline.evaluation.report, shelfcast.streams.training;"
        "from tests.support.events import Shop, trade;"
        "Shop(*trade(range(3), A=1), model=True).draft('A');"
        "print({'torch', 'lightgbm', 'onnx'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "set()"


def test_the_starter_can_be_asked_for_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Bundle.read("starter").name == Bundle.read().name
