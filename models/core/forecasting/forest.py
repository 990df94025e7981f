"""Serves a bundle's daily models."""

import numpy as np
import onnxruntime

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.seasonal import Seasonal
from shelfcast.models.core.forecasting.tree_inputs import TREE_DAYS, TreeInputs

_LARGEST_LOG = 6
# So many rows' lines stay in the processor's cache.
_ROWS_PER_RUN = 300
# A normal distribution's standard deviation over its mean absolute error.
SPREAD_PER_ERROR = np.float32(1.25)


class Forest:
    """Gives each day's mean, and the error of the sum up to that day."""

    def __init__(self, session: onnxruntime.InferenceSession, inputs: list[str]) -> None:
        self._session, self._inputs = session, inputs

    def predict(self, brief: Briefing, simple: Seasonal) -> tuple[Array, Array]:
        """[TREE_DAYS, rows] each: the daily units and spread of a `Voice`, for whole, open days."""
        inputs = TreeInputs(brief, simple)
        logs = np.empty((2, *inputs.usual.shape), np.float32)
        for start in range(0, logs.shape[2], _ROWS_PER_RUN):
            part = slice(start, start + _ROWS_PER_RUN)
            lines = inputs.matrix(self._inputs, slice(None), part)
            logs[..., part] = np.reshape(
                self._session.run(None, {"inputs": lines}), (2, TREE_DAYS, -1)
            )
        mean, error = np.exp(logs.clip(-_LARGEST_LOG, _LARGEST_LOG))
        return inputs.usual * mean, SPREAD_PER_ERROR * error
