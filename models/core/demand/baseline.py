"""The model-free baseline: what a store-item sells on an ordinary day.

It is a capped mean of four weeks with a gamma prior, the usual estimate of a Poisson rate. The
constants are judgements, not fitted values. Released bundles were trained on its results.
"""

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import NEVER
from shelfcast.models.core.demand.ledger import Ledger
from shelfcast.models.core.kernels import (
    Doubles,
    FlagTable,
    Floats,
    FloatTable,
    OutDoubles,
    OutFlags,
    OutFlagTable,
    OutFloats,
    OutTable,
    kernel,
)
from shelfcast.models.core.state.catalog import Catalog
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.loops import masked_median
from shelfcast.models.core.state.part import ClosingRows, Part
from shelfcast.models.core.state.rows import Rows

BASELINE_DAYS = 28
SMALLEST_LEVEL = 0.01
# Per day, so that line sizes and hours remember about three weeks, and the long level ten.
HABIT_DECAY = 0.95
_LONG_DECAY = 0.985
# A promoted day counts for the share of promoted days to this power, and for at least so much:
# next to nothing for an occasional promotion, and in full for an item that is always promoted.
_HABIT_POWER, _PROMOTED_DAY_WEIGHT = 4, 0.02
# A day is capped at this many medians plus this many purchases, which leaves room for a slow
# mover, whose median is 0. The median needs a week of days that were mostly seen.
_CAP_MEDIANS, _CAP_PURCHASES = 3, 4
_MOSTLY, _WEEK = 0.5, 7
# The prior is worth under one purchase and a tenth of a day, so that a dead item in a busy
# category fades.
_PRIOR_PURCHASES, _PRIOR_DAYS = 0.7, 0.1
# A `like_item_id` is a person's knowledge, so it is worth days. It fades out over two weeks.
_TWIN_DAYS, _TWIN_FADE_DAYS = 3, 14
# A row with fewer days of sales is too noisy to lend its level to others.
_LENDER_DAYS = 3


class _Usual(Columns):
    # Fixed each midnight. `level` is 0 until then; `days` is how many days of sales are behind it.
    level = Column("level", np.float32)
    days = Column("days", np.float32)
    # Decayed totals of past days.
    units = Column("units", np.float32)
    lines = Column("lines", np.float32)
    levels = Column("levels", np.float32)
    level_days = Column("level_days", np.float32)


class _Mean(Columns):
    level = Column("level", np.float32, fill=np.nan)


