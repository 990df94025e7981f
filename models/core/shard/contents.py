"""Short hashes of what events say. They are stored, so their recipe must never change."""

from typing import Any

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.kernels import Doubles, Ints, OutHashes, kernel, step
from shelfcast.models.core.log.events import field_schema
from shelfcast.models.core.shard.admitted import Admitted
from shelfcast.models.core.state.dedup import UNKNOWN_CONTENT

_ODD = np.uint64(0x9E3779B97F4A7C15)


@step
def _mixed(values: Any) -> Any:
    """Of an unsigned number, or an array of them."""
    product = values * _ODD
    return (product ^ product >> np.uint64(29)) * _ODD


@kernel
def _add_goods(events: Ints, quantities: Doubles, names: Ints, sums: OutHashes) -> None:
    for line in range(len(events)):
        thousandths = np.int64(np.rint(quantities[line] * 1000))
        if thousandths:
            sums[events[line]] += _mixed(np.uint64(thousandths << 24 ^ names[line]))


def _short(hashes: Array) -> Array:
    short: Array = np.maximum(hashes >> np.uint64(48), UNKNOWN_CONTENT + 1).astype(np.uint16)
    return short


def _goods(batch: Admitted) -> Array:
    """Of each event's items and quantities, in any order. 0 where nothing moves."""
    names, lines = batch.barcodes, batch.lines
    if "label_price" in lines and (printed := lines["label_price"]).count():
        names = names ^ np.rint(printed.fill_null(0).to_numpy() * 100).astype(np.int64) << 44
    sums = np.zeros(len(batch.at), np.uint64)
    _add_goods(batch.events, lines["quantity"].to_numpy(), names, sums)
    return sums


def stated_contents(kind: str, frame: pl.DataFrame) -> Array:
    """Of events that state a value."""
    stated = pl.struct(field_schema(kind).names()).struct.json_encode()
    return _short(stable_hashes(frame.select(stated).to_series()))


def moved_contents(kind: str, batch: Admitted) -> Array:
    """Of events that add up. Their items must have their numbers."""
    goods, when = _goods(batch), _mixed(batch.at.view(np.uint64))
    if kind == "inventory":
        what = pl.concat_str("kind", "item_id", "delivery_date", ignore_nulls=True)
        return _short(goods + when + stable_hashes(batch.frame.select(what).to_series()))
    # A receipt of nothing only lists items, and exports differ in which.
    contents: Array = _short(goods + when) * (goods != 0)
    return contents


def void_keys(batch: Admitted) -> tuple[Array, Array]:
    """The places of the voids, and a key that is the same for two that take back the same."""
    voided = batch.frame["voids_event_id"]
    if voided.null_count() == len(voided):
        return np.empty(0, np.intp), np.empty(0, np.uint64)
    places = np.flatnonzero(voided.is_not_null())
    receipts = stable_hashes(voided.gather(places)) + _mixed(
        (batch.stores[places] + 1).astype(np.uint64)
    )
    return places, _mixed(receipts) + _goods(batch)[places]
