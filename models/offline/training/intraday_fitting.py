"""Trains the light step."""

from datetime import date, timedelta

import numpy as np
import torch
from torch import Tensor

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS
from shelfcast.models.core.forecasting.bundle import INTRADAY, Bundle
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.forecasting.intraday import lasts_of
from shelfcast.models.offline.training.fitting import BATCH, Recipe, batches, descend, loss_of
from shelfcast.models.offline.training.intraday_examples import (
    DAYS,
    IntradayExamples,
    collect_intraday,
)
from shelfcast.models.offline.training.intraday_network import IntradayNetwork
from shelfcast.schemas.history import History

NOISE = 0.12
_TUNING_DAYS, _TUNING_STEPS, _PASSES = timedelta(182), 600, 25
_LEAST_EXAMPLES, _MOST_EXAMPLES = 5_000, 150_000


def intraday_loss(
    network: IntradayNetwork, examples: IntradayExamples, batch: Array, noise: float = 0
) -> Tensor:
    base = examples.base.of(batch)
    wanted = [examples.names.index(name) for name in network.names]
    inputs, sold, exposure, volume = (
        torch.from_numpy(np.ascontiguousarray(values[batch].T, np.float32))
        for values in (examples.inputs, examples.sold, examples.exposure, examples.volume)
    )
    inputs = inputs[wanted]
    steps, mean, lasts = map(torch.from_numpy, (*base.steps(DAYS), lasts_of(base)))
    is_open = (mean > 0).float()
    is_open[0] *= 1 - inputs[network.place["elapsed"]]
    steps, daily, surprises = network(inputs, steps, mean, lasts, noise)
    stages = torch.stack([mean * is_open * surprises[0].exp(), daily])
    return loss_of(steps.cumsum(1), stages, sold, exposure, is_open, volume)


def fit_intraday(network: IntradayNetwork, examples: IntradayExamples, recipe: Recipe) -> None:
    """In place. The recipe's `noise` is the standard deviation of that on each input."""
    torch.manual_seed(recipe.seed)
    drawn = batches(examples.weight, recipe)
    descend(network, recipe, (intraday_loss(network, examples, b, recipe.noise) for b in drawn))


def tuned_intraday(
    history: History, bundle: Bundle, days: tuple[date, date], seed: int
) -> bytes | None:
    """The bundle's light step, moved towards how this history's hours foretell its days. With too
    few times of day it stays the bundle's own, if there is one.

    The bundle should have no trees, which fit their own days so well that little seems left to
    learn from a morning.
    """
    if history.lines.is_empty():
        return bundle.files.get(INTRADAY)
    first = max(days[0], days[1] - _TUNING_DAYS)
    start = max(days[0], first - timedelta(HISTORY_DAYS))
    examples = collect_intraday(
        history, Forecaster(bundle), (first, days[1]), start=start, most=_MOST_EXAMPLES, seed=seed
    )
    if examples is None or len(examples) < _LEAST_EXAMPLES:
        return bundle.files.get(INTRADAY)
    network = IntradayNetwork.from_onnx(bundle.intraday)
    steps = min(_TUNING_STEPS, _PASSES * len(examples) // BATCH)
    fit_intraday(network, examples, Recipe(steps, 2e-3, loyalty=0.5, noise=NOISE, seed=seed))
    return network.to_onnx()
