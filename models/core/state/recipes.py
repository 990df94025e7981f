"""What a sale really uses up: the item behind a barcode, and the ingredients of a recipe."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, expand_ranges, last_per_group
from shelfcast.models.core.clock import NEVER
from shelfcast.models.core.state.catalog import Catalog
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.names import Keyed, pair_keys
from shelfcast.models.core.state.part import Part

MAX_RECIPE_DEPTH = 4
MAX_RECIPE_ITEMS = 200


class _Statements(Keyed):
    stated_at = Column("stated_at", np.int64, fill=NEVER)


class _Ingredients(Columns):
    """Sorted by `recipe`, which is a key of the statements."""

    recipe = Column("recipe", np.int64)
    item = Column("item", np.int32)
    factor = Column("factor", np.float64)


class Recipes(Part):
    """The latest list of ingredients holds whole, and a store's own wins over the chain's."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.statements, self.ingredients = _Statements("recipes"), _Ingredients("ingredients")

    def update(self, stores: Array, items: Array, at: Array, lists: pl.Series) -> None:
        stated = np.flatnonzero(lists.is_not_null())
        if not len(stated):
            return
        keys, at = pair_keys(stores[stated], items[stated]), at[stated]
        entries = self.statements.add(keys)
        latest = last_per_group(entries, at)
        latest = latest[at[latest] >= self.statements.stated_at[entries[latest]]]
        self.statements.stated_at[entries[latest]] = at[latest]
        table, lists = self.ingredients, lists.gather(stated[latest])
        lines = lists.explode(empty_as_null=False).struct.unnest()
        table.keep(~np.isin(table.recipe, keys[latest]))
        table.append(
            recipe=np.repeat(keys[latest], lists.list.len().to_numpy()),
            item=self._catalog.item_numbers(lines["item_id"]),
            factor=lines["factor"].to_numpy(),
        )
        table.keep(np.argsort(table.recipe, kind="stable"))

    @property
    def are_stated(self) -> bool:
        """Whether any item stands for others, as a recipe or as a barcode."""
        return bool(len(self.ingredients)) or self._catalog.is_stated("sells_as")

    def has_recipe(self, stores: Array, items: Array) -> Array:
        return self._lists(stores, items)[1] > 0

    def _lists(self, stores: Array, items: Array) -> tuple[Array, Array]:
        """Where each item's ingredients start, and how many it has."""
        if not len(self.ingredients):
            return np.zeros(len(items), np.intp), np.zeros(len(items), np.intp)
        keys = pair_keys(stores, items)
        keys = np.where(self.statements.find(keys) >= 0, keys, pair_keys(-1, items))
        first, end = (np.searchsorted(self.ingredients.recipe, keys, s) for s in ("left", "right"))
        return first, end - first

    def uses(self, stores: Array, items: Array, is_made: Array) -> tuple[Array, Array, Array]:
        """The items that are used up, how many units of each, and by which of `items`, in order.

        Only those with `is_made` are taken apart. An item of -1 is a recipe past the limits.
        """
        sources = np.arange(len(items))
        items, factors = self._catalog.sold_as(stores, items)
        for depth in range(MAX_RECIPE_DEPTH + 1):
            first, count = self._lists(stores[sources], items)
            made = (count > 0) & is_made[sources] & (items >= 0)
            if not made.any():
                break
            sizes = np.bincount(sources, np.where(made, count, 1))[sources]
            beyond = made & ((sizes > MAX_RECIPE_ITEMS) | (depth == MAX_RECIPE_DEPTH))
            items[beyond], made = -1, made & ~beyond
            places, owners = expand_ranges(first, np.where(made, count, 1))
            sources, made = sources[owners], made[owners]
            items, factors = items[owners], factors[owners]
            places, where = places[made], stores[sources[made]]
            items[made], packs = self._catalog.sold_as(where, self.ingredients.item[places])
            factors[made] *= self.ingredients.factor[places] * packs
        return items, factors, sources
