"""Notices when a store's forecasts have become worse, or lean one way."""

import numpy as np
import polars as pl

from shelfcast.models.core.alerts import alerts
from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.state.columns import Column, Columns, Per, shift_days
from shelfcast.models.core.state.part import Part

WATCHED_DAYS = 28
# Judgements, like the rest. The newest days are left out of what counts as usual.
_LEAST_DAYS, _NEWEST_DAYS = 10, 3
# In units of the store's own usual variation from day to day.
_TOLERANCE, _THRESHOLD, _LARGEST_SCORE = 0.7, 8.0, 5
_LEAST_VARIATION = 0.06
_MESSAGES = (
    "Sales have moved away from their forecasts: the last day sold {:.0%} of what was expected.",
    "Forecast errors have grown: on the last day they were {:.0%} of what was expected.",
)


class _Watched(Columns):
    # The day being summed, its rows so far, and their sold, expected and absolute error.
    day = Column("day", np.int32, fill=-1)
    rows = Column("rows", np.int32)
    sums = Column("sums", np.float64, 3)
    # Lag order; NaN before the first day and the last alert.
    bias = Column("bias", np.float32, WATCHED_DAYS, np.nan)
    error = Column("error", np.float32, WATCHED_DAYS, np.nan)


class Drift(Part):
    """Runs river's Page-Hinkley test afresh over each store's last days, so none is stored."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.stores = _Watched("drift", Per.STORE)

    def learn(self, rows: Array, today: Array, sold: Array, expected: Array) -> pl.DataFrame | None:
        """A store is judged once all its rows have come. Returns alerts."""
        world, watched = self._world, self.stores
        count, stores = len(world.stores), world.rows.store[rows]
        begun = watched.day[stores] != today
        watched.rows[stores[begun]] = watched.sums[stores[begun]] = 0
        watched.day[stores] = today
        values = np.column_stack([sold, expected, np.abs(sold - expected)])
        watched.sums[:] += sum_by(stores, values, count)
        arrived = np.bincount(stores, minlength=count)
        watched.rows[:] += arrived.astype(np.int32)
        complete = (arrived > 0) & (watched.rows >= np.bincount(world.rows.store, minlength=count))
        judged = np.flatnonzero(complete & (watched.sums[:, 1] > 0))

        total_sold, total_expected, error = watched.sums[judged].T
        shares = (total_sold / total_expected, error / total_expected)
        found: dict[int, str] = {}
        for series, share, mode, message in zip(
            (watched.bias, watched.error), shares, ("both", "up"), _MESSAGES, strict=True
        ):
            shift_days(series, judged, np.log(share + 0.1))
            for place in _drifted(series[judged, ::-1], mode):
                advice = message.format(share[place]) + " If it lasts, train a new model."
                found.setdefault(int(judged[place]), advice)
        if not found:
            return None
        drifted = np.array(list(found))
        watched.bias[drifted] = watched.error[drifted] = np.nan
        subjects = {
            "store_id": world.stores.ids_of(drifted),
            "at": world.stores.as_of[drifted],
            "message": list(found.values()),
        }
        return alerts("drift", pl.DataFrame(subjects))


def _drifted(days: Array, mode: str) -> list[int]:
    """Places in [stores, days], which has the oldest first."""
    places = np.flatnonzero(~np.isnan(days[:, -_LEAST_DAYS]))
    days = days[places]
    known = ~np.isnan(days)
    earlier, usual = days[:, :-_NEWEST_DAYS], known[:, :-_NEWEST_DAYS]
    mean = earlier.mean(axis=1, keepdims=True, where=usual)
    variation = earlier.std(axis=1, keepdims=True, where=usual, mean=mean)
    scores = np.where(known, days - mean, 0) / np.maximum(variation, _LEAST_VARIATION)
    # One odd day, such as a holiday, is not drift.
    scores = scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
    # The test adds up what lies beyond the tolerance on one side. Mostly all of that is too little.
    apart = scores - scores.cumsum(axis=1) / np.maximum(known.cumsum(axis=1), 1)
    beyond = np.maximum(np.stack([apart, -apart]) - _TOLERANCE, 0).sum(axis=2).max(axis=0)
    doubtful = np.flatnonzero(beyond >= _THRESHOLD - 1)
    return [int(places[n]) for n in doubtful if _test_fires(scores[n, known[n]], mode)]


def _test_fires(scores: Array, mode: str) -> bool:
    from river.drift import PageHinkley  # Most of a second, so only when it is needed.

    test = PageHinkley(_LEAST_DAYS, _TOLERANCE, _THRESHOLD, mode=mode)
    for score in scores.tolist():
        test.update(score)
    return test.drift_detected
