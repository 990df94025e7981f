"""What the light step learns from: a base forecast, the trade so far, and what then sold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import SoFar
from shelfcast.models.core.forecasting.base_forecast import BaseForecast
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.forecasting.intraday import stacked
from shelfcast.models.core.forecasting.intraday_inputs import intraday_inputs
from shelfcast.models.core.forecasting.restating import under_one_offer, while_on_sale
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.models.offline.training.midnights import VOLUME_POWER, balanced
from shelfcast.models.offline.training.sampling import Outcomes, draw
from shelfcast.schemas.history import History

DAYS = 7
# One stop in each of these spans of hours a day. Daily totals come just before the last one ends.
_HOURS = ((5, 11), (10, 14), (13, 17), (16, 22), (21, 24))
_LAST_MOMENT = 23.99
_PROMOTION_START_WEIGHT = 3


@dataclass(frozen=True)
class IntradayExamples:
    names: list[str]
    base: BaseForecast
    inputs: Array  # [examples, names]
    # [examples, DAYS]: demand from then on, and the share of each day in which it could show.
    sold: Array
    exposure: Array
    # [examples]
    volume: Array  # units a day, as a scale for the loss
    weight: Array

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def daily_units(self) -> Array:
        return self.volume

    @classmethod
    def concat(cls, parts: Sequence["IntradayExamples"]) -> "IntradayExamples":
        def joined(each: Sequence[object], first: int) -> list[Array]:
            columns = zip(*(list(vars(one).values())[first:] for one in each), strict=True)
            return [np.concatenate(column) for column in columns]

        base = BaseForecast(*joined([part.base for part in parts], 0))
        return cls(parts[0].names, base, *joined(parts, 2))


def collect_intraday(
    history: History,
    forecaster: Forecaster,
    days: tuple[date, date],
    *,
    start: date | None = None,
    most: int,
    seed: int = 0,
) -> IntradayExamples | None:
    """About `most` examples from the first of `days` until the second; None if there are none.
    The replay begins at `start`."""
    rng, (first, end) = np.random.default_rng(seed), map(day_number, days)
    stops = {(day, 0.0) for day in range(first, end + 1)}
    for day in range(first, end):
        stops |= {(day, min(rng.integers(*span) + 1.0, _LAST_MOMENT)) for span in _HOURS}
    shard = Shard(outputs=False)
    world, scoring, taken = shard.world, shard.scoring, []
    closed = Outcomes(world, first)
    for (day, hour), rows in replay_to_stops(shard, history, sorted(stops), start, days[1]):
        scoring.forecaster = forecaster
        if not hour:
            closed.note_yesterday(day, rows)
            continue
        rows, chance = draw(world, rows, most / (end - first) / len(_HOURS), rng)
        if len(rows):
            today = _with_fewer_stores(scoring.today(rows), rng)
            taken.append((day, rows, scoring.base(rows), today, chance))

    outcomes = closed.table(end - first + DAYS)
    parts = [
        _labelled(base, today, chance, *outcomes[:, rows, day - first : day - first + DAYS])
        for day, rows, base, today, chance in taken
    ]
    if not parts:
        return None
    examples = IntradayExamples.concat(parts)
    items = np.concatenate([world.id_hashes(rows)[1] for _, rows, *_ in taken])
    useful = examples.weight * (examples.exposure.sum(axis=1) > 0)
    return replace(examples, weight=balanced(useful, items)) if useful.any() else None


def _labelled(
    base: BaseForecast, today: SoFar, chance: Array, sold: Array, exposure: Array
) -> IntradayExamples:
    base, restated = under_one_offer(base, while_on_sale(today))
    inputs = intraday_inputs(base, restated)
    rest = np.maximum(exposure[:, 0] - today.exposure, 0)
    exposure[:, 0] = np.minimum(rest, np.maximum(1 - today.elapsed, 0))
    # A day's total that had yet to arrive also covers hours that were already gone.
    share = np.where(today.exposure > 0, 1, exposure[:, 0] / np.maximum(rest, 1e-6))
    sold[:, 0] = np.maximum(sold[:, 0] - today.sold, 0) * share
    usual = np.maximum(base.baseline, base.steps(DAYS)[1].mean(axis=0))
    volume = np.maximum((today.sold + usual) / (today.exposure + 1), usual) + 0.1
    starts = (inputs["promoted"] > inputs["was_promoted"]) * (_PROMOTION_START_WEIGHT - 1) + 1
    # A sure forecast has a small loss, which an error of the same size would double.
    weight = volume**VOLUME_POWER * starts / chance / np.exp(inputs["spread"] / 2).clip(0.3, 1)
    names = list(inputs)
    return IntradayExamples(names, base, stacked(inputs, names).T, sold, exposure, volume, weight)


def _with_fewer_stores(today: SoFar, rng: np.random.Generator) -> SoFar:
    """The other stores' sales of today are held up at random, as by a slow pool."""
    pooled = today.pooled
    share = np.ones_like(pooled.sold)
    share[:, 0] = np.where(rng.random(len(share)) < 0.08, rng.choice([0, 0.5], len(share)), 1)
    measures = ("sold", "baseline", "recent_sold", "recent_baseline")
    late = {name: getattr(pooled, name) * share for name in measures}
    return replace(today, pooled=replace(pooled, **late))
