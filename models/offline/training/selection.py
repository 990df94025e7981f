"""Choices that are made on validation days: the last days of the history, held out."""

from dataclasses import dataclass, field

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.training.examples import Examples
from shelfcast.models.offline.training.fitting import Model, open_shares
from shelfcast.models.offline.training.groups import GENERAL, GROUPS

_WINDOWS = (1, 3, 7)
_MOST_EXAMPLES = 30_000
# A smaller change in the loss than this share is taken for chance.
_MARGIN = 0.001


@dataclass(frozen=True)
class Choices:
    groups: frozenset[str] = GENERAL
    # How far the weights move from the starting bundle's towards the newly fitted ones.
    trust: float = 0.5
    metrics: dict[str, float] = field(default_factory=dict)
    # The network as it would have been before the validation days.
    trial: Model | None = None


class Validation:
    def __init__(self, examples: Examples, seed: int) -> None:
        # Drawn by weight, so that each example counts the same.
        chances = examples.weight / examples.weight.sum(dtype=np.float64)
        count = min(len(examples), _MOST_EXAMPLES)
        drawn = np.random.default_rng(seed).choice(len(examples), count, p=chances / chances.sum())
        self.examples = examples = examples.take(drawn)
        length = open_shares(examples).cumsum(axis=1)
        self._is_whole = (examples.exposure.cumsum(axis=1) > 0.95 * length) & (length > 0)
        self._demand = examples.sold.cumsum(axis=1)

    @property
    def has_sales(self) -> bool:
        return bool((self._demand[:, 0] * self._is_whole[:, 0]).any())

    def loss(self, p80: Array) -> float:
        """Twice the pinball loss per unit sold, as a mean over window lengths."""
        days = np.array(_WINDOWS) - 1
        weight = (self._is_whole / self.examples.volume[:, None])[:, days]
        error = (self._demand - p80)[:, days]
        losses = (np.maximum(0.8 * error, -0.2 * error) * weight).sum(axis=0, dtype=np.float64)
        sold = (self._demand[:, days] * weight).sum(axis=0, dtype=np.float64)
        return float(np.mean(2 * losses[sold > 0] / sold[sold > 0])) if sold.any() else np.inf

    def loss_of(self, model: Model) -> float:
        return self.loss(model.p80(self.examples))

    def coverage(self, p80: Array) -> float:
        """Of the first day's windows."""
        return float((self._demand <= p80)[self._is_whole[:, 0], 0].mean())


def choose_groups(model: Model, validation: Validation) -> tuple[Model, dict[str, float]]:
    """Try the model without each group in turn. Also returns the share by which each lowers the
    loss."""
    best, gains = validation.loss_of(model), {}
    for name in reversed([name for name in GROUPS if name in model.groups]):
        without = model.keeping(model.groups - {name})
        loss = validation.loss_of(without)
        gains[name] = loss / max(best, 1e-9) - 1
        if gains[name] < (_MARGIN if GROUPS[name].particular else -_MARGIN):
            model, best = without, loss
    return model, gains
