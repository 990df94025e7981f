"""The light step: a small network applies today's sales to a base forecast."""

import numpy as np
import onnxruntime

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.observation import SoFar
from shelfcast.models.core.forecasting.base_forecast import BaseForecast
from shelfcast.models.core.forecasting.forecast import LEVELS, Forecast
from shelfcast.models.core.forecasting.intraday_inputs import intraday_inputs
from shelfcast.models.core.forecasting.restating import (
    in_larger_units,
    under_one_offer,
    while_on_sale,
)
from shelfcast.models.core.kernels import FloatCube, Floats, OutCube, kernel

# The key in the ONNX file's metadata that names its inputs, with commas between them.
INPUTS_KEY = "inputs"
LARGEST_INPUT = 6
# So many rows stay in the processor's cache.
_ROWS_PER_RUN = 496
_TINY = np.float32(1e-9)


class Intraday:
    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self._session = session
        self.inputs: list[str] = session.get_modelmeta().custom_metadata_map[INPUTS_KEY].split(",")

    def apply(self, base: BaseForecast, today: SoFar) -> Forecast:
        base, today = under_one_offer(base, while_on_sale(today))
        today, unit = in_larger_units(base, today)
        count, trait = len(base.baseline), base.trait()
        inputs = stacked(intraday_inputs(base, today), self.inputs)
        quantiles = np.empty((len(LEVELS), HORIZON_DAYS, count), np.float32)
        daily, calendar = np.empty((2, HORIZON_DAYS, count), np.float32)
        causes, lasts = base.cause_logs(), lasts_of(base)
        for start in range(0, count, _ROWS_PER_RUN):
            part = slice(start, start + _ROWS_PER_RUN)
            steps, mean = base.of(part).steps()
            given = {
                "inputs": inputs[:, part],
                "steps": steps,
                "mean": mean,
                "lasts": lasts[:, part],
            }
            found, daily[:, part], surprises = self._session.run(None, given)
            _add_up(found, trait["in_pieces"][part], start, quantiles)
            known = base.baseline[part] * np.exp(causes[..., part].sum(axis=0))
            calendar[:, part] = np.where(mean > _TINY, mean / known, 1)
            causes[2:, :, part] += surprises
        np.exp(causes, out=causes)
        large = np.flatnonzero(unit > 1)
        for values in (quantiles, daily, causes[2]):
            values[..., large] *= unit[large]
        return Forecast(quantiles.T, daily.T, base.baseline, calendar.T, *(c.T for c in causes))


def whole_day(steps: Array, in_pieces: Array) -> Array:
    """[LEVELS, rows]: today's quantiles before any of it has passed, from the steps of one day."""
    quantiles = np.empty_like(steps)
    _add_up(steps, in_pieces, 0, quantiles)
    return quantiles[:, 0]


def lasts_of(base: BaseForecast) -> Array:
    """[2, rows]: for how many days today's promotion lasts, and its price cut."""
    trait = base.trait()
    return np.stack([trait["promoted_days"], trait["cut_days"]])


def stacked(inputs: dict[str, Array], names: list[str]) -> Array:
    """[names, rows]"""
    matrix: Array = np.stack([inputs[name] for name in names], dtype=np.float32)
    return matrix.clip(-LARGEST_INPUT, LARGEST_INPUT, out=matrix)


@kernel
def _add_up(steps: FloatCube, in_pieces: Floats, first: int, out: OutCube) -> None:
    """Quantiles that never cross, into the rows from `first`. Demand that comes `in_pieces` has
    whole quantiles, so those are drawn towards whole numbers."""
    total, lower = np.zeros(steps.shape[::2], np.float32), np.empty(len(in_pieces), np.float32)
    for day in range(out.shape[1]):
        lower[:] = 0
        for level in range(len(out)):
            step, sums, line = steps[level, day], total[level], out[level, day, first:]
            for row in range(len(lower)):
                value = sums[row] = sums[row] + max(step[row], np.float32(0))
                # A smooth, rising curve that stays close to each whole number.
                off = value - np.rint(value)
                pull = np.float32(1) - np.float32(16) * (off * off) * (off * off)
                line[row] = lower[row] = max(value - off * pull * in_pieces[row], lower[row])
