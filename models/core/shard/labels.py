"""Labels that hold a price, such as a deli counter's, as quantities at the shelf's unit price."""

from dataclasses import replace

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, last_per_group, matches
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.shard.admitted import Admitted
from shelfcast.models.core.state.codes import PriceLayer

NO_PRICE = "lines.label_price: Its item has no price at that time. Send the price, then this again"


def with_label_quantities(world: World, batch: Admitted) -> tuple[Admitted, Array]:
    """The receipts with each label's quantity as its factor, and the lines with no price."""
    unpriced = np.zeros(len(batch.events), bool)
    if not batch.lines["label_price"].count():
        return batch, unpriced
    printed = batch.lines["label_price"].to_numpy()
    labels = np.flatnonzero(~np.isnan(printed) & (batch.barcodes >= 0))
    prices = _unit_prices(world, batch, labels)
    unpriced[labels] = ~(prices > 0)
    factors = batch.factors.copy()
    factors[labels] *= printed[labels] / np.where(prices > 0, prices, 1)
    return replace(batch, factors=factors), unpriced


def label_cuts(events: Events) -> Array:
    """Where to cut a batch, so that a label is read by just the prices that came before it."""
    prices, sales = events.tables.get("price"), events.tables.get("sale")
    if prices is None or sales is None or not events.lines.frame["label_price"].count():
        return np.empty(0, np.int64)
    lines = sales.select("seq", "lines").explode("lines").unnest("lines").drop_nulls("label_price")
    stated = prices.filter(pl.col("item_id").is_in(lines["item_id"].implode()))["seq"].to_numpy()
    # A run's prices are applied after its receipts are admitted, so it ends before such a label.
    seq = lines["seq"].to_numpy()
    cuts: Array = seq[np.diff(np.searchsorted(stated, seq), prepend=0) > 0]
    return cuts


def _unit_prices(world: World, batch: Admitted, labels: Array) -> Array:
    """NaN where none holds. A markdown prices only the lines that say they were marked down."""
    events, items = batch.events[labels], batch.barcodes[labels]
    rows = world.rows.find_pairs(batch.stores[events], items)
    marked_down = batch.lines["markdown"].fill_null(False).to_numpy()[labels]
    prices = np.full(len(labels), np.nan)
    # A store that has no row for the item yet will get the chain's prices with it.
    for spans, owners in (
        (world.prices.spans, rows),
        (world.prices.chain_wide, np.where(rows < 0, items, -1)),
    ):
        near = np.flatnonzero(np.isin(spans.owner, owners) & ~spans.cancelled)
        lines, found = matches(owners, spans.owner[near])
        found, at, local = near[found], batch.at[events[lines]], batch.local[events[lines]]
        holds = spans.start[found] <= np.where(spans.local[found] & 1, local, at)
        holds &= np.where(spans.local[found] & 2, local, at) < spans.end[found]
        holds &= marked_down[lines] | (spans.layer[found] != PriceLayer.MARKDOWN)
        lines, found = lines[holds], found[holds]
        top = last_per_group(lines, spans.layer[found], spans.start[found], spans.stated_at[found])
        prices[lines[top]] = spans.price[found[top]]
    return prices
