"""Numbers for the stores, items and store-items that events name.

They are given out in the log's order, so they do not depend on where a batch ends. Once junk has
filled a limit, a reserve still has room for what the catalog vouches for.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.series import members
from shelfcast.models.core.shard.admitted import Admitted
from shelfcast.models.core.state.catalog import MAX_ITEMS
from shelfcast.models.core.state.names import Names
from shelfcast.models.core.state.rows import MAX_ROWS
from shelfcast.models.core.state.stores import MAX_STORES

RESERVE = 1.5
# By any name: each mention's place in the log, and its id.
Mentions = Mapping[str, tuple[Array, pl.Series]]


def number_stores(world: World, events: Events) -> dict[str, Array]:
    """By type; -1 for no store, and for one that finds no room."""
    stores = world.stores
    mentions = {kind: (f["seq"].to_numpy(), f["store_id"]) for kind, f in events.tables.items()}
    numbers = _number(stores.ids, mentions, MAX_STORES)
    if len(stores.waiting) and "store" not in mentions:
        declared = {
            kind: (seq, ids.clone().scatter(np.flatnonzero(~stores.is_waiting(ids)), None))
            for kind, (seq, ids) in mentions.items()
        }
        more = _number(stores.ids, declared, int(MAX_STORES * RESERVE))
        numbers = {kind: np.maximum(numbers[kind], more[kind]) for kind in numbers}
    return numbers


def number_items(world: World, batches: Mapping[str, Admitted]) -> None:
    """Fills in the batches' items, and adds those that are new."""
    mentions = {
        kind: (batch.frame["seq"].to_numpy()[batch.events], batch.lines["item_id"])
        for kind, batch in batches.items()
        if batch.lines.width
    }
    in_catalog = {}
    if "item" in batches:
        frame, seq = batches["item"].frame, mentions["item"][0]
        ingredients = members(frame["ingredients"])
        in_catalog = {name: (seq, frame[name]) for name in ("item_id", "like_item_id", "sells_as")}
        in_catalog["ingredients"] = (seq[ingredients.places], ingredients.frame["item_id"])
    numbers = _number(world.catalog.ids, mentions | in_catalog, MAX_ITEMS)
    if in_catalog and len(world.catalog.ids) >= MAX_ITEMS:
        _number(world.catalog.ids, in_catalog, int(MAX_ITEMS * RESERVE))
        numbers = _number(world.catalog.ids, mentions, MAX_ITEMS)
    for kind in mentions:
        batches[kind].barcodes = batches[kind].items = numbers[kind]


def number_rows(world: World, batches: Mapping[str, Admitted]) -> None:
    """Fills in the batches' rows, and adds those that are new."""
    wanted = []
    for batch in batches.values():
        stores = batch.stores[batch.events]
        batch.rows = world.rows.find_pairs(stores, batch.items)
        new = (batch.rows < 0).nonzero()[0]
        if len(new) and len(new := new[(stores[new] >= 0) & (batch.items[new] >= 0)]):
            seq = batch.frame["seq"].to_numpy()[batch.events[new]]
            wanted.append((batch, new, np.stack([seq, stores[new], batch.items[new]])))
    if not wanted:
        return
    mentions = np.concatenate([pairs for _, _, pairs in wanted], axis=1)
    _, stores, items = mentions[:, np.argsort(mentions[0], kind="stable")]
    if (world.rows.add_pairs(stores, items, MAX_ROWS) < 0).any():
        listed = ~np.isnan(world.catalog.field("listed", stores, items))
        vouched = listed & world.stores.is_declared(stores)
        world.rows.add_pairs(stores[vouched], items[vouched], int(MAX_ROWS * RESERVE))
    for batch, new, pairs in wanted:
        batch.rows[new] = world.rows.find_pairs(pairs[1], pairs[2])


def _number(names: Names, mentions: Mentions, limit: int) -> dict[str, Array]:
    numbers = {kind: names.find(texts) for kind, (_, texts) in mentions.items()}
    new = {
        kind
        for kind, (_, texts) in mentions.items()
        if np.count_nonzero(numbers[kind] < 0) > texts.null_count()
    }
    if not new:
        return numbers
    unknown = [
        (seq[numbers[k] < 0], texts.filter(numbers[k] < 0)) for k, (seq, texts) in mentions.items()
    ]
    order = np.argsort(np.concatenate([seq for seq, _ in unknown]), kind="stable")
    names.add(pl.concat([texts.rename("id") for _, texts in unknown]).gather(order), limit)
    return numbers | {kind: names.find(mentions[kind][1]) for kind in new}
