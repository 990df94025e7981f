"""A bundle's trial run. Once the store log names a model, every replay has to run it."""

import numpy as np

from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.models.core.forecasting.forecast import LEVELS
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
    """Raises unless the bundle gives a finite forecast at this release's quantile levels."""
    shard = Shard(Forecaster(bundle), learn_online=False)
    Playback(shard).feed(parse([_ONE_SALE], "trial", [0])[0])
    try:
        fits = bundle.manifest.levels == LEVELS.tolist()
        usable = fits and np.isfinite(shard.forecast(np.arange(1)).quantiles).all()
    except Exception:  # onnxruntime's errors share no other base
        usable = False
    if not usable:
        raise ShelfcastError(
            f"Model {bundle.name} gives no finite forecast at this release's quantile levels. "
            "Write a new bundle with `shelfcast train`."
        )
