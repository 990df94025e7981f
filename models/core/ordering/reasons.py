"""Why an order is what it is, and whether a person should look at it first."""

from collections.abc import Mapping
from enum import Enum
from functools import lru_cache

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array


class Reason(Enum):
    LATE = "This final order came out after its cutoff."
    STOCK_UNKNOWN = "The stock is unknown, so the order assumes none. Count the item."
    STOCK_NEGATIVE = "More has sold than the stock records allow. Count the item."
    ODD_COUNT = "The last count is far above the records, so the order ignores it. Count the item."
    ODD_DELIVERY = "A recorded delivery is far above its order and the usual ones. Count the item."
    ODD_ORDER = (
        "An order event is far above the usual orders, so it is not counted on. "
        "Correct it, or send it again."
    )
    STILL_NOT_SELLING = (
        "A delivery has not brought the item's sales back. Check that it is on sale."
    )
    DISPUTED_ORDER = "Two order events with the same time disagree, and the smaller is counted on."
    STALE_FEED = "The sales feed is stale, so stock is run down by the forecast."
    NO_SALES = "The store has not reported a sale yet, so the forecast is a guess."
    NOTHING_ALIKE = (
        "The item is new and nothing like it has sold, so the forecast is a guess. "
        "Check the order, or give the item a like_item_id."
    )
    NOT_IN_CATALOG = "The item is not in the catalog, so default terms apply."
    IMPLAUSIBLE = "The order is implausibly large for what the item usually sells."
    SUPPLIER_LIMIT = "The whole order from this supplier may miss its minimum or maximum. Check it."

    BLOCKED = "The item is blocked, so nothing is ordered."
    DELISTED = "The item is delisted, so nothing is ordered."
    NOT_LISTED = "The item is not listed on the delivery day, so nothing is ordered."
    UNAVAILABLE = "The item is unavailable, so nothing is ordered."
    ALIAS = "This barcode sells as another item, which is ordered in its place."
    NO_DELIVERY = "The calendar allows no delivery in the next three weeks."
    OVERRIDE = "A person's override sets the number of cases."
    MINIMUM = "The order is raised to the minimum number of cases."
    MAXIMUM = "The order is cut to the maximum number of cases."
    SHORT_LIFE = "The item expires before the next delivery, so the order covers its shelf life."
    UNPROFITABLE = "Even the smallest order would lose more to waste than it earns."
    NOT_SELLING = "The item has not sold for too long to be on the shelf. Count the item."
    UNCONFIRMED = "An earlier order was held and never confirmed, so it is not counted on."
    OVERDUE = "Today's delivery of the item is overdue, so it is not fully counted on."
    DISPLAY = "The order includes stock to fill a display."
    FIRST_FILL = "The item is newly listed, so the order puts it on the shelf."
    MUST_STOCK = "The item must be stocked, so the order keeps it on the shelf."
    RUN_DOWN = "The item leaves the range soon, so the order covers only the days until then."
    SUPPLIER_MINIMUM = "Cases are added so that the supplier's minimum is reached."
    SUPPLIER_MAXIMUM = "Cases are cut so that the supplier's maximum is kept."
    SUPPLIER_WAIT = "The order waits, since the supplier's minimum is out of reach or costs more."


HOLDING = (
    Reason.LATE,
    Reason.STOCK_UNKNOWN,
    Reason.STOCK_NEGATIVE,
    Reason.ODD_COUNT,
    Reason.ODD_DELIVERY,
    Reason.ODD_ORDER,
    Reason.STILL_NOT_SELLING,
    Reason.DISPUTED_ORDER,
    Reason.STALE_FEED,
    Reason.NO_SALES,
    Reason.NOTHING_ALIKE,
    Reason.NOT_IN_CATALOG,
    Reason.IMPLAUSIBLE,
    Reason.SUPPLIER_LIMIT,
)
_BITS = {reason: 1 << place for place, reason in enumerate(Reason)}
_HOLD_BITS = sum(_BITS[reason] for reason in HOLDING)


@lru_cache(maxsize=4_096)
def _sentences(flags: int) -> pl.Series:
    sentences = [reason.value for reason, bit in _BITS.items() if flags & bit]
    return pl.Series([sentences], dtype=pl.List(pl.String))


def holds(applies: Mapping[Reason, Array]) -> Array:
    held: Array = np.logical_or.reduce([where for why, where in applies.items() if why in HOLDING])
    return held


def hold_and_reasons(applies: Mapping[Reason, Array]) -> tuple[Array, pl.Series]:
    table = np.array(list(applies.values()))
    flags = np.zeros(table.shape[1], np.int64)
    for reason, where, occurs in zip(
        applies, table, np.logical_or.reduce(table, axis=1), strict=True
    ):
        if occurs:
            flags += where * _BITS[reason]
    ranked = np.sort(flags)
    distinct = np.append(ranked[:-1][ranked[:-1] != ranked[1:]], ranked[-1])
    lists = pl.concat(map(_sentences, distinct.tolist()), rechunk=True)
    return flags & _HOLD_BITS > 0, lists[np.searchsorted(distinct, flags)]
