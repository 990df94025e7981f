"""The loss and the training loop."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap

import numpy as np
import torch
from torch import Tensor

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS, level_index
from shelfcast.models.core.forecasting.forecaster import id_numbers
from shelfcast.models.offline.training.examples import Examples
from shelfcast.models.offline.training.groups import GROUPS, IDS, inputs_kept, inputs_named
from shelfcast.models.offline.training.network import Network, Outputs

BATCH = 512
P80 = level_index(0.8)
_LEVELS = torch.tensor(LEVELS, dtype=torch.float32)[:, None, None]
_LEVEL_WEIGHTS = (1 + 2 * (torch.arange(len(LEVELS)) == P80)[:, None, None]) / (len(LEVELS) + 2)
_HORIZONS = torch.arange(1.0, HORIZON_DAYS + 1)[:, None]
_STAGE_WEIGHTS = torch.tensor([0.04, 0.04, 0.14])[:, None, None]
# A window is learnt from only if this much of its demand could show.
_LEAST_SEEN = 0.7
_ID_DROPOUT = 0.25
_NOISE, _BLUR = 0.04, 0.7
# From a week ago to today, for the store's sales and for the chain's.
_EVIDENCE_NOISE = torch.tensor([0.12, 0.12, 0.12, 0.12, 0.12, 0.1, 0.05, 0.03]).repeat(2)[:, None]
# Together these single out an item and a day, which all its stores share. Blurring them stops
# the network from memorising what happened next.
_TELLTALES = (
    *(f"plan.{name}" for name in ("volume", "purchases", "evidence", "age", "scatter")),
    *(f"plan.{name}" for name in ("usual_cut", "usual_promotion", "price_movement", "elasticity")),
    *(f"plan.{name}" for name in ("uplift", "deal_days", "department", "rank", "stockpiled")),
    "chain.stores",
)


@dataclass(frozen=True)
class Recipe:
    steps: int
    rate: float
    # The pull towards 0, and towards the weights that training started from.
    decay: float = 0.0
    loyalty: float = 0.0
    # Scales all the noise that is added to the inputs.
    noise: float = 1.0
    # The penalty on a promotion's surprise that outlasts it.
    discipline: float = 0.0
    # How often an example hides each group, so that the network can be tried without it.
    group_dropout: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class Model:
    network: Network
    groups: frozenset[str]
    item_keys: Array
    store_keys: Array

    def inputs(self, examples: Examples, which: Array | slice) -> list[Tensor]:
        features = torch.from_numpy(examples.features[which]).float().T.contiguous()
        pairs = ((self.item_keys, examples.item_key), (self.store_keys, examples.store_key))
        ids = (id_numbers(known, keys[which]) * (IDS in self.groups) for known, keys in pairs)
        return [features, *map(torch.from_numpy, ids)]

    def keeping(self, groups: Iterable[str]) -> "Model":
        return Model(self.network, frozenset(groups), self.item_keys, self.store_keys)

    def prepared(self) -> Network:
        """The network, blind to the groups that this model leaves out."""
        self.network.kept[:, 0] = torch.from_numpy(inputs_kept(self.network.layout, self.groups))
        return self.network

    def p80(self, examples: Examples) -> Array:
        """[examples, HORIZON_DAYS], in levels."""
        p80: Array = self.predict(examples)[0][P80].T
        return p80

    @torch.no_grad()
    def predict(self, examples: Examples) -> tuple[Array, Array]:
        """Quantiles and daily units in levels, with examples last."""
        network = self.prepared()
        parts = (slice(start, start + BATCH) for start in range(0, len(examples), BATCH))
        found = [network(*self.inputs(examples, part)) for part in parts]
        return np.dstack([each.quantiles for each in found]), np.hstack([e.daily[2] for e in found])


def open_shares(examples: Examples) -> Array:
    """[examples, HORIZON_DAYS]: the share of each day's trading that is still to come."""
    shares: Array = examples.features[:, inputs_named(examples.layout, ["given.open"])]
    return shares.astype(np.float32)


def loss_of(
    quantiles: Tensor,
    stages: Tensor,
    sold: Tensor,
    exposure: Tensor,
    is_open: Tensor,
    volume: Tensor,
) -> Tensor:
    """Pinball loss on cumulative demand, and Poisson loss on each stage's days. What an empty shelf
    hid is filled in with the network's own expectation, so it pulls in neither direction."""
    sold, horizons = torch.minimum(sold, 40 * volume) * (is_open > 0), _HORIZONS[: len(sold)]
    seen = (exposure / is_open.clamp(min=1e-4)).clamp(max=1) * (is_open > 0)
    demand = (sold + stages[-1].detach() * (1 - seen)).cumsum(0)
    length = is_open.cumsum(0)
    usable = ((seen * is_open).cumsum(0) > _LEAST_SEEN * length) & (seen > 0)
    error = demand - quantiles
    pinball = ((error * _LEVELS + (-error).relu()) * _LEVEL_WEIGHTS).sum(0)
    pinball = pinball * (usable / horizons**0.8 / length.clamp(min=0.15) ** 0.6)
    expected, weights = stages * seen, _STAGE_WEIGHTS[-len(stages) :]
    poisson = ((expected - sold * (expected + 1e-5).log()) * weights).sum(0) / horizons**0.7
    # What is left of today would otherwise count for too little.
    poisson = poisson / length.clamp(0.15, 1) ** 0.8
    return ((pinball + poisson).sum(0) / volume).mean()


