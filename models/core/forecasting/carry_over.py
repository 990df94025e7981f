"""How much of the network's recent error carries over into the days ahead."""

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.forecasting.anchor import log_ratio
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

_CAUSES = ("yesterday", "lasting", "promotion")
# The numbers below are judgements. A memory is the share of its sums that outlasts a day.
_LASTING_MEMORY, _PROMOTION_MEMORY = 0.93, 0.7
# An error is shrunk by this many days of demand and one purchase; a lasting one, 6 times as much.
_PRIOR_DAYS, _LASTING_PRIORS = 0.3, 6
_FADE = np.stack([0.6 ** np.arange(HORIZON_DAYS), np.ones(HORIZON_DAYS)]).astype(np.float32)
_LEARNING_RATE = 1.5
_LOWEST, _HIGHEST = np.array([-0.3, 0, 0]), 0.8
# Fewer rows than this are too few to learn much from in a day.
_FEW_ROWS = 200


class _Residuals(Columns):
    # Sold and expected: lately off promotion, and in the running promotion.
    lasting = Column("lasting", np.float32, 2)
    promotion = Column("promotion", np.float32, 2)
    # The log of sold over expected for each cause, shrunk by the amount of evidence.
    logs = Column("logs", np.float16, len(_CAUSES))


class _Weights(Columns):
    weight = Column("weight", np.float64)


class CarryOver(Part):
    """A linear regression of each day's error on earlier errors. Its weights start at 0, since the
    network has already weighed the same sales."""

    def __init__(self) -> None:
        self.residuals = _Residuals("residuals", Per.STORE_ITEM)
        self.weights = _Weights("carry_over", size=len(_CAUSES))

    def factor(self, rows: Array, seen: Observation) -> Array:
        """[rows, HORIZON_DAYS]. A promotion's part ends with the promotion."""
        parts = self.residuals.logs[rows] * self.weights.weight.astype(np.float32)
        logs = _FADE.T @ parts[:, :2].T
        running = np.flatnonzero(parts[:, 2])
        lasts = np.logical_and.accumulate(seen.plan.promo[running] > 0, axis=1)
        logs[:, running] += lasts.T * parts[running, 2]
        factor: Array = np.exp(logs).T
        return factor

    def learn(
        self, rows: Array, seen: Observation, sold: Array, expected: Array, share: float
    ) -> None:
        """`sold` and `expected` are yesterday's, and 0 where it could not be seen."""
        state, promoted = self.residuals, seen.past.promo[:, 1] > 0
        scale = np.maximum(expected, seen.baseline)
        causes = state.logs[rows].astype(np.float64)
        causes[:, 2] *= promoted
        known = expected > 0
        if known.any():
            errors = np.clip((sold - expected) / scale, -1, 2)
            pace = share * known.sum() / (known.sum() + _FEW_ROWS * share)
            self._step(causes[known], errors[known], np.sqrt(scale[known]), pace)

        day = np.column_stack([sold, expected])
        state.lasting[rows] = _LASTING_MEMORY * state.lasting[rows] + day * ~promoted[:, None]
        running = _PROMOTION_MEMORY * state.promotion[rows] + day
        state.promotion[rows] = running * promoted[:, None]
        prior = _PRIOR_DAYS * scale + np.minimum(np.nan_to_num(seen.line_size, nan=1), 1)
        lasting, promotion = state.lasting[rows].T, state.promotion[rows].T
        logs = [
            log_ratio(sold, expected, prior) * ~promoted,
            log_ratio(lasting[0], lasting[1], _LASTING_PRIORS * prior),
            # Only a gain is carried, so that ending a promotion can never raise a forecast.
            np.maximum(log_ratio(promotion[0], promotion[1], prior), 0),
        ]
        state.logs[rows] = np.clip(np.column_stack(logs), -1, 1)

    def _step(self, causes: Array, errors: Array, weights: Array, pace: float) -> None:
        """Rows whose causes have the same signs are pooled into one weighted sample."""
        from river import optim  # A second of scipy, which only midnight needs.

        cells = (np.sign(causes).astype(np.intp) + 1) @ 3 ** np.arange(len(_CAUSES))
        # What the whole day had in common is the calibration's to learn.
        errors = errors - np.average(errors, weights=weights)
        values = np.column_stack([np.ones(len(errors)), errors, causes]) * weights[:, None]
        totals = sum_by(cells, values / weights.sum(), 3 ** len(_CAUSES))
        # river's LinearRegression cannot be given stored weights, so its loss and step are used.
        loss, descent = optim.losses.Squared(), optim.SGD(_LEARNING_RATE * pace)
        learnt = self.weights.weight.copy()
        for cell in totals[totals[:, 0] > 0]:
            mass, error, sample = cell[0], cell[1] / cell[0], cell[2:] / cell[0]
            descent.step(learnt, loss.gradient(error, (learnt * sample).sum()) * mass * sample)
        self.weights.weight[:] = np.clip(learnt, _LOWEST, _HIGHEST)
