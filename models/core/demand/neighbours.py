"""What surrounds a store-item: its department's trade, and promotions on similar items."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.state.catalog import Catalog
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.names import pair_keys
from shelfcast.models.core.state.prices import ON_AD, Prices
from shelfcast.models.core.state.rows import Rows

RECENT_DAYS = 14
_ROWS_AT_ONCE = 65_536


class Neighbours(Columns):
    """Fixed each midnight. Rivals are the other items of the same category in the same store."""

    # Units a day over the last four weeks.
    department_sales = Column("department_sales", np.float32)
    rivals = Column("rivals", np.uint8)
    # How many rivals are promoted today and on each day after, and on an average recent day.
    promoted = Column("promoted", np.uint8, HORIZON_DAYS)
    promoted_recently = Column("promoted_recently", np.float16)
    # The share of the rivals promoted today that usually outsell the item.
    rank = Column("rank", np.float16)

    def fix(self, rows: Array, level: Array, keys: Rows, catalog: Catalog, prices: Prices) -> None:
        """`rows` are whole stores, and `level` their baselines."""
        stores, items = keys.store[rows], keys.item[rows]

        def groups(field: str) -> Array:
            labels = np.nan_to_num(catalog.field(field, stores, items), nan=-1).astype(np.int64)
            found: Array = np.unique(pair_keys(stores, labels + 1), return_inverse=True)[1]
            return found

        department, cell = groups("department"), groups("category")
        self.department_sales[rows] = np.bincount(department, level)[department]
        size = np.bincount(cell)
        self.rivals[rows] = np.minimum(size[cell] - 1, 255)
        if not len(rows):
            return

        parts = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        planned = np.concatenate(
            [prices.plan(part, HORIZON_DAYS).offer & ON_AD - 1 > 0 for part in parts]
        )
        places, days = np.nonzero(planned)
        counts = np.bincount(cell[places] * HORIZON_DAYS + days, minlength=size.size * HORIZON_DAYS)
        by_cell = np.minimum(counts, 256).astype(np.int16).reshape(-1, HORIZON_DAYS)
        self.promoted[rows] = np.minimum(by_cell.take(cell, axis=0) - planned, 255)
        recent = prices.were_promoted(rows)[:, 1 : RECENT_DAYS + 1].mean(axis=1)
        self.promoted_recently[rows] = np.clip(np.bincount(cell, recent)[cell] - recent, 0, 255)

        order = np.lexsort((-level, cell))
        earlier = np.cumsum(planned[order, 0]) - planned[order, 0]
        ahead = earlier - earlier[np.cumsum(size) - size][cell[order]]
        self.rank[rows[order]] = np.minimum(ahead, 255) / np.maximum(
            self.promoted[rows[order], 0], 1
        )