def stepping(
    network: torch.nn.Module,
    recipe: Recipe,
    losses: Iterable[Tensor],
    last_rate: float = 0.05,
    largest_gradient: float = 1,
) -> Iterator[float]:
    """Take a step on each of the recipe's `losses`, and yield its rate. That rises to the recipe's,
    and then falls to the share `last_rate` of it."""
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=recipe.decay, fused=True)
    for step, loss in enumerate(losses):
        done = step / recipe.steps
        rate = recipe.rate * min(0.05 + done * 12, 1 + last_rate - done)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(network.parameters(), largest_gradient, foreach=True)
        optimizer.step()
        yield rate


def descend(network: torch.nn.Module, recipe: Recipe, losses: Iterable[Tensor]) -> None:
    """Take a step on each of the recipe's `losses`, and end on an average of the last weights."""
    weights = [parameter.detach() for parameter in network.parameters()]
    first, averages = ([each.clone() for each in weights] for _ in range(2))
    for step, rate in enumerate(stepping(network, recipe, losses)):
        if step % 4 == 0:
            for weight, start, average in zip(weights, first, averages, strict=True):
                weight.lerp_(start, 4 * rate * recipe.loyalty)
                average.lerp_(weight, min(25 / recipe.steps, 1))
    for weight, average in zip(weights, averages, strict=True):
        weight.copy_(average)


def batches(weight: Array, recipe: Recipe, shape: tuple[int, ...] = (BATCH,)) -> Array:
    """[steps, *shape] of examples, drawn by their weight."""
    chances, rng = weight.astype(np.float64), np.random.default_rng(recipe.seed)
    return rng.choice(len(weight), (recipe.steps, *shape), p=chances / chances.sum())


def fit(
    model: Model,
    examples: Examples,
    recipe: Recipe,
    teacher: Array | None = None,
    on_progress: Callable[[float], object] = lambda share: None,
) -> None:
    """Train the network in place. `teacher` is a P80 to lean towards, like `Model.p80`'s; NaN
    where it has none."""
    network = model.prepared()
    torch.manual_seed(recipe.seed)
    noise, is_open = _noise(examples, recipe), open_shares(examples)
    evidence = np.flatnonzero(inputs_named(examples.layout, ("given.sold", "given.chain_sold")))
    running, continues = (
        np.flatnonzero(inputs_named(examples.layout, [name]))
        for name in ("own.is_running", "sequel.continues")
    )
    hidden = [inputs_named(examples.layout, GROUPS[name].features) for name in sorted(model.groups)]

    def loss_on(step: int, batch: Array) -> Tensor:
        on_progress(step / recipe.steps)
        features, item, store = model.inputs(examples, batch)
        has_ended = features[running] * (features[continues] == 0)
        features[: len(noise)] += noise * torch.randn(len(noise), BATCH)
        features[evidence] *= 1 + recipe.noise * _EVIDENCE_NOISE * torch.randn(
            len(evidence), BATCH
        ).clamp(-3, 3)
        for inputs in hidden if recipe.group_dropout else ():
            features[inputs] *= torch.rand(BATCH) > recipe.group_dropout
        outputs = network(
            features, *(ids * (torch.rand(BATCH) > _ID_DROPOUT) for ids in (item, store))
        )
        *days, volume = (
            torch.from_numpy(np.ascontiguousarray(values[batch].T))
            for values in (examples.sold, examples.exposure, is_open, examples.volume)
        )
        loss = loss_of(outputs.quantiles, outputs.daily, days[0], days[1], days[2], volume)
        if recipe.discipline:
            correction = outputs.factors[3:].log().sum(0)
            loss = loss + recipe.discipline * (correction**2 * has_ended).sum(0).mean()
        if teacher is not None:
            loss = loss + _distance(outputs, torch.from_numpy(teacher[batch].T), volume)
        return loss

    descend(network, recipe, starmap(loss_on, enumerate(batches(examples.weight, recipe))))


def _distance(outputs: Outputs, teacher: Tensor, volume: Tensor) -> Tensor:
    p80 = outputs.quantiles[P80]
    teacher = torch.where(teacher.isnan(), p80.detach(), teacher)
    # About the curvature of the pinball loss itself, so both have a like say.
    squares = (p80 - teacher) ** 2 / (2 * p80.detach() + 0.2)
    return 0.4 * ((squares / _HORIZONS).sum(0) / volume).mean()


def _noise(examples: Examples, recipe: Recipe) -> Tensor:
    """[inputs, 1]: the standard deviation of the noise on the encoder's inputs, the first."""
    layout = examples.layout
    count = sum(n for name, n in layout.items() if name.startswith(("plan.", "own.", "chain.")))
    sample = examples.features[:: len(examples) // 20_000 + 1, :count].astype(np.float32)
    blur = _BLUR * sample.std(axis=0) * inputs_named(layout, _TELLTALES)[:count]
    return torch.tensor(recipe.noise * (_NOISE + blur), dtype=torch.float32)[:, None]
