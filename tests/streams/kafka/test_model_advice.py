import json
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from shelfcast.models.core.forecasting.bundle import MANIFEST, Bundle
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka import models


@pytest.mark.parametrize("change", [{"format": 99}, {"features": {"plan.moon": 1}}])
def test_a_later_releases_model_is_not_to_be_activated_again(monkeypatch, change):
    starter = Bundle.read()
    manifest = json.dumps(starter.manifest.model_dump() | change).encode()
    data = Bundle(starter.manifest, starter.files | {MANIFEST: manifest}).to_bytes()
    reader = SimpleNamespace(
        latest=lambda key: b"[0]", at=lambda offsets: [SimpleNamespace(value=lambda: data)]
    )
    opened = MagicMock()
    opened.return_value.__enter__.return_value = reader
    monkeypatch.setattr(models, "PartitionReader", opened)
    with pytest.raises(ShelfcastError, match=r"Upgrade|the release of Shelfcast") as refusal:
        models.ModelStore(MagicMock()).load(starter.name)
    assert "activate" not in str(refusal.value)
