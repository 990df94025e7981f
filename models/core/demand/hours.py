"""A day's shape: the share of its demand that falls in each local hour."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import weekday
from shelfcast.models.core.state.columns import Column, Columns

HOURS = np.arange(24, dtype=np.float32)
# Until a store has shown its own: open from 7 to 22, busiest at noon and after work.
_TYPICAL = np.array(
    [*[0.05] * 7, 2, 4, 6, 7, 8, 8, 7, 6, 7, 8, 9, 8, 6, 4, 2, 0.2, 0.1], np.float32
)
TYPICAL_SHAPE = _TYPICAL / _TYPICAL.sum()


def before(hour: Array) -> Array:
    """[..., 24]: how much of each hour lies before `hour`."""
    part: Array = np.clip(hour[..., None] - HOURS, 0, 1)
    return part


def share_before(shape: Array, hour: Array) -> Array:
    share: Array = np.einsum("...h,...h->...", shape, before(hour))
    return share


def shrunk_shape(counts: Array, prior: Array, strength: float) -> Array:
    """Hourly purchases as shares, with `prior` worth `strength` purchases."""
    blend = counts + np.float32(strength) * prior
    shape: Array = blend / blend.sum(axis=-1, keepdims=True)
    return shape


class StoreHours(Columns):
    """When each store's units sell, by weekday. People keep Sunday's hours on a holiday."""

    purchases = Column(np.float32, 7 * 24)

    def learn(self, stores: Array, days: Array, holiday: Array, purchases: Array) -> None:
        """From whole days, one for each of `stores`."""
        self.grow(int(stores.max(initial=-1)) + 1)
        week, day = self.purchases.reshape(-1, 7, 24), (stores, _kind_of_day(days, holiday))
        week[day] = 0.75 * week[day] + purchases

    def shapes(self, days: Array, holiday: Array) -> tuple[Array, Array]:
        """For every store: the shape of any day, and how its day in `days` differs from that."""
        self.grow(len(days))
        week, kinds = self.purchases.reshape(-1, 7, 24), _kind_of_day(days, holiday)
        together = week.sum(axis=0)
        overall = shrunk_shape(together.sum(axis=0), TYPICAL_SHAPE, 1)
        any_day = shrunk_shape(week.sum(axis=1), overall, 1)
        prior = any_day * (shrunk_shape(together, overall, 200) / overall)[kinds]
        return any_day, shrunk_shape(week[np.arange(len(days)), kinds], prior, 200) / any_day


def _kind_of_day(days: Array, holiday: Array) -> Array:
    return np.where(holiday & (weekday(days) < 5), 6, weekday(days))
