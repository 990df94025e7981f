"""Replays history through the core, and sets what it forecast beside what then sold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS, HORIZON_DAYS
from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.forecasting.forecast import level_index
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.shard.playback import MODEL_DAYS
from shelfcast.models.core.shard.scoring import in_chunks
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.evaluation.ablations import ABLATIONS
from shelfcast.models.offline.evaluation.outcomes import with_outcomes
from shelfcast.models.offline.evaluation.silences import open_bits, without_silent_days
from shelfcast.models.offline.evaluation.stops import (
    Stop,
    day_number,
    first_useful_day,
    last_seen,
    replay_to_stops,
    wall_clock,
)
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import LOCAL_TIME, History

MAX_WINDOWS = 30_000_000
# The least that is replayed, however large the chain.
WARM_UP = timedelta(days=2 * HISTORY_DAYS)
QUANTILES = {"p50": 0.5, "p80": 0.8, "p95": 0.95}


@dataclass(frozen=True)
class Trial:
    """A window runs from one of `hours` on a day from `first` to the end of its `days`-th day."""

    first: date
    hours: Sequence[float] = (0, 14)
    days: Sequence[int] = (1, 3)
    ablations: bool = False

    def stops(self, history: History) -> list[Stop]:
        if not history.first_day < self.first <= history.last_day:
            raise ShelfcastError(
                f"The history runs from {history.first_day} to {history.last_day}, so a backtest "
                f"cannot start on {self.first}. Choose a day after the first, and up to the last."
            )
        if not all(1 <= days <= HORIZON_DAYS for days in self.days):
            raise ShelfcastError(f"A window is 1 to {HORIZON_DAYS} days long.")
        days = range(day_number(self.first), day_number(history.last_day) + 1)
        stops = [(day, hour) for day in days for hour in sorted(set(self.hours))]
        if (
            windows := len(last_seen(history, date.max)) * len(stops) * len(self.days)
        ) > MAX_WINDOWS:
            raise ShelfcastError(
                f"This backtest has {windows:,} windows, and the limit is {MAX_WINDOWS:,}. "
                "Start it later, or take fewer stores."
            )
        return stops


def backtest(
    history: History,
    forecaster: Forecaster,
    trial: Trial,
    on_progress: Callable[[float], object] = lambda share: None,
) -> pl.DataFrame:
    """One row per store-item, `as_of` (store-local) and `days`: the forecast, then the outcome."""
    stops = trial.stops(history)
    # An item that has been off the shelves for months is still forecast.
    longest_gone = last_seen(history, trial.first).sort()[0]
    start = max(history.first_day, min(trial.first - WARM_UP, longest_gone))
    start = min(start, first_useful_day(history, trial.first))
    warming: list[Stop] = [(day, 23.75) for day in range(day_number(start), stops[0][0])]
    shard, frames = Shard(outputs=False), []
    for stop, rows in replay_to_stops(shard, history, warming + stops, start):
        # The model joins as it does in `bootstrap`.
        if stop[0] >= stops[0][0] - 1 - MODEL_DAYS:
            shard.scoring.forecaster = forecaster
        if stop >= stops[0]:
            for chunk in in_chunks(rows):
                frames += _windows(shard, chunk, stop, trial)
        on_progress((stop[0] - warming[0][0]) / (stops[-1][0] - warming[0][0]))
    if not frames:
        raise ShelfcastError(f"Nothing was on sale from {trial.first}. Choose another day.")
    return without_silent_days(with_outcomes(pl.concat(frames, how="diagonal"), history), history)


def _windows(shard: Shard, rows: Array, stop: Stop, trial: Trial) -> list[pl.DataFrame]:
    world, scoring, seen = shard.world, shard.scoring, observe(shard.world, rows)
    heavy, today = cache(lambda: scoring.heavy_step(rows, seen)), scoring.today(rows)
    base, outside = scoring.base(rows), scoring.ensemble.outside
    forecast = scoring.light_step(rows, base, today)
    curves = {name: forecast.quantiles[..., level_index(q)] for name, q in QUANTILES.items()}
    curves["mean"] = forecast.daily.cumsum(axis=1)
    if len(outside.blocks):
        theirs = outside.ahead(rows)[0].T
        theirs[:, 0] *= np.maximum(1 - seen.elapsed, 0)
        curves["outside_mean"] = theirs.cumsum(axis=1)
        ours = scoring.light_step(rows, heavy().base(with_outside=False), today)
        curves["mean_no_outside"] = ours.daily.cumsum(axis=1)
    for name, ablation in ABLATIONS.items() if trial.ablations else ():
        if ablation.hide:
            other = scoring.heavy_step(rows, ablation.hide(seen)).base()
        else:
            other = base if ablation.learnt else heavy().base(learnt=False)
        found = scoring.light_step(rows, other, ablation.hide_today(today))
        curves[name] = found.quantiles[..., level_index(0.8)]
    head = pl.DataFrame(world.ids(rows))
    head = head.with_columns(as_of=pl.lit(wall_clock(stop)).cast(LOCAL_TIME))
    return [
        head.with_columns(
            days=pl.lit(days, pl.Int8),
            open_bits=open_bits(seen.is_open[:, :days]),
            holiday=seen.plan.holiday[:, :days].sum(axis=1) > 0,
            **{name: values[:, days - 1].astype(np.float64) for name, values in curves.items()},
        ).fill_nan(None)
        for days in sorted(set(trial.days))
    ]
