"""Training rows, taken from the same core that serves: features now, demand as it then came."""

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
from shelfcast.models.core.forecasting.spikes import without_spikes
from shelfcast.models.core.forecasting.tree_inputs import TREE_DAYS
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state.prices import is_named
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.models.offline.training.midnights import VOLUME_POWER, Midnights, balanced
from shelfcast.schemas.history import History

MAX_EXAMPLES = 450_000
_MAX_MIDNIGHTS = 160_000
_PROMOTION_START_WEIGHT = 3
_TRADING_HOURS = ((7, 13), (12, 16), (14, 22))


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
        self._pairs: list[tuple[Array, Examples, Array]] = []
        self.midnights: Midnights | None = None
        self.paired: Examples | None = None

    def add(self, shard: Shard, rows: Array, day: int, chance: Array) -> None:
        seen = _observed(shard.world, rows)
        brief = Briefing.of(seen, shard.scoring.ensemble.memory.recall(rows)).packed()
        self._taken.append((brief, rows, chance, seen.item_key))
        if day >= self._paired_from:
            self._pairs.append((rows, *_unlabelled(seen, chance)))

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


def _observed(world: World, rows: Array) -> Observation:
    return without_spikes(world, observe(world, rows))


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
    hours = np.full((len(days), 1), 0.25 * history.lines.is_empty())
    if not history.lines.is_empty():
        drawn = [rng.integers(*span, len(days)) for span in _TRADING_HOURS]
        hours = np.sort(np.column_stack([hours, *drawn]), axis=1)
    stops = sorted({(int(d), float(h)) for d, each in zip(days, hours, strict=True) for h in each})
    stops = [stop for stop in stops if stop < (days[-1], 1)]

    shard = Shard(outputs=False)
    world, taken, learnt = shard.world, [], len(days)
    closed: dict[int, list[tuple[Array, Array, Array]]] = {}
    for (day, hour), rows in replay_to_stops(shard, history, stops, start, until):
        if hour < 1:
            closed.setdefault(day - 1, []).append((rows, *yesterday(world, rows)))
            on_progress((day - days[0]) / len(days))
        if day >= days[-1] or not len(rows):
            continue
        # Midnight is one stop in four, but as important as the rest together.
        share = 1 if hours.shape[1] == 1 else 0.4 if hour < 1 else 0.2
        stress = _stress(world)
        appeal = np.sqrt(world.baseline.usual_level(slice(None)) + 0.2) * stress
        if midnights is not None and hour < 1:
            chance = np.minimum(_MAX_MIDNIGHTS / learnt * appeal[rows] / appeal.sum(), 1)
            if (chosen := rng.random(len(rows)) < chance).any():
                midnights.add(shard, rows[chosen], day, (chance / stress[rows])[chosen])
        chance = np.minimum(most * share / learnt * appeal[rows] / appeal.sum(), 1)
        chosen = rng.random(len(rows)) < chance
        if chosen.any():
            seen = _observed(world, rows[chosen])
            seen = replace(seen, pooled=_thinned(seen, rng))
            taken.append((rows[chosen], *_unlabelled(seen, (chance / stress[rows])[chosen])))
    if not taken:
        return None

    outcomes = np.zeros((2, len(world.rows), len(days) + HORIZON_DAYS), np.float32)
    for day, parts in closed.items():
        for rows, *values in parts if day >= days[0] else ():
            outcomes[:, rows, day - days[0]] = values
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


def yesterday(world: World, rows: Array) -> tuple[Array, Array]:
    """Its demand and exposure."""
    verdict, places = world.judge(rows)
    sold, exposure = world.history(rows, verdict, places, world.today(rows, verdict, places))
    return sold[:, 1].copy(), exposure[:, 1].copy()


def _thinned(seen: Observation, rng: np.random.Generator) -> Pooled:
    """The chain's evidence with stores dropped and today's part held up, at random, so that the
    network serves one store as well as a thousand, and survives a slow pool."""
    pooled, count = seen.pooled, len(seen.today)
    others = np.maximum(pooled.stores.max(axis=1), 1)
    left = np.where(rng.random(count) < 0.25, np.rint(others ** rng.random(count)), others)
    left *= rng.random(count) > 0.06
    share = np.repeat((left / others)[:, None], pooled.sold.shape[1], axis=1)
    stores = np.rint(pooled.stores * share)
    share[:, 0] *= np.where(rng.random(count) < 0.08, rng.choice([0, 0.5, 0.8], count), 1)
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


def _unlabelled(seen: Observation, chance: Array) -> tuple[Examples, Array]:
    """Examples that hold what had been seen of today, and the share of today that was left."""
    features = Features(seen)
    recent = (seen.sold[:, :3].sum(axis=1) + features.level) / (
        seen.exposure[:, :3].sum(axis=1) + 1
    )
    volume = np.maximum(recent / features.level, 1)
    examples = Examples(
        features.layout,
        np.ascontiguousarray(features.matrix.T, np.float16),
        seen.sold[:, 0].copy(),
        seen.exposure[:, 0].copy(),
        features.level,
        volume,
        ((features.level * volume + 0.1) ** VOLUME_POWER / chance).astype(np.float32),
        seen.today,
        seen.item_key,
        seen.store_key,
    )
    return examples, np.maximum(1 - seen.elapsed, 0)


def _labelled(
    rows: Array, examples: Examples, left_of_today: Array, outcomes: Array, first_day: int
) -> Examples:
    days = (examples.day - first_day)[:, None] + np.arange(HORIZON_DAYS)
    sold, exposure = outcomes[:, rows[:, None], days]
    rest = np.maximum(exposure[:, 0] - examples.exposure, 0)
    exposure[:, 0] = np.minimum(rest, left_of_today)
    # A day's total also covers hours that were already gone.
    sold[:, 0] = np.maximum(sold[:, 0] - examples.sold, 0) * exposure[:, 0] / np.maximum(rest, 1e-6)
    return replace(examples, sold=sold / examples.level[:, None], exposure=exposure)
