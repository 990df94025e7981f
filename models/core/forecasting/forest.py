"""Serves a bundle's daily models, and keeps their results for as long as their inputs stand."""

from typing import Annotated

import numpy as np
import onnxruntime

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.lags import by_day
from shelfcast.models.core.forecasting.seasonal import seasonal
from shelfcast.models.core.forecasting.tree_inputs import TREE_DAYS, TreeInputs
from shelfcast.models.core.kernels import Of, kernel
from shelfcast.models.core.state.columns import Column, Columns

_LARGEST_LOG = 6
# onnxruntime rounds otherwise in the lines that do not fill a vector.
_LINES_AT_ONCE = 16
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
# A normal distribution's standard deviation over its mean absolute error.
SPREAD_PER_ERROR = np.float32(1.25)


class Forest:
    """Gives each day's mean, and the error of the sum up to that day."""

    def __init__(self, session: onnxruntime.InferenceSession, inputs: list[str]) -> None:
        self._session, self._inputs = session, inputs

    def predict(self, brief: Briefing) -> tuple[Array, Array]:
        """[TREE_DAYS, rows] each: the daily units and spread of a `Voice`, for whole, open days."""
        inputs = TreeInputs(brief, seasonal(brief))
        lines = inputs.usual.size
        padded = np.arange(-(-lines // _LINES_AT_ONCE) * _LINES_AT_ONCE) % lines
        days, rows = np.unravel_index(padded, inputs.usual.shape)
        found = self._session.run(None, {"inputs": inputs.matrix(self._inputs, days, rows)})
        logs = np.array(found)[:, :lines].reshape(2, TREE_DAYS, -1)
        mean, error = np.exp(logs.clip(-_LARGEST_LOG, _LARGEST_LOG))
        return inputs.usual * mean, SPREAD_PER_ERROR * error


class _Results(Columns):
    # 0 before the first result.
    fingerprint = Column("fingerprint", np.uint64)
    daily = Column("daily", np.float32, TREE_DAYS)
    spread = Column("spread", np.float16, TREE_DAYS)


class ForestCache:
    """The trees run for a row when its briefing has changed: after midnight, a new price or a late
    sale. A kept result is the same to the bit as a new one, so this is no state and is not saved.
    """

    def __init__(self) -> None:
        self._forest: Forest | None = None
        self._results = _Results("")

    def predict(self, forest: Forest, rows: Array, brief: Briefing) -> tuple[Array, Array]:
        if forest is not self._forest:
            self._forest, self._results = forest, _Results("")
        brief = brief.packed()
        results, fingerprints = self._results, _fingerprints(brief)
        results.grow(int(rows.max(initial=-1)) + 1)
        stale = np.flatnonzero(results.fingerprint[rows] != fingerprints)
        if len(stale):
            # numpy adds up a lone row in another order.
            stale = np.resize(stale, max(len(stale), 2))
            (daily, spread), which = forest.predict(brief.take(stale)), rows[stale]
            results.daily[which], results.spread[which] = daily.T, spread.T
            results.fingerprint[which] = fingerprints[stale]
        return by_day(results.daily[rows]), by_day(results.spread[rows])


def _fingerprints(brief: Briefing) -> Array:
    """A hash of each row's bits, never 0."""
    total = np.zeros(len(brief.today), np.uint64)
    for values in brief.arrays():
        _absorb(np.atleast_2d(values).view(np.uint32), total)
    total[total == 0] = 1
    return total


@kernel
def _absorb(
    words: Annotated[Array, Of(np.uint32, 2)], total: Annotated[Array, Of(np.uint64, written=True)]
) -> None:
    for line in range(len(words)):
        for row in range(len(total)):
            mixed = (total[row] ^ np.uint64(words[line, row])) * _GOLDEN_RATIO
            total[row] = mixed ^ (mixed >> np.uint64(32))
