"""Training rows, from the same core that serves: features at midnight, demand as it then came."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.evidence import Pooled
from shelfcast.models.core.demand.observation import Observation, observe
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.features import Features
from shelfcast.models.core.forecasting.memory import Recall
from shelfcast.models.core.forecasting.spikes import without_spikes
from shelfcast.models.core.forecasting.tree_inputs import TREE_DAYS
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state.prices import is_named
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.models.offline.training.midnights import VOLUME_POWER, Midnights, balanced
from shelfcast.models.offline.training.sampling import Outcomes, draw
from shelfcast.schemas.history import History

MAX_EXAMPLES = 450_000
_MAX_MIDNIGHTS = 240_000
_PROMOTION_START_WEIGHT = 3


@dataclass(frozen=True)
class Examples:
    layout: dict[str, int]
    features: Array  # [examples, inputs]
    # [examples, HORIZON_DAYS]: demand in levels, and the share of each day in which it could show.
    sold: Array
    exposure: Array
    # [examples]
    level: Array
    volume: Array  # in levels: a steadier scale for the loss where the level lags behind
    weight: Array
    day: Array
    item_key: Array
    store_key: Array

    def __len__(self) -> int:
        return len(self.day)

    @property
    def daily_units(self) -> Array:
        units: Array = self.level * self.volume + 0.1
        return units

    def take(self, which: Array) -> "Examples":
        return Examples(self.layout, *(getattr(self, f.name)[which] for f in fields(self)[1:]))

    def before(self, day: int) -> "Examples":
        """As they would be had the history ended before `day`."""
        kept = self.take(self.day < day)
        known = kept.day[:, None] + np.arange(HORIZON_DAYS) < day
        return replace(kept, sold=kept.sold * known, exposure=kept.exposure * known)

    @classmethod
    def concat(cls, parts: Sequence["Examples"]) -> "Examples":
        columns = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)[1:])
        return cls(parts[0].layout, *columns)


class MidnightSample:
    """Draws the daily models' examples. From `paired_from` on, it also keeps the same rows as the
    network sees them, in `paired`, so that the voices can be compared."""

    def __init__(self, paired_from: int) -> None:
        self._paired_from = paired_from
        self._taken: list[tuple[Briefing, Array, Array, Array]] = []
        self._pairs: list[tuple[Array, Examples]] = []
        self.midnights: Midnights | None = None
        self.paired: Examples | None = None

    def add(self, shard: Shard, rows: Array, day: int, chance: Array) -> None:
        seen, recall = _observed(shard, rows)
        brief = Briefing.of(seen, recall).packed()
        self._taken.append((brief, rows, chance, seen.item_key))
        if day >= self._paired_from:
            self._pairs.append((rows, _unlabelled(seen, recall, chance)))

    def label(self, outcomes: Array, first_day: int) -> None:
        if self._taken:
            briefs, *others = zip(*self._taken, strict=True)
            brief, (rows, chance, items) = Briefing.concat(briefs), map(np.concatenate, others)
            ahead = brief.today.astype(np.intp) - first_day + np.arange(TREE_DAYS)[:, None]
            sold, exposure = outcomes[:, rows, ahead]
            self.midnights = Midnights(brief, sold, exposure, chance, items)
        if self._pairs:
            self.paired = Examples.concat([_labelled(*p, outcomes, first_day) for p in self._pairs])
        self._taken, self._pairs = [], []


def _observed(shard: Shard, rows: Array) -> tuple[Observation, Recall]:
    seen = without_spikes(shard.world, observe(shard.world, rows).as_at_midnight())
    return seen, shard.scoring.ensemble.memory.recall(rows)


def collect(
    history: History,
    until: date,
    *,
    start: date | None = None,
    most: int = MAX_EXAMPLES,
    midnights: MidnightSample | None = None,
    seed: int = 0,
    on_progress: Callable[[float], object] = lambda share: None,
) -> Examples | None:
    """About `most` examples from the days before `until`; None if there are none. It also
    fills `midnights`."""
    rng, start = np.random.default_rng(seed), start or history.first_day
    days = np.arange(day_number(start), day_number(until) + 1)
    # A day's weather arrives as it begins, and daily totals only as it ends.
    stops = [(int(day), 0.25 * history.lines.is_empty()) for day in days]

    shard = Shard(outputs=False)
    world, taken, learnt = shard.world, [], len(days)
    closed = Outcomes(world, int(days[0]))
    for (day, _), rows in replay_to_stops(shard, history, stops, start, until):
        closed.note_yesterday(day, rows)
        on_progress((day - days[0]) / len(days))
        if day >= days[-1] or not len(rows):
            continue
        stress = _stress(world)
        if midnights is not None:
            drawn, chance = draw(world, rows, _MAX_MIDNIGHTS / learnt, rng, stress)
            if len(drawn):
                midnights.add(shard, drawn, day, chance / stress[drawn])
        drawn, chance = draw(world, rows, most / learnt, rng, stress)
        if len(drawn):
            seen, recall = _observed(shard, drawn)
            seen = replace(seen, pooled=_thinned(seen, rng))
            taken.append((drawn, _unlabelled(seen, recall, chance / stress[drawn])))
    if not taken:
        return None

    outcomes = closed.table(len(days) + HORIZON_DAYS)
    if midnights is not None:
        midnights.label(outcomes, int(days[0]))
    examples = Examples.concat([_labelled(*each, outcomes, int(days[0])) for each in taken])
    useful = examples.exposure.sum(axis=1) > 0
    return _balanced(examples.take(useful)) if useful.any() else None


def _balanced(examples: Examples) -> Examples:
    return replace(examples, weight=balanced(examples.weight, examples.item_key))


def _stress(world: World) -> Array:
    """Per row: a promotion's first two days are rare, and are when a wrong forecast costs most."""
    history = world.prices.history
    earlier = is_named(history.offer[:, 2:5]).any(axis=1)
    today = is_named(world.prices.plan(np.arange(len(world.rows)), 1).offer[:, 0])
    return np.where(today & ~earlier, _PROMOTION_START_WEIGHT, 1)


