"""P50, P80 and cases for planned promotions, from what was known a fixed time before each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.planning import context
from shelfcast.models.offline.planning.features import PromotionFeatures
from shelfcast.models.offline.planning.packs import apart_from_their_packs
from shelfcast.models.offline.planning.past import BASES, SalesHistory
from shelfcast.models.offline.planning.periods import (
    MECHANISM,
    past_promotions,
    period_days,
    read_periods,
)
from shelfcast.models.offline.planning.trees import estimate
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History
from shelfcast.schemas.wording import counted

MAX_PERIODS = 20_000_000
MIN_EXAMPLES = 10
MAX_EXAMPLES = 200_000
_SETTLING_DAYS = 56
# Past promotions are shown this often without their neighbours, as a partial list would show them.
_SHARE_WITHOUT_LIST = 0.15
# A list with less than this share of the usual promotions is partial.
_COMPLETE_SHARE = 0.5


@dataclass(frozen=True)
class Plan:
    """`quantities` has a row per promotion, in their order."""

    quantities: pl.DataFrame
    importance: dict[str, float]
    examples: int
    list_is_complete: bool


def plan_promotions(
    history: History,
    promotions: pl.DataFrame,
    horizon_days: int,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Plan:
    """Each promotion sees history up to `horizon_days` before its start, and no further.

    The trees learn only from what the earliest promotion may see.
    """
    plan = _plan(history, promotions, horizon_days, on_progress)
    is_pack, apart = apart_from_their_packs(promotions, history.items)
    if not apart.any():
        return plan
    # A listed pack keeps its sales to itself, and no row would order them on these days.
    with_packs = _plan(history, promotions.filter(~is_pack), horizon_days, lambda _: None)
    chosen = np.where(apart, len(apart) + np.cumsum(~is_pack) - 1, np.arange(len(apart)))
    return replace(plan, quantities=pl.concat([plan.quantities, with_packs.quantities])[chosen])


def _plan(
    history: History,
    promotions: pl.DataFrame,
    horizon_days: int,
    on_progress: Callable[[float], None],
) -> Plan:
    if max(history.sales.height, history.lines.height // 5) > MAX_PERIODS:
        raise ShelfcastError(
            f"The planner holds up to {MAX_PERIODS:,} rows of sales. Plan one department at a time."
        )
    step = period_days(history)
    unstated = [name for name in MECHANISM if not promotions[name].count()]
    planned = promotions["item_id"].unique().to_list()
    periods = context.with_groups(read_periods(history, planned), history.items)
    # What the list does not state is unknown, not absent: learn without it.
    periods = periods.with_columns(pl.when(False).then(name).alias(name) for name in unstated)
    known_until = periods["end"].max() or 0
    wanted = promotions.with_columns(pl.col("start", "end").cast(pl.Int64)).with_columns(
        cutoff=(pl.col("start") - horizon_days).clip(upper_bound=pl.lit(known_until))
    )
    learnable = periods.filter(pl.col("end") <= wanted["cutoff"].min())
    examples = _examples(learnable, wanted, step, horizon_days)
    complete = _promoted_per_day(wanted) >= _COMPLETE_SHARE * _promoted_per_day(
        learnable.filter("promoted", pl.col("end") > pl.col("end").max() - 91)
    )

    features = PromotionFeatures(history, SalesHistory(periods, step), step)
    rng = np.random.default_rng(0)
    start = examples["start"].to_numpy()
    with_list = rng.random(len(start)) > _SHARE_WITHOUT_LIST
    known = features.of(examples, with_list, start - rng.choice([0, 7, 28, 28, 28], len(start)))
    asked = features.of(wanted, np.array(complete), wanted["start"].to_numpy().min())
    on_progress(0.25)
    found = estimate(
        known,
        examples["units"].to_numpy(),
        start,
        _campaigns(examples),
        asked,
        lambda done: on_progress(0.25 + 0.75 * done),
    )
    quantities = pl.DataFrame(
        {
            "p50": found.p50.round(2),
            "p80": found.p80.round(2),
            "case_size": context.item_field(wanted, history.items, "case_size").fill_null(1),
            "basis": pl.Series(BASES).gather(asked["basis"]),
            "category": asked["category"],
            "rule": asked["rule"],
        }
    )
    cases = (pl.col("p80") / pl.col("case_size")).round(6).ceil().cast(pl.Int64)
    return Plan(quantities.with_columns(cases=cases), found.importance, len(start), complete)


def _examples(
    periods: pl.DataFrame, wanted: pl.DataFrame, step: int, horizon_days: int
) -> pl.DataFrame:
    """Past promotions, cut to the planned ones' length and seen from as far ahead as those."""
    usual_length = np.quantile((wanted["end"] - wanted["start"]).to_numpy(), 0.9)
    examples = past_promotions(periods, max(round(usual_length / step) * step, 7), step)
    if examples.height < MIN_EXAMPLES:
        cutoff = wanted["cutoff"].cast(pl.Date).min()
        raise ShelfcastError(
            f"The history has {counted(examples.height, 'promotion')} that ended by {cutoff!s}, "
            f"and the planner needs {MIN_EXAMPLES}. It reads nothing from the "
            f"{counted(horizon_days // 7, 'week')} before the first start: lower --horizon-weeks, "
            "or add history with a promo or price column."
        )
    rng = np.random.default_rng(1)
    if examples.height > MAX_EXAMPLES:
        # Whole stores, so that each promotion keeps its rivals.
        stores = examples["store_id"].unique().sort()
        count = max(len(stores) * MAX_EXAMPLES // examples.height, 1)
        chosen = stores.gather(rng.permutation(len(stores))[:count])
        examples = examples.filter(pl.col("store_id").is_in(chosen.implode()))
        examples = examples.sort("start", maintain_order=True).tail(MAX_EXAMPLES)
    leads = rng.choice((wanted["start"] - wanted["cutoff"]).sort().to_numpy(), examples.height)
    start = examples["start"].to_numpy()
    # Early in a short history there is no sale that far back, so those are seen from nearer.
    first, last = periods.select(pl.col("start").min(), pl.col("end").max()).row(0)
    examples = examples.with_columns(cutoff=start - np.minimum(leads, (start - first) // 2))
    # The very first ones have no past to judge by, unlike any that will be planned.
    settled = examples.filter(pl.col("cutoff") >= first + min((last - first) // 6, _SETTLING_DAYS))
    return settled if settled.height >= max(examples.height / 3, MIN_EXAMPLES) else examples


def _campaigns(examples: pl.DataFrame) -> Array:
    """One number for an item's promotions of one week, in however many stores."""
    key = pl.struct("item_id", pl.col("start") // 7)
    return examples.select(key.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def _promoted_per_day(rows: pl.DataFrame) -> float:
    """Store-items on promotion, on the days that have any."""
    days = rows.select(pl.int_ranges("start", "end").explode()).to_series()
    return len(days) / max(days.n_unique(), 1)
