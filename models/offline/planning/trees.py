"""Boosted trees that turn features into P50 and P80, as multiples of the rule's estimate.

P50 is the average of three models, each blind to a third of history. Their errors on the thirds
they never saw teach a small fourth model how far above P50 the 80th percentile lies.
With few independent promotions to learn from, P50 stays near the rule.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, sum_by

_FOLDS = 3
_SHARED = {
    "verbosity": -1,
    # Its threads spin while they wait for each other, which is ruinous on a busy machine.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "max_bin": 63,
    "lambda_l2": 10,
    "cat_smooth": 50,
    "max_cat_threshold": 16,
}
# On a log scale, Huber's loss finds nearly the median in far fewer rounds than absolute error.
_MIDDLE = {
    "objective": "huber",
    "alpha": 0.3,
    "num_iterations": 400,
    "learning_rate": 0.09,
    "num_leaves": 63,
    "feature_fraction": 0.2,
}
_SPREAD = {
    "objective": "quantile",
    "alpha": 0.8,
    "num_iterations": 80,
    "learning_rate": 0.1,
    "num_leaves": 8,
    "min_data_in_leaf": 200,
}
# Nothing that dates a row, or the spread would learn which third was too low.
_SPREAD_FEATURES = ("base", "basis", "uplift", "depth", "on_ad", "on_display", "days", "presence")
# Accuracy is weighted by volume; a power below 1 keeps slow movers from being ignored.
_VOLUME_POWER = 0.85
_HALF_LIFE_DAYS = 730
# A correction counts half with this many independent promotions. One slope needs fewer than trees.
_HALF_TRUST_SLOPE, _HALF_TRUST_TREES = 20, 60


@dataclass(frozen=True)
class Estimates:
    """`importance` is each feature's share of what the trees gained."""

    p50: Array
    p80: Array
    importance: dict[str, float]


def estimate(
    examples: pl.DataFrame,
    units: Array,
    start: Array,
    campaign: Array,
    wanted: pl.DataFrame,
    on_progress: Callable[[float], None],
) -> Estimates:
    """Learn from the features, `units` and `start` of past promotions; estimate those `wanted`.

    Examples with the same `campaign` number share their luck, so they are one piece of evidence.
    """
    words = [name for name, dtype in examples.schema.items() if dtype == pl.String]
    known, asked = (_matrix(frame, examples, words) for frame in (examples, wanted))
    known_scale, scale = (frame["rule"].to_numpy() + 1 for frame in (examples, wanted))
    target = np.log((units + 1) / known_scale)
    weight = known_scale**_VOLUME_POWER * 0.5 ** ((start.max() - start) / _HALF_LIFE_DAYS)
    known_excess, excess = _excess_uplift(examples, wanted, target, weight)
    settings = _SHARED | _MIDDLE | {"min_data_in_leaf": int(np.clip(len(units) // 100, 5, 100))}
    data = lightgbm.Dataset(
        known,
        target + known_excess,
        weight=weight / weight.mean(),
        categorical_feature=[examples.columns.index(name) for name in words],
        params=settings,
    )

    unseen, middle, gains = np.zeros(len(units)), np.zeros(len(asked)), np.zeros(examples.width)
    for seed, held_out in enumerate(np.array_split(np.argsort(start, kind="stable"), _FOLDS)):
        rest = np.setdiff1d(np.arange(len(units)), held_out)
        model = lightgbm.train(settings | {"seed": seed}, data.subset(rest.tolist()))
        unseen[held_out] = _predict(model, known[held_out])
        middle += _predict(model, asked) / _FOLDS
        gains += model.feature_importance("gain")
        on_progress((seed + 1) / _FOLDS)

    evidence = _effective_count(campaign, weight)
    in_slope, in_trees = (_trust(evidence, half) for half in (_HALF_TRUST_SLOPE, _HALF_TRUST_TREES))
    unseen = in_trees * unseen - in_slope * known_excess
    middle = in_trees * middle - in_slope * excess

    columns = [examples.columns.index(name) for name in _SPREAD_FEATURES]
    errors = lightgbm.Dataset(
        np.column_stack([known[:, columns], unseen + np.log(known_scale)]),
        target - unseen,
        params=_SHARED,
    )
    spread = _predict(
        lightgbm.train(_SHARED | _SPREAD, errors),
        np.column_stack([asked[:, columns], middle + np.log(scale)]),
    )
    # Errors that lean one way must not squeeze P80 down onto P50.
    narrowest = np.diff(np.quantile(target - unseen, [0.5, 0.8])) / 3
    p50, p80 = (
        np.maximum(np.exp(middle + up) * scale - 1, 0) for up in (0, spread.clip(narrowest))
    )
    shares = gains / max(gains.sum(), 1e-9)
    return Estimates(p50, p80, dict(zip(examples.columns, shares.tolist(), strict=True)))


def _excess_uplift(
    examples: pl.DataFrame, wanted: pl.DataFrame, target: Array, weight: Array
) -> tuple[Array, Array]:
    """How much of each one's distance from the usual uplift is noise, going by past sales.

    Early examples have had few promotions to take an uplift from, so planned ones often lie beyond
    them. A line carries on there, where trees would add the early shortfall to a grown uplift.
    """
    usual = np.average(examples["uplift"].to_numpy(), weights=weight)
    known, asked = (frame["uplift"].to_numpy() - usual for frame in (examples, wanted))
    slope = np.average(known * target, weights=weight) / (
        np.average(known**2, weights=weight) + 1e-9
    )
    share = np.clip(-slope, 0, 1)
    return share * known, share * asked


def _effective_count(campaign: Array, weight: Array) -> float:
    """Kish's sample size: a few best sellers can outweigh all the rest."""
    totals = sum_by(campaign, weight, campaign.max() + 1)
    return float(totals.sum() ** 2 / (totals**2).sum())


def _trust(evidence: float, half: float) -> float:
    """Near 0 for a handful, and all but 1 from three times `half`, so a long history loses none."""
    return 1 - math.pow(0.5, (evidence / half) ** 2)


def _predict(model: Any, rows: Array) -> Array:
    return np.asarray(model.predict(rows, num_threads=1))


def _matrix(frame: pl.DataFrame, examples: pl.DataFrame, words: list[str]) -> Array:
    """Text becomes its number among the examples' values; a new value becomes unknown."""
    kinds = {name: pl.Enum(examples[name].drop_nulls().unique().sort()) for name in words}
    codes = [pl.col(name).cast(kind, strict=False).to_physical() for name, kind in kinds.items()]
    return frame.with_columns(codes).cast(pl.Float32).to_numpy(order="c")
