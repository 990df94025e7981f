"""Serves a model bundle with onnxruntime."""

from pathlib import Path

import numpy as np
import onnxruntime

from shelfcast.models.core.arrays import Array, find_sorted
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.forecasting.bundle import NETWORK, TREES, Bundle
from shelfcast.models.core.forecasting.features import Features
from shelfcast.models.core.forecasting.forecast import LEVELS, Forecast
from shelfcast.models.core.forecasting.forest import Forest
from shelfcast.models.core.forecasting.intraday import Intraday
from shelfcast.models.core.forecasting.memory import Recall
from shelfcast.schemas.errors import ShelfcastError

# The network's intermediate results for this many rows stay in the processor's cache. With a power
# of two, a row's inputs would all compete for the same places in it.
_ROWS_PER_RUN = 496


def id_numbers(known: Array, keys: Array) -> Array:
    """Each key's row of an embedding table; 0 for a key that is not among the sorted `known`."""
    places, found = find_sorted(known, keys)
    numbers: Array = (places + 1).astype(np.int64) * found
    return numbers


class Forecaster:
    """It runs on the calling thread, and holds no state that a forecast changes."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.name = bundle, bundle.name
        self._items = np.array(bundle.manifest.item_keys, np.uint64)
        self._stores = np.array(bundle.manifest.store_keys, np.uint64)
        self._session = self._open(bundle.files[NETWORK])
        self.voices, inputs = bundle.manifest.voices, bundle.manifest.tree_inputs
        self.forest = Forest(self._open(bundle.files[TREES]), inputs) if inputs else None
        self.intraday = Intraday(self._open(bundle.intraday))
        # Trees fit the days that they learnt from too well for those to show whom to trust.
        until = bundle.manifest.training.get("until") if inputs else None
        self.first_new_day = int(np.datetime64(until, "D").astype(np.int64)) if until else 0

    def _open(self, model: bytes) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base
            raise ShelfcastError(
                f"onnxruntime cannot load model {self.name} ({error}). "
                "Write a new bundle with `shelfcast train`."
            ) from None

    @classmethod
    def load(cls, path: Path | str | None = None) -> "Forecaster":
        """The packaged starter by default."""
        return cls(Bundle.read(path))

    def predict(self, seen: Observation, recall: Recall | None = None) -> Forecast:
        """The network's forecast, which is one voice of the ensemble."""
        features, count = Features(seen, self.bundle.manifest.features, recall), len(seen.today)
        item, store = (
            id_numbers(self._items, seen.item_key),
            id_numbers(self._stores, seen.store_key),
        )
        quantiles = np.empty((len(LEVELS), HORIZON_DAYS, count), np.float32)
        daily = np.empty((HORIZON_DAYS, count), np.float32)
        factors = np.empty((5, HORIZON_DAYS, count), np.float32)
        for start in range(0, count, _ROWS_PER_RUN):
            part = slice(start, start + _ROWS_PER_RUN)
            inputs = {
                "features": features.of(part),
                "item": item[part],
                "store": store[part],
            }
            in_levels, stages, factors[..., part] = self._session.run(None, inputs)
            np.multiply(in_levels, features.level[part], out=quantiles[..., part])
            np.multiply(stages[-1], features.level[part], out=daily[:, part])
        factors[0] *= features.level / seen.baseline
        return Forecast(quantiles.T, daily.T, seen.baseline, *(factor.T for factor in factors))
