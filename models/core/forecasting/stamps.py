"""What a base forecast depends on beyond its own row, as one number to compare."""

import numpy as np
from xxhash import xxh32_intdigest

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS, HORIZON_DAYS
from shelfcast.models.core.demand.world import World

# Odd, and fixed by their formula, since stamps are stored.
_WEIGHTS = np.cumprod(np.full(HISTORY_DAYS + HORIZON_DAYS + 1, 0x9E3779B1), dtype=np.uint32)
_EXPOSURE_STEPS = 20


def stamps(world: World, rows: Array, model: str) -> Array:
    """Never 0. A stamp changes with the model and the day, with how much of each past day the store
    has reported, with the days on which it opens, and with news of more stores' yesterday."""
    (verdict, places), stores = (
        world.judge(rows),
        np.flatnonzero(np.bincount(world.rows.store[rows])),
    )
    reported = np.rint(verdict.exposure[:, 1:] * _EXPOSURE_STEPS)
    facts = (world.stores.today[stores, None], reported, world.traffic.open_days(stores))
    of_store = np.hstack(facts).astype(np.uint32) @ _WEIGHTS[1:]
    others = world.evidence.stores_yesterday(rows).astype(np.uint32) * _WEIGHTS[0]
    total = of_store[places] + others + np.uint32(xxh32_intdigest(model.encode()))
    found: Array = np.maximum(total, 1)
    return found
