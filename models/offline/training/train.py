"""From a history to a bundle: collect, choose on validation days, then fit on all days."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import torch

from shelfcast.models.core.forecasting.bundle import INTRADAY, Bundle
from shelfcast.models.offline.evaluation.stops import day_number, first_useful_day
from shelfcast.models.offline.training.boosting import boost, can_boost, daily_network, widening
from shelfcast.models.offline.training.examples import Examples, MidnightSample, collect
from shelfcast.models.offline.training.export import completed, new_model, to_bundle
from shelfcast.models.offline.training.fitting import BATCH, Model, Recipe, fit
from shelfcast.models.offline.training.groups import GROUPS
from shelfcast.models.offline.training.intraday_fitting import tuned_intraday
from shelfcast.models.offline.training.selection import Choices, Validation, choose_groups
from shelfcast.models.offline.training.weighing import WITHOUT_TREES, Weights, usual_weights, weigh
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History

LEAST_DAYS = 7
MOST_STEPS = 5_000
_VALIDATION_DAYS = 14
_LEAST_FOR_CHOOSING = 3_000
_FEW_EXAMPLES = 50_000
_LEAST_TRUST, _USUAL_TRUST = 0.1, 0.75
_FEW_ITEM_DAYS, _FEW_DAYS = 20_000, 300
_STEPS = 2_000
_PASSES = 5
_RATE = 2e-3
_LOYALTY = 0.5
Progress = Callable[[float], object]


@contextmanager
def small_matrices() -> Iterator[None]:
    """One thread is the fastest for them, and gives the same weights on every run."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def train(
    history: History,
    until: date | None = None,
    *,
    start: Bundle | None = None,
    steps: int = MOST_STEPS,
    seed: int = 0,
    on_progress: Progress = lambda share: None,
) -> Bundle:
    """Learn from the days before `until`, starting at the weights of `start` or of the starter.

    So what a history cannot teach, such as displays in a chain that records none, is still known.
    """
    until = min(until or date.max, history.last_day + timedelta(days=1))
    days = (until - first_useful_day(history, until)).days
    if days < LEAST_DAYS:
        raise ShelfcastError(
            f"Training takes at least {LEAST_DAYS} days, and the history has {max(days, 0)} before "
            f"{until}. Until there are more, the starter model serves."
        )

    def part(first: float, last: float) -> Progress:
        return lambda share: on_progress(first + (last - first) * share)

    first_day, start = until - timedelta(days=days), start or Bundle.read()
    held_from = day_number(until) - min(max(_VALIDATION_DAYS, days // 10), days // 4)
    sample = MidnightSample(paired_from=held_from)
    examples = collect(
        history, until, start=first_day, midnights=sample, seed=seed, on_progress=part(0, 0.25)
    )
    if examples is None or not examples.sold.any():
        raise ShelfcastError(f"The history has no sales to learn from before {until}.")
    recipe, trees, voices = _recipe(examples, days, steps, seed), None, WITHOUT_TREES
    with small_matrices():
        choices = _choose(examples, days, held_from, start, recipe, part(0.25, 0.4))
        if _has_learnt(start, examples, held_from):
            # Those days would favour the starting bundle, and the network over the other voices.
            choices = replace(choices, trust=_USUAL_TRUST, trial=None)
        untrained = new_model(examples, choices.groups, start, seed)
        model = deepcopy(untrained)
        fit(model, examples, recipe, None, part(0.4, 0.75))
        model, count = _between(untrained, model, choices.trust), len(examples)
        model.network.widen(widening(days) ** choices.trust)
        del examples
        if sample.midnights and can_boost(sample.midnights, days):
            voices = _voices(sample, start, choices.trial, days, seed)
            on_progress(0.8)
            trees = boost(sample.midnights, days, seed)
        on_progress(0.9)
        plain = to_bundle(model, {}, {}, voices, start.files.get(INTRADAY))
        intraday = tuned_intraday(history, plain, (first_day, until), seed)
    on_progress(1)
    training = {
        "first_day": first_day.isoformat(),
        "until": until.isoformat(),
        "examples": count,
        "steps": recipe.steps,
        "seed": seed,
        "started_from": start.name,
        "trust": choices.trust,
    }
    return completed(plain, training, choices.metrics, trees, intraday)


def _has_learnt(start: Bundle, examples: Examples, day: int) -> bool:
    """Whether the starting bundle was trained on these stores on that day."""
    learnt = start.manifest.training.get("real", start.manifest.training)
    first, until = (learnt.get(name, "") for name in ("first_day", "until"))
    stores = np.array(learnt.get("store_keys", examples.store_key), np.uint64)
    is_within = first <= str(np.datetime64(day, "D")) < until
    return bool(is_within and np.isin(np.unique(examples.store_key), stores).mean() > 0.5)


def _voices(
    sample: MidnightSample, start: Bundle, trial: Model | None, days: int, seed: int
) -> Weights:
    """The daily network stands in for itself and the trees."""
    midnights, paired = sample.midnights, sample.paired
    assert midnights
    usual = usual_weights(len(midnights), days)
    if not trial and start.manifest.voices.keys() == usual.keys():
        return start.manifest.voices
    if not (paired and trial):
        return usual
    earlier = midnights.before(int(paired.day.min()))
    if not can_boost(earlier, days):
        return usual
    later = midnights.take(np.arange(len(midnights) - len(paired), len(midnights)))
    quantiles, daily = (values * paired.level for values in trial.predict(paired))
    trees = daily_network(earlier, days, seed).predict(later.inputs)
    return weigh(later, (quantiles, daily), trees, usual)


def _recipe(examples: Examples, days: int, most_steps: int, seed: int) -> Recipe:
    """Stores repeat each other, so how much there is to learn goes by distinct item-days."""
    item_days = len(np.unique(examples.item_key ^ examples.day.astype(np.uint64)))
    breadth = float(np.clip(np.sqrt(item_days / _FEW_ITEM_DAYS), 1, 4))
    steps = min(most_steps, round(_STEPS * breadth), _PASSES * len(examples) // BATCH + 10)
    # Years of a few items teach much too, and leave less room to memorise.
    breadth = max(breadth, min(days / _FEW_DAYS, 2.5))
    loyalty = _LOYALTY / breadth**1.5
    return Recipe(steps, _RATE * breadth**0.5, loyalty=loyalty, noise=1 / breadth, seed=seed)


def _choose(
    examples: Examples, days: int, first: int, start: Bundle, recipe: Recipe, on_progress: Progress
) -> Choices:
    """The days from `first` on are held out."""
    earlier = examples.before(first)
    if len(earlier) < _LEAST_FOR_CHOOSING or examples.day.max() < first:
        return Choices()
    validation = Validation(examples.take(examples.day >= first), recipe.seed)
    if not validation.has_sales:
        return Choices()

    eligible = [name for name, group in GROUPS.items() if days >= group.least_days]
    untrained = new_model(earlier, eligible, start, recipe.seed)
    model = deepcopy(untrained)
    brief = replace(recipe, steps=min(recipe.steps, _STEPS) // 2 + 1, group_dropout=0.15)
    fit(model, earlier, brief, None, on_progress)
    model, gains = choose_groups(model, validation)
    trust = min((0.5, 0.75, 1), key=lambda t: validation.loss_of(_between(untrained, model, t)))

    as_started = untrained.keeping(name for name, kept in start.manifest.groups.items() if kept)
    loss_at_start = validation.loss_of(as_started)
    has_gained = validation.loss_of(_between(untrained, model, trust)) < loss_at_start
    if not has_gained and len(earlier) < _FEW_EXAMPLES:
        # A small history that taught nothing should leave the model almost as it was.
        model, trust = model.keeping(as_started.groups), _LEAST_TRUST

    trial = _between(untrained, model, trust)
    p80 = trial.p80(validation.examples)
    metrics = {
        "validation_p80_loss": validation.loss(p80),
        "validation_p80_coverage": validation.coverage(p80),
        "validation_p80_loss_at_start": loss_at_start,
        **{f"gain_from_{name}": gain for name, gain in gains.items()},
    }
    return Choices(model.groups, trust, {k: round(v, 5) for k, v in metrics.items()}, trial)


def _between(before: Model, after: Model, share: float) -> Model:
    """Weights part of the way from one to the other: an ensemble at the cost of one network."""
    model = deepcopy(after)
    for mixed, old in zip(model.network.parameters(), before.network.parameters(), strict=True):
        mixed.data.lerp_(old.data, 1 - share)
    return model
