"""The daily models' examples: briefings as days began, and the demand that followed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.seasonal import seasonal
from shelfcast.models.core.forecasting.tree_inputs import TREE_DAYS, TreeInputs

# A row's weight in the loss is its volume to this power, so that slow movers still count.
VOLUME_POWER = 0.75


@dataclass(frozen=True)
class Midnights:
    brief: Briefing
    # [TREE_DAYS, examples]: demand, and the share of each day in which it could show.
    sold: Array
    exposure: Array
    # [examples]
    chance: Array  # of being drawn
    item_key: Array

    def __len__(self) -> int:
        return len(self.chance)

    def take(self, places: Array) -> "Midnights":
        brief, *rest = (getattr(self, name) for name in self.__dataclass_fields__)
        return Midnights(brief.take(places), *(values[..., places] for values in rest))

    def before(self, day: int) -> "Midnights":
        """As they would be had the history ended before `day`."""
        kept = self.take(np.flatnonzero(self.brief.today < day))
        known = kept.brief.today + np.arange(TREE_DAYS)[:, None] < day
        return replace(kept, sold=kept.sold * known, exposure=kept.exposure * known)

    @cached_property
    def inputs(self) -> TreeInputs:
        return TreeInputs(self.brief, seasonal(self.brief))

    @property
    def weight(self) -> Array:
        return balanced(self.inputs.scale**VOLUME_POWER / self.chance, self.item_key)


def balanced(weight: Array, item_key: Array) -> Array:
    """A bestseller in a hundred stores is still one item's story, and must not drown the rest."""
    items = np.unique(item_key, return_inverse=True)[1]
    totals = np.bincount(items, weight)
    less: Array = weight / np.sqrt(np.maximum(totals / totals.mean(), 1)).astype(np.float32)[items]
    return less
