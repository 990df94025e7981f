"""Boosted trees on the network's inputs. They teach the starter, which serves no trees."""

import lightgbm
import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.levers import PAST_DAYS
from shelfcast.models.offline.training.examples import Examples
from shelfcast.models.offline.training.fitting import open_shares
from shelfcast.models.offline.training.groups import GENERAL, inputs_kept

_WINDOW_DAYS = (1, 3)
LEAST_EXAMPLES = 5_000
_MOST_EXAMPLES = 120_000
_TREES = 200
_SETTINGS = {
    "objective": "quantile",
    "alpha": 0.8,
    "learning_rate": 0.08,
    "num_leaves": 48,
    "min_data_in_leaf": 80,
    "feature_fraction": 0.25,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


def teach(examples: Examples) -> Array:
    """[examples, HORIZON_DAYS]: the trees' P80 for some lengths of window, else NaN."""
    teacher = np.full((len(examples), HORIZON_DAYS), np.nan, np.float32)
    for days in _WINDOW_DAYS:
        teacher[:, days - 1] = _Trees(examples, days).p80(examples)
    return teacher


class _Trees:
    """The P80 of demand until the end of the `days`-th day."""

    def __init__(self, examples: Examples, days: int, seed: int = 0) -> None:
        self._days = days
        length = self._length(examples)
        seen = examples.exposure[:, :days].sum(axis=1)
        usable = np.flatnonzero(seen > 0.9 * length)
        # The heaviest examples are always taken, and the others by lot.
        weight = examples.weight[usable] * length[usable] ** 0.5
        chance = np.minimum(_MOST_EXAMPLES * weight / max(weight.sum(), 1e-9), 1)
        drawn = np.random.default_rng(seed).random(len(usable)) < chance
        chosen = examples.take(usable[drawn])
        pace = chosen.sold[:, :days].sum(axis=1) / seen[usable[drawn]] / chosen.volume
        self._booster = None
        if len(chosen) >= LEAST_EXAMPLES:
            data = lightgbm.Dataset(self._inputs(chosen), pace, weight=(weight / chance)[drawn])
            self._booster = lightgbm.train(_SETTINGS | {"seed": seed}, data, _TREES)

    def p80(self, examples: Examples) -> Array:
        """[examples], in levels. NaN if there were too few examples to learn from."""
        if self._booster is None:
            return np.full(len(examples), np.nan, np.float32)
        pace = np.maximum(
            np.asarray(self._booster.predict(self._inputs(examples), num_threads=1)), 0
        )
        p80: Array = pace * self._length(examples) * examples.volume
        return p80.astype(np.float32)

    def _length(self, examples: Examples) -> Array:
        length: Array = open_shares(examples)[:, : self._days].sum(axis=1)
        return np.maximum(length, 1e-3)

    def _inputs(self, examples: Examples) -> Array:
        """Whatever varies by day is cut down to yesterday, today and the window."""
        columns, start = [examples.volume[:, None]], 0
        kept = inputs_kept(examples.layout, GENERAL)
        for name, size in examples.layout.items():
            values = examples.features[:, start : start + size]
            start += size
            if not kept[start - 1] or name == "given.weekday":
                continue
            if size >= HORIZON_DAYS:
                today = {"day": PAST_DAYS, "lever": PAST_DAYS + 1}.get(name.partition(".")[0], 0)
                values = values[:, max(today - 2, 0) : today + self._days]
            elif name in ("given.sold", "given.chain_sold"):
                exposure = examples.features[:, start : start + size].astype(np.float32)
                values = (values + np.float32(0.1)) / (exposure + 0.1)
            elif name.startswith("given."):
                values = values[:, -2:]
            columns.append(values)
        return np.hstack(columns, dtype=np.float32)