def _thinned(seen: Observation, rng: np.random.Generator) -> Pooled:
    """The chain's evidence with stores dropped at random, so that the network serves one store as
    well as a thousand, and survives a pool that is down."""
    pooled, count = seen.pooled, len(seen.today)
    others = np.maximum(pooled.stores.max(axis=1), 1)
    left = np.where(rng.random(count) < 0.25, np.rint(others ** rng.random(count)), others)
    left *= rng.random(count) > 0.06
    share = np.repeat((left / others)[:, None], pooled.sold.shape[1], axis=1)
    stores = np.rint(pooled.stores * share)
    # A purchase stays with the chance of its store; the stores that stay differ from the rest too.
    size = np.minimum(np.nan_to_num(seen.line_size, nan=1), 2)[:, None]
    spread = 0.2 * np.sqrt((1 - share) / np.maximum(left, 1)[:, None])
    luck = np.exp(spread * rng.normal(size=share.shape) - spread**2 / 2)

    def sample(sold: Array) -> Array:
        purchases = np.ceil(sold / size).astype(np.int64)
        kept: Array = rng.binomial(purchases, share) * sold / np.maximum(purchases, 1) * luck
        return kept

    return replace(
        pooled,
        stores=stores,
        sold=sample(pooled.sold),
        baseline=pooled.baseline * share,
        recent_sold=sample(pooled.recent_sold),
        recent_baseline=pooled.recent_baseline * share,
    )


def _unlabelled(seen: Observation, recall: Recall, chance: Array) -> Examples:
    features, unknown = Features(seen, recall=recall), np.empty((len(chance), 0))
    recent = (seen.sold[:, :3].sum(axis=1) + features.level) / (
        seen.exposure[:, :3].sum(axis=1) + 1
    )
    volume = np.maximum(recent / features.level, 1)
    return Examples(
        features.layout,
        np.ascontiguousarray(features.matrix.T, np.float16),
        unknown,
        unknown,
        features.level,
        volume,
        ((features.level * volume + 0.1) ** VOLUME_POWER / chance).astype(np.float32),
        seen.today,
        seen.item_key,
        seen.store_key,
    )


def _labelled(rows: Array, examples: Examples, outcomes: Array, first_day: int) -> Examples:
    days = (examples.day - first_day)[:, None] + np.arange(HORIZON_DAYS)
    sold, exposure = outcomes[:, rows[:, None], days]
    return replace(examples, sold=sold / examples.level[:, None], exposure=exposure)