class Baseline(Part):
    def __init__(self, rows: Rows, catalog: Catalog, ledger: Ledger) -> None:
        self._rows, self._catalog, self._ledger = rows, catalog, ledger
        self.usual = _Usual("baseline", Per.STORE_ITEM)
        self.of_item, self.of_category = _Mean("item_priors"), _Mean("category_priors")
        self.of_store = _Mean("store_priors")

    def usual_level(self, rows: Array | slice) -> Array:
        """Units on an ordinary day, as fixed at midnight; 0 before a row's first."""
        return self.usual.level[rows]

    def days_known(self, rows: Array) -> Array:
        return self.usual.days.take(rows)

    def line_size(self, rows: Array) -> Array:
        """Units in a usual sale line; NaN before the first."""
        lines = self.usual.lines[rows]
        size: Array = self.usual.units[rows] / np.where(lines > 1e-6, lines, np.float32("nan"))
        return size

    def is_guessed(self, rows: Array) -> Array:
        """Whether a row has never sold, and has only its store's average to go by."""
        guessed: Array = (self.days_known(rows) == 0) & (self._ledger.last_sale(rows) == NEVER)
        if len(new := rows[guessed]):
            average = _lookup(self.of_store, self._rows.store[new])
            guessed[guessed] = np.isnan(self._prior(new)[0]) & ~np.isnan(average)
        return guessed

    def long_level(self, rows: Array, level: Array) -> Array:
        """The baseline over the last months, which is today's `level` for a new row."""
        mean: Array = (self.usual.levels[rows] + level) / (self.usual.level_days[rows] + 1)
        return mean

    def level(
        self, rows: Array, sold: Array, exposure: Array, promoted: Array
    ) -> tuple[Array, Array]:
        """Units on an ordinary day, and the days of evidence. Inputs are in lag order.

        It is a mean, since a slow mover's median is 0, of days capped near their median.
        """
        size = self.line_size(rows)
        size[np.isnan(size)] = 1
        units, evidence, best_day, seen = sums = np.empty((4, len(rows)), np.float32)
        (habit, cap), capped = np.empty((2, len(rows))), np.empty(len(rows), bool)
        typical = np.empty((len(rows), BASELINE_DAYS), bool)
        _survey_days(sold, exposure, promoted, size, seen, habit, cap, capped, typical)
        cap[capped] += _CAP_MEDIANS * masked_median(
            sold[capped, 1 : BASELINE_DAYS + 1], typical[capped]
        ).astype(float)
        _weigh_days(sold, exposure, promoted, habit, cap, sums)

        prior, is_twin = self._prior(rows)
        if len(unknown := np.flatnonzero(np.isnan(prior))):
            average = _lookup(self.of_store, self._rows.store[rows[unknown]])
            prior[unknown] = np.nan_to_num(average, nan=1)
        # After weeks that showed nothing, as in a shut store, its own past is the best guess.
        unseen = np.flatnonzero((seen < 1) & (self.usual.level_days[rows] > 0))
        prior[unseen] = self.usual.levels[rows[unseen]] / self.usual.level_days[rows[unseen]]
        strength = np.minimum(_PRIOR_PURCHASES * size / prior, _PRIOR_DAYS * best_day)
        of_twin = _TWIN_DAYS * np.maximum(1 - evidence / _TWIN_FADE_DAYS, 0.001)
        strength = np.where(is_twin, of_twin, strength)
        level = (units + strength * prior) / (evidence + strength)
        return np.maximum(level, SMALLEST_LEVEL).astype(np.float32), evidence

    def _prior(self, rows: Array) -> tuple[Array, Array]:
        """From its `like_item_id`, else the item elsewhere, else its category. NaN if none sold."""
        stores, items = self._rows.store[rows], self._rows.item[rows]
        prior = _lookup(self.of_item, items)
        unknown = np.flatnonzero(np.isnan(prior))
        if len(unknown):
            category = self._catalog.field("category", stores[unknown], items[unknown])
            prior[unknown] = _lookup(self.of_category, category)
        is_twin = np.zeros(len(rows), bool)
        young = np.flatnonzero(self.usual.days[rows] < _TWIN_FADE_DAYS)
        like = self._catalog.field("like_item_id", stores[young], items[young])
        young, like = young[like >= 0], like[like >= 0].astype(np.int32)
        if len(young):
            twins = self._rows.find_pairs(stores[young], like)
            here = (twins >= 0) & (self.usual.days[twins] >= 1)
            level = np.where(here, self.usual.level[twins], _lookup(self.of_item, like))
            young, level = young[level > 0], level[level > 0]
            prior[young], is_twin[young] = level, True
        return np.maximum(prior, np.float32(SMALLEST_LEVEL)), is_twin

    def learn_day(self, day: ClosingRows) -> None:
        usual, rows = self.usual, day.rows
        known = rows[usual.days[rows] >= _WEEK]
        usual.levels[known] = _LONG_DECAY * usual.levels[known] + usual.level[known]
        usual.level_days[known] = _LONG_DECAY * usual.level_days[known] + 1
        lines = self._ledger.lines_today(rows)
        sold, lines = rows[lines > 0], lines[lines > 0]
        units = np.maximum((self._ledger.by_hour(sold) / np.float32(1000)).sum(axis=1), 0)
        usual.units[sold] = HABIT_DECAY * usual.units[sold] + units
        usual.lines[sold] = HABIT_DECAY * usual.lines[sold] + lines

    def fix_levels(self, rows: Array, sold: Array, exposure: Array, promoted: Array) -> None:
        self.usual.level[rows], self.usual.days[rows] = self.level(rows, sold, exposure, promoted)

    def fix_priors(self, stores: int) -> None:
        known = np.flatnonzero(self.usual.days >= _LENDER_DAYS)
        store, item = self._rows.store[known], self._rows.item[known]
        category = np.fmax(self._catalog.field("category", store, item), -1)
        for table, groups, size in (
            (self.of_item, item, len(self._catalog.ids)),
            (self.of_category, category.astype(np.intp), int(category.max(initial=-1)) + 1),
            (self.of_store, store, stores),
        ):
            member = groups >= 0
            count = np.bincount(groups[member], minlength=size)
            total = sum_by(groups[member], self.usual.level[known[member]], size)
            table.load({"level": total / np.where(count > 0, count, np.nan)})


@kernel
def _survey_days(
    all_sold: FloatTable,
    all_exposure: FloatTable,
    promoted: FlagTable,
    size: Floats,
    days_seen: OutFloats,
    habit: OutDoubles,
    cap: OutDoubles,
    capped: OutFlags,
    typical: OutFlagTable,
) -> None:
    """`habit` is the share of promoted days. Where `capped`, the median of the `typical` days is
    still to go into the `cap`."""
    for row in range(len(size)):
        sold, exposure = all_sold[row, 1:], all_exposure[row, 1:]
        seen = on_offer = highest = 0.0
        count = 0
        for day in range(BASELINE_DAYS):
            seen += exposure[day]
            on_offer += exposure[day] * promoted[row, day + 1]
            highest = max(highest, sold[day])
            typical[row, day] = (exposure[day] > _MOSTLY) & ~promoted[row, day + 1]
            count += typical[row, day]
        days_seen[row], habit[row] = seen, on_offer / (seen + 1)
        # For an item that is nearly always promoted, that is the ordinary day.
        uncapped = count < _WEEK or habit[row] > _MOSTLY
        cap[row] = highest if uncapped else _CAP_PURCHASES * size[row]
        capped[row] = highest > cap[row]


@kernel
def _weigh_days(
    all_sold: FloatTable,
    all_exposure: FloatTable,
    promoted: FlagTable,
    habit: Doubles,
    cap: Doubles,
    out: OutTable,
) -> None:
    """[3, rows]: weighted and capped units, weighted days, and the highest weight."""
    for row in range(len(cap)):
        sold, exposure = all_sold[row, 1:], all_exposure[row, 1:]
        of_promoted = max(habit[row] ** _HABIT_POWER, _PROMOTED_DAY_WEIGHT)
        units, days, best = 0.0, 0.0, 0.01
        for day in range(BASELINE_DAYS):
            weight = (of_promoted if promoted[row, day + 1] else 1.0) * (exposure[day] > 0)
            units += weight * min(sold[day], cap[row])
            days += weight * exposure[day]
            best = max(best, weight)
        out[0, row], out[1, row], out[2, row] = units, days, best


def _lookup(table: _Mean, numbers: Array) -> Array:
    """NaN for a number that is NaN or newer than the table."""
    known = numbers < len(table)
    found = np.full(len(numbers), np.nan, np.float32)
    found[known] = table.level[numbers[known].astype(np.intp)]
    return found
