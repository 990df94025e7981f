"""A bundle's trial run. Once the store log names a model, every replay has to run it."""

import numpy as np

from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.log.parsing import parse
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard
from shelfcast.schemas.errors import ShelfcastError

_ONE_SALE = (
    b'{"type": "sale", "event_id": "1", "occurred_at": "2025-01-01T12:00Z", "store_id": "s",'
    b' "lines": [{"item_id": "i", "quantity": 1}]}'
)


def try_out(bundle: Bundle) -> None:
    """Raises unless the bundle takes this release's features and gives a usable forecast."""
    ours, theirs = Bundle.read(None).manifest, bundle.manifest
    shard, forecaster = Shard(), Forecaster(bundle)
    Playback(shard).feed(parse([_ONE_SALE], "trial", [0])[0])
    seen = observe(shard.world, np.arange(1))
    try:
        fits = (theirs.features, theirs.levels) == (ours.features, ours.levels)
        usable = fits and np.isfinite(forecaster.predict(seen).quantiles).all()
    except Exception:  # onnxruntime's errors share no other base
        usable = False
    if not usable:
        raise ShelfcastError(
            f"Model {bundle.name} has other features than this release computes, or gives no "
            "finite forecast. Write a new bundle with `shelfcast train`."
        )
