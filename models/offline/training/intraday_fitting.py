"""Trains the light step."""

import numpy as np
import torch
from torch import Tensor

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.intraday import lasts_of
from shelfcast.models.offline.training.fitting import Recipe, batches, descend, loss_of
from shelfcast.models.offline.training.intraday_examples import DAYS, IntradayExamples
from shelfcast.models.offline.training.intraday_network import IntradayNetwork


def intraday_loss(
    network: IntradayNetwork, examples: IntradayExamples, batch: Array, noise: float = 0
) -> Tensor:
    base = examples.base.of(batch)
    inputs, sold, exposure, volume = (
        torch.from_numpy(np.ascontiguousarray(values[batch].T, np.float32))
        for values in (examples.inputs, examples.sold, examples.exposure, examples.volume)
    )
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
