"""Running means by store and label, in which a group with little evidence borrows from the rest."""

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.state.names import Keyed, pair_keys

# Per day: a memory of about two months.
DECAY = 0.985


class Pooled(Keyed):
    """Decayed sums of observations, each a vector of moments. A label is a category's or a
    supplier's number, or -1.

    A subclass declares `sums`, whose first field counts the observations.
    """

    def decay(self, stores: Array) -> None:
        self["sums"][np.isin((self.key >> 32) - 1, stores)] *= DECAY

    def observe(self, stores: Array, labels: Array, moments: Array) -> None:
        """`moments` is [observation, field], without the count."""
        if len(stores):
            entries = self.add(pair_keys(stores, labels + 1))
            counted = np.column_stack([np.ones(len(stores)), moments])
            self["sums"][:] += sum_by(entries, counted, self.size)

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
        keys, which = np.unique(pair_keys(stores, labels + 1), return_inverse=True)
        sums = self["sums"].astype(np.float64)

        def pulled(own: Array, wider: Array, weight: float) -> Array:
            mean: Array = (own[..., 1:] + weight * wider) / (own[..., :1] + weight)
            return mean

        def total(groups: Array, asked: Array) -> Array:
            distinct, places = np.unique(np.concatenate([groups, asked]), return_inverse=True)
            return sum_by(places[: len(groups)], sums, len(distinct))[places[len(groups) :]]

        overall = pulled(sums.sum(axis=0), prior, weights[0])
        wider = pulled(total(self.key & 0xFFFFFFFF, keys & 0xFFFFFFFF), overall, weights[1])
        if by_store:
            wider = (wider + pulled(total(self.key >> 32, keys >> 32), overall, weights[1])) / 2
        return pulled(total(self.key, keys), wider, weights[1]).T, which
