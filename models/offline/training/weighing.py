"""The weights that a bundle's voices start with, chosen on days that the trial models never saw."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.own_voices import own_panel, prior_of
from shelfcast.models.core.forecasting.seasonal import seasonal
from shelfcast.models.offline.training.fitting import P80
from shelfcast.models.offline.training.midnights import Midnights

Weights = dict[str, float]
# A network that knows nothing of the retailer needs the plain voices most.
WITHOUT_TREES = {"network": 0.33, "seasonal": 0.49, "recent": 0.18}
_WITH_TREES = {"network": 0.42, "trees": 0.55, "seasonal": 0.02, "recent": 0.01}
# With this many midnights, or days, the trees get half of their full weight.
_FEW_MIDNIGHTS, _SHORT_HISTORY = 4_000, 20
# With this many held-out days, what they show counts as much as the usual weights.
_FEW_DAYS = 30
_DAYS, _STEPS, _LEAST = 3, (2.5, 2.5, 1.6, 1.6, 1.25), 0.005


def usual_weights(midnights: int, days: int) -> Weights:
    share = midnights / (midnights + _FEW_MIDNIGHTS) * days / (days + _SHORT_HISTORY)
    return _between(WITHOUT_TREES, _WITH_TREES, share)


def weigh(
    held_out: Midnights, network: tuple[Array, Array], trees: tuple[Array, Array], usual: Weights
) -> Weights:
    """The least P80 loss over one to three days, found one voice at a time. `network` and
    `trees` are as `own_panel` takes them."""
    brief = held_out.brief
    panel = own_panel(brief, seasonal(brief), network, trees)
    panel, demand = panel.first(_DAYS), held_out.sold[:_DAYS].cumsum(axis=0)
    seen, length = (values[:_DAYS].cumsum(axis=0) for values in (held_out.exposure, brief.is_open))
    counts = (seen > 0.95 * length) * held_out.weight / held_out.inputs.scale

    def loss(weights: Weights) -> float:
        error = demand - panel.mix(panel.shares((prior_of(weights), 1)))[0][P80]
        return float((np.maximum(0.8 * error, -0.2 * error) * counts).sum(dtype=np.float64))

    best = usual
    for step in _STEPS:
        for name in usual:
            tries = (_summing_to_1(best | {name: best[name] * by}) for by in (step, 1 / step))
            best = min(best, *tries, key=loss)
    days = len(np.unique(brief.today))
    return _between(usual, best, days / (days + _FEW_DAYS))


def _summing_to_1(weights: Weights) -> Weights:
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def _between(before: Weights, after: Weights, share: float) -> Weights:
    mixed = {name: (1 - share) * before.get(name, 0) + share * after[name] for name in after}
    return {name: round(max(weight, _LEAST), 3) for name, weight in mixed.items()}
