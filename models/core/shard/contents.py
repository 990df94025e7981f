"""Short hashes of what events say. They are stored, so their recipe must never change."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.log.events import ADDITIVE_TYPES, field_schema
from shelfcast.models.core.shard.admitted import Admitted
from shelfcast.models.core.state.dedup import UNKNOWN_CONTENT

_ODD = np.uint64(0x9E3779B97F4A7C15)


def _mixed(values: Array) -> Array:
    product = values.astype(np.uint64) * _ODD
    mixed: Array = (product ^ product >> np.uint64(29)) * _ODD
    return mixed


def _short(hashes: Array) -> Array:
    short: Array = np.maximum(hashes >> np.uint64(48), UNKNOWN_CONTENT + 1).astype(np.uint16)
    return short


def _goods(batch: Admitted) -> Array:
    """Of each event's items and quantities, in any order. 0 where nothing moves."""
    thousandths = np.rint(batch.lines["quantity"].to_numpy() * 1000).astype(np.int64)
    goods = thousandths << 24 ^ batch.barcodes
    if "label_price" in batch.lines.columns and (printed := batch.lines["label_price"]).count():
        goods ^= np.rint(printed.fill_null(0).to_numpy() * 100).astype(np.int64) << 44
    lines = _mixed(goods) * (thousandths != 0)
    sums = np.zeros(batch.frame.height, np.uint64)
    np.add.at(sums, batch.events, lines)
    return sums


def contents_of(kind: str, batch: Admitted) -> Array:
    if kind not in ADDITIVE_TYPES:
        stated = pl.struct(field_schema(kind).names()).struct.json_encode()
        return _short(stable_hashes(batch.frame.select(stated).to_series()))
    goods, when = _goods(batch), _mixed(batch.at)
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
    receipts = stable_hashes(voided.gather(places)) + _mixed(batch.stores[places] + 1)
    return places, _mixed(receipts) + _goods(batch)[places]
