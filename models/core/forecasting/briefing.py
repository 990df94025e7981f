"""What the daily voices know of some rows: everything but today's sales.

It changes at midnight, with the plan and with late sales, but not with a sale of today.
Arrays have days first and rows last.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.forecasting.lags import by_day
from shelfcast.models.core.forecasting.memory import Recall


@dataclass(frozen=True)
class Briefing:
    # [rows]
    today: Array
    baseline: Array
    long_baseline: Array
    purchase: Array  # units in a purchase, at most 1
    rivals: Array
    # [56, rows]: yesterday, then each day before. `cut` is minus the log of the price ratio.
    sold: Array
    exposure: Array
    past_cut: Array
    past_promoted: Array
    # [HORIZON_DAYS, rows]: today, then each day after.
    cut: Array
    promoted: Array
    is_open: Array
    weekday_factor: Array
    # Trees read all the rest and the plain voices little, so it stays views until `packed`.
    # [7, rows] from yesterday back: the item in other stores, and all items in this one.
    past_holiday: Array
    past_on_ad: Array
    past_display: Array
    chain_sold: Array
    chain_usual: Array
    store_sold: Array
    store_usual: Array
    # [HORIZON_DAYS, rows]
    on_ad: Array
    display: Array
    holiday: Array
    rivals_promoted: Array
    recall: Recall

    @classmethod
    def of(cls, seen: Observation, recall: Recall) -> "Briefing":
        past, plan, pooled = seen.past, seen.plan, seen.pooled
        purchase = np.maximum(np.fmin(seen.line_size, 1), 1e-3)
        of_row = (
            seen.today,
            seen.baseline,
            seen.long_baseline,
            purchase,
            seen.neighbours["rivals"],
        )
        before = (seen.sold, seen.exposure, _cut(past.price_ratio), past.promo > 0)
        week = [past.holiday, past.on_ad, past.display, pooled.sold, pooled.baseline]
        week += [pooled.store_sold, pooled.store_baseline]
        ahead = (_cut(plan.price_ratio), plan.promo > 0, seen.is_open, seen.weekday_factor)
        arrays = [
            *(values.astype(np.float32) for values in of_row),
            *(by_day(values, 1) for values in before),
            *map(by_day, ahead),
            *(values[:, 1:8].T for values in week),
            *(v.T for v in (plan.on_ad, plan.display, plan.holiday, seen.neighbours["promoted"])),
        ]
        return cls._from([*arrays, *vars(recall).values()])

    @classmethod
    def concat(cls, parts: Sequence["Briefing"]) -> "Briefing":
        columns = zip(*(part.arrays() for part in parts), strict=True)
        return cls._from(np.concatenate(each, axis=-1) for each in columns)

    def take(self, places: Array) -> "Briefing":
        return self._from(values.take(places, axis=-1) for values in self.arrays())

    def packed(self) -> "Briefing":
        return self._from(self.arrays())

    def arrays(self) -> list[Array]:
        """Contiguous, in single precision."""
        *own, recall = vars(self).values()
        return [np.ascontiguousarray(v, np.float32) for v in (*own, *vars(recall).values())]

    @classmethod
    def _from(cls, arrays: Iterable[Array]) -> "Briefing":
        names, rest = [field.name for field in fields(cls)[:-1]], iter(arrays)
        return cls(**{name: next(rest) for name in names}, recall=Recall(*rest))


def _cut(price_ratio: Array) -> Array:
    cut: Array = np.clip(price_ratio, 0.2, 4)
    np.log(cut, out=cut)
    cut *= -1
    return cut
