"""Serves a bundle's daily models."""

import numpy as np
import onnxruntime

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.seasonal import Seasonal
from shelfcast.models.core.forecasting.tree_inputs import TREE_DAYS, TreeInputs

_LARGEST_LOG = 6
# A normal distribution's standard deviation over its mean absolute error.
SPREAD_PER_ERROR = np.float32(1.25)


class Forest:
    """Gives each day's mean, and the error of the sum up to that day."""

    def __init__(self, session: onnxruntime.InferenceSession, inputs: list[str]) -> None:
        self._session, self._inputs = session, inputs

    def predict(self, brief: Briefing, simple: Seasonal) -> tuple[Array, Array]:
        """[TREE_DAYS, rows] each: the daily units and spread of a `Voice`, for whole, open days."""
        inputs = TreeInputs(brief, simple)
        days, rows = np.indices(inputs.usual.shape).reshape(2, -1)
        found = self._session.run(None, {"inputs": inputs.matrix(self._inputs, days, rows)})
        logs = np.array(found).reshape(2, TREE_DAYS, -1)
        mean, error = np.exp(logs.clip(-_LARGEST_LOG, _LARGEST_LOG))
        return inputs.usual * mean, SPREAD_PER_ERROR * error
