"""Running means by store and label, in which a group with little evidence borrows from the rest."""

import numpy as np

from shelfcast.models.core.arrays import Array, expand_ranges
from shelfcast.models.core.kernels import FloatTable, Ints, OutDoubleTable, kernel
from shelfcast.models.core.state.names import Keyed, pair_keys

# Per day: a memory of about two months.
DECAY = 0.985


@kernel
def _add_by(groups: Ints, values: FloatTable, totals: OutDoubleTable) -> None:
    for at in range(len(groups)):
        for field in range(values.shape[1]):
            totals[groups[at], field] += values[at, field]


def _totals(groups: Array, values: Array, size: int) -> Array:
    totals = np.zeros((size, values.shape[1]))
    _add_by(groups, values, totals)
    return totals


def _numbered(keys: Array) -> tuple[Array, Array]:
    """Like `np.unique` with the inverse, but quick for few stores and labels."""
    stores, labels = keys >> 32, keys & 0xFFFFFFFF
    first, width = stores.min(), labels.max() + 1
    if (stores.max() - first + 1) * width > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    cells = (stores - first) * width + labels
    present = np.bincount(cells) > 0
    found = np.flatnonzero(present)
    return (found // width + first) << 32 | found % width, (present.cumsum() - 1)[cells]


class Pooled(Keyed):
    """Decayed sums of observations, each a vector of moments. A label is a category's or a
    supplier's number, or -1.

    A subclass declares `sums`, whose first field counts the observations.
    """

    def _of_stores(self, stores: Array) -> tuple[Array, Array]:
        """The entries of distinct stores, and each one's place among those."""
        first, end = (
            np.searchsorted(self._sorted, pair_keys(s, 0 * s)) for s in (stores, stores + 1)
        )
        places, owners = expand_ranges(first, end - first)
        return self._places[places], owners

    def decay(self, stores: Array) -> None:
        self["sums"][self._of_stores(stores)[0]] *= DECAY

    def observe(self, stores: Array, labels: Array, moments: Array) -> None:
        """`moments` is [observation, field], without the count."""
        if len(stores):
            keys, which = _numbered(pair_keys(stores, labels + 1))
            entries = self.add(keys)
            self["sums"][entries, 0] += np.bincount(which)
            self["sums"][entries, 1:] += _totals(which, moments, len(keys))

    def means(
        self,
        stores: Array,
        labels: Array,
        prior: Array,
        weights: tuple[float, float],
        by_store: bool,
    ) -> tuple[Array, Array]:
        """[field, group], and the group of each store and label.

        A group is pulled towards its label's mean (and its store's, with `by_store`), those
        towards the shard's, and that towards `prior`. `weights` says how many observations the
        prior is worth, and how many each wider mean.
        """
        (keys, which), sums = _numbered(pair_keys(stores, labels + 1)), self["sums"]

        def pulled(own: Array, wider: Array, weight: float) -> Array:
            mean: Array = (own[..., 1:] + weight * wider) / (own[..., :1] + weight)
            return mean

        known, asked = self.key & 0xFFFFFFFF, keys & 0xFFFFFFFF
        by_label = _totals(known, sums, max(known.max(initial=0), asked.max()) + 1)
        overall = pulled(by_label.sum(axis=0), prior, weights[0])
        wider = pulled(by_label[asked], overall, weights[1])
        if by_store:
            distinct, places = np.unique((keys >> 32) - 1, return_inverse=True)
            entries, owners = self._of_stores(distinct)
            of_store = _totals(owners, sums[entries], len(distinct))
            wider = (wider + pulled(of_store, overall, weights[1])[places]) / 2
        own, entries = np.zeros((len(keys), sums.shape[1])), self.find(keys)
        own[entries >= 0] = sums[entries[entries >= 0]]
        return pulled(own, wider, weights[1]).T, which
