"""The model-free baseline: what a store-item sells on an ordinary day, and at which hours."""

import numpy as np

from shelfcast.models.core.arrays import Array, masked_median, sum_by
from shelfcast.models.core.demand.hours import StoreHours, shrunk_shape
from shelfcast.models.core.state.catalog import Catalog
from shelfcast.models.core.state.columns import Column, Columns, Part
from shelfcast.models.core.state.rows import Rows

BASELINE_DAYS = 28
SMALLEST_LEVEL = 0.01
_PROMOTED_DAY_WEIGHT = 0.02
_HABIT_DECAY = 0.95
_LONG_DECAY = 0.985
_SHAPE_PRIOR_PURCHASES = 40
_LARGEST_COUNT = 2_000


class _Usual(Columns):
    # Fixed each midnight. `level` is 0 until then; `days` is how many days of sales are behind it.
    level = Column(np.float32)
    days = Column(np.float32)
    shape = Column(np.float16, 24)
    # Decayed totals of past days.
    purchases_by_hour = Column(np.float16, 24)
    units = Column(np.float32)
    lines = Column(np.float32)
    levels = Column(np.float32)
    level_days = Column(np.float32)


class _Mean(Columns):
    level = Column(np.float32, fill=np.nan)


class Baseline(Part):
    def __init__(self, rows: Rows, catalog: Catalog) -> None:
        self._rows, self._catalog = rows, catalog
        self.usual = _Usual()
        self.hours = StoreHours()
        self.of_item, self.of_category, self.of_store = _Mean(), _Mean(), _Mean()

    def line_size(self, rows: Array) -> Array:
        """Units in a usual sale line; NaN before the first."""
        lines = self.usual.lines[rows]
        size: Array = self.usual.units[rows] / np.where(lines > 1e-6, lines, np.float32("nan"))
        return size

    def long_level(self, rows: Array, level: Array) -> Array:
        """The baseline over the last months, which is today's `level` for a new row."""
        mean: Array = (self.usual.levels[rows] + level) / (self.usual.level_days[rows] + 1)
        return mean

    def purchases(self, rows: Array, by_hour: Array) -> Array:
        """Units as usual sale lines, which makes counted and weighed items comparable."""
        size = np.maximum(np.nan_to_num(self.line_size(rows), nan=1), 1e-3)
        found: Array = np.maximum(by_hour, 0) / size[:, None]
        return found

    def level(
        self, rows: Array, sold: Array, exposure: Array, promoted: Array
    ) -> tuple[Array, Array]:
        """Units on an ordinary day, and the days of evidence. Inputs are in lag order.

        It is a mean, since a slow mover's median is 0, of days capped near their median.
        """
        days = slice(1, BASELINE_DAYS + 1)
        sold, exposure = sold[:, days], exposure[:, days]
        size = np.nan_to_num(self.line_size(rows), nan=1)
        plain = ~promoted[:, days]
        # For an item that is nearly always promoted, that is the ordinary day.
        habit = np.einsum("nd,nd->n", exposure, ~plain) / (exposure.sum(axis=1) + 1)
        promoted_weight = np.maximum(habit**4, _PROMOTED_DAY_WEIGHT)[:, None]
        weight = np.where(plain, np.float32(1), promoted_weight) * (exposure > 0)
        typical = plain & (exposure > 0.5)
        cap = 3 * masked_median(sold, typical) + 4 * size
        cap[(typical.sum(axis=1) < 7) | (habit > 0.5)] = np.inf
        units = np.einsum("nd,nd->n", weight, np.minimum(sold, cap[:, None]))
        evidence = np.einsum("nd,nd->n", weight, exposure)

        prior, is_twin = self._prior(rows)
        # A gamma prior worth under one purchase, so that a dead item in a busy category fades.
        strength = np.minimum(0.7 * size / prior, 0.1 * weight.max(axis=1, initial=0.01))
        strength = np.where(is_twin, 3 * np.maximum(1 - evidence / 14, 0.001), strength)
        level = (units + strength * prior) / (evidence + strength)
        return np.maximum(level, SMALLEST_LEVEL).astype(np.float32), evidence

    def _prior(self, rows: Array) -> tuple[Array, Array]:
        """From its `like_item_id`, else the item elsewhere, its category, or its store."""
        stores, items = self._rows.store[rows], self._rows.item[rows]
        prior = _lookup(self.of_item, items)
        unknown = np.flatnonzero(np.isnan(prior))
        if len(unknown):
            category = self._catalog.field("category", stores[unknown], items[unknown])
            wider = _lookup(self.of_category, category)
            wider = np.where(np.isnan(wider), _lookup(self.of_store, stores[unknown]), wider)
            prior[unknown] = np.nan_to_num(wider, nan=1)
        is_twin = np.zeros(len(rows), bool)
        young = np.flatnonzero(self.usual.days[rows] < 14)
        like = self._catalog.field("like_item_id", stores[young], items[young])
        young, like = young[like >= 0], like[like >= 0].astype(np.int32)
        if len(young):
            twins = self._rows.find_pairs(stores[young], like)
            here = (twins >= 0) & (self.usual.days[twins] >= 1)
            level = np.where(here, self.usual.level[twins], _lookup(self.of_item, like))
            young, level = young[level > 0], level[level > 0]
            prior[young], is_twin[young] = level, True
        return np.maximum(prior, np.float32(SMALLEST_LEVEL)), is_twin

    def learn(self, rows: Array, by_hour: Array, lines: Array, is_whole: Array) -> None:
        """From a finished day. Only an item that was on sale all day shows its true shape."""
        usual, units = self.usual, np.maximum(by_hour.sum(axis=1), 0)
        known = rows[usual.days[rows] >= 7]
        usual.levels[known] = _LONG_DECAY * usual.levels[known] + usual.level[known]
        usual.level_days[known] = _LONG_DECAY * usual.level_days[known] + 1
        sold = rows[lines > 0]
        usual.units[sold] = _HABIT_DECAY * usual.units[sold] + units[lines > 0]
        usual.lines[sold] = _HABIT_DECAY * usual.lines[sold] + lines[lines > 0]
        whole = np.flatnonzero(is_whole & (units > 0))
        positive = np.maximum(by_hour[whole], 0)
        purchases = (
            positive * (np.minimum(lines, _LARGEST_COUNT)[whole] / positive.sum(axis=1))[:, None]
        )
        before = usual.purchases_by_hour[rows[whole]].astype(np.float32)
        usual.purchases_by_hour[rows[whole]] = _HABIT_DECAY * before + purchases

    def item_tilts(self) -> Array:
        """[items, 24]: how each item's hours differ from those of all items."""
        by_item = np.zeros((len(self._catalog.ids), 24), np.float32)
        for hour in range(24):
            counts = self.usual.purchases_by_hour[:, hour]
            by_item[:, hour] = sum_by(self._rows.item, counts, len(by_item))
        overall = shrunk_shape(by_item.sum(axis=0), np.float32(1 / 24), 1)  # type: ignore[arg-type]
        tilts: Array = shrunk_shape(by_item, overall, _SHAPE_PRIOR_PURCHASES) / overall
        return tilts

    def fix_shapes(self, rows: Array, any_day: Array, today_tilt: Array) -> None:
        """`any_day` is what the store and the item suggest; the row's own hours refine it."""
        prior = any_day / any_day.sum(axis=1, keepdims=True)
        own = self.usual.purchases_by_hour[rows].astype(np.float32)
        shape = shrunk_shape(own, prior, _SHAPE_PRIOR_PURCHASES) * today_tilt
        self.usual.shape[rows] = shape / shape.sum(axis=1, keepdims=True)

    def fix_priors(self, stores: int) -> None:
        known = np.flatnonzero(self.usual.days >= 3)
        store, item = self._rows.store[known], self._rows.item[known]
        category = np.nan_to_num(self._catalog.field("category", store, item), nan=-1)
        for table, groups, size in (
            (self.of_item, item, len(self._catalog.ids)),
            (self.of_category, category.astype(np.intp), int(category.max(initial=-1)) + 1),
            (self.of_store, store, stores),
        ):
            member = groups >= 0
            count = np.bincount(groups[member], minlength=size)
            total = sum_by(groups[member], self.usual.level[known[member]], size)
            table.load({"level": total / np.where(count > 0, count, np.nan)})


def _lookup(table: _Mean, numbers: Array) -> Array:
    """NaN for a number that is NaN or newer than the table."""
    known = numbers < len(table)
    found = np.full(len(numbers), np.nan, np.float32)
    found[known] = table.level[numbers[known].astype(np.intp)]
    return found
