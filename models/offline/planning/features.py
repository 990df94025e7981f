"""One row of features per promotion, built the same way for past and planned ones."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.planning import cells, context
from shelfcast.models.offline.planning.past import SalesHistory, with_offer
from shelfcast.schemas.history import History

_OWN = ("price", "regular_price", "depth", "on_ad", "on_display", "display_capacity", "days")


@dataclass(frozen=True)
class PromotionFeatures:
    history: History
    record: SalesHistory
    step: int

    def of(self, promotions: pl.DataFrame, complete: Array, listed_from: Array) -> pl.DataFrame:
        """`complete` says, for each promotion, whether the list holds the others of its time;
        `listed_from` is the first day that the list covers.
        """
        rows = context.with_groups(promotions, self.history.items)
        regular = pl.col("regular_price").fill_null(self.record.regular_price(rows))
        rows = with_offer(rows.with_columns(regular))
        found = self.record.features(rows) | context.dates(rows, self.history)
        rows = rows.with_columns(rule=found["rule"])
        from_list = (
            cells.cannibalisation(rows, self.step)
            | cells.reach(rows)
            | cells.stockpiling(rows, self.step, listed_from)
        )
        found |= {name: np.where(complete, values, np.nan) for name, values in from_list.items()}
        own = rows.select(*_OWN, lead=pl.col("start") - pl.col("cutoff"))
        return own.hstack(pl.DataFrame(found)).hstack(context.attributes(rows, self.history))
