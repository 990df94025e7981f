"""What happens as an hour ends: feeds are judged, empty shelves noted and evidence given."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.demand.hours import before
from shelfcast.models.core.demand.traffic import Verdict
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.shard.scoring import in_chunks
from shelfcast.models.core.state.codes import FeedStatus
from shelfcast.models.core.state.offers import DEAL_RATIO

# Nobody bought it while this many would have. Real demand varies too much for a lower bar.
UNLIKELY_MISSED_PURCHASES = 15
# After this long, an item that does not sell is no longer taken to be out of stock.
LONGEST_GUESSED_STOCKOUT = 7 * DAY
# Judgements. A daily total above this many baselines plus so many units may hide a bulk purchase.
_SPIKE_BASELINES, _SPIKE_UNITS = 3, 4
_MESSAGES = {
    FeedStatus.SILENT: "No sales have arrived for hours in which the store usually sells.",
    FeedStatus.LOW_TRAFFIC: (
        "The store has rung up far fewer lines than usual; a till may be offline."
    ),
    FeedStatus.LUMPED: "Today's sales seem to include those of an earlier day.",
}


def close_hour(
    world: World, stores: Array, all_rows: Array, empty_shelves: Array, outbox: Outbox
) -> Array:
    """`stores` have their clocks at the hour's end. `empty_shelves` is per row of theirs.

    Returns whether each store's feed has a new status.
    """
    clocks = world.stores.clocks
    verdict = world.traffic.judge(stores)
    new_status = world.traffic.note_status(stores, verdict.status)
    if new_status.any():
        _raise_alerts(world, stores[new_status], verdict.status[new_status], outbox)
    place_of = np.zeros(len(clocks), np.intp)
    place_of[stores] = np.arange(len(stores))
    previous = world.stores.hour_of(stores, clocks.hours_through[stores])
    factor, reported = world.traffic.weekday_factors(1)[stores, 0], verdict.exposure[:, 0]
    in_totals = world.traffic.sent_totals(stores)
    for rows, empty in zip(in_chunks(all_rows), in_chunks(empty_shelves), strict=True):
        places = place_of.take(world.rows.store[rows])
        world.shelves.close_hour(rows, world.hours.shape)
        level, days_known = world.baseline.usual_level(rows), world.baseline.days_known(rows)
        _hide_empty_shelves(world, rows, level, days_known, verdict, places, empty, previous)
        today = world.today(rows, verdict, places)
        baseline = level * factor[places] * today.exposure * ((days_known >= 1) * reported[places])
        sold = today.sold * (baseline > 0)
        is_spike = in_totals[places] & (sold > _SPIKE_BASELINES * baseline + _SPIKE_UNITS)
        if is_spike.any():
            is_spike[is_spike] = _have_no_offer(world, rows[is_spike])
        world.evidence.report(rows, sold, baseline, is_spike)
    clocks.hours_through[stores] = clocks.as_of[stores]
    world.evidence.total_stores(stores, all_rows)
    outbox.health_changed()
    return new_status


def _have_no_offer(world: World, rows: Array) -> Array:
    today = world.offers_on(rows, np.zeros_like(rows))
    plain: Array = ~today.promoted & (1 - today.discount > DEAL_RATIO)
    return plain


def _raise_alerts(world: World, stores: Array, status: Array, outbox: Outbox) -> None:
    for kind, message in _MESSAGES.items():
        which = stores[status == kind]
        name = "silent_store" if kind == FeedStatus.SILENT else kind.name.lower()
        at = world.stores.as_of[which]
        outbox.alert_stores(name, which, at, message + " Forecasts do not learn from it.")


def _hide_empty_shelves(
    world: World,
    rows: Array,
    level: Array,
    days_known: Array,
    verdict: Verdict,
    places: Array,
    empty: Array,
    previous_hour: Array,
) -> None:
    """Since its last sale: where the book stock is gone, or the run of zeros is too unlikely."""
    purchases = level / world.baseline.line_size(rows)
    fast = (purchases > UNLIKELY_MISSED_PURCHASES) & (days_known >= 3)
    if not len(suspects := (empty | fast).nonzero()[0]):
        return
    rows, places, empty = rows[suspects], places[suspects], empty[suspects]
    last_sale, stores = world.ledger.last_sale(rows), world.rows.store[rows]
    since = world.stores.hour_of(stores, last_sale)
    quiet = before(verdict.observed_hour[places]) - before(since)
    missed = np.einsum("nh,nh->n", world.hours.shape(rows), quiet) * purchases[suspects]
    unlikely = fast[suspects] & (missed > UNLIKELY_MISSED_PURCHASES)
    if not (unlikely | empty).any():
        return
    unlikely &= world.stores.as_of[stores] - last_sale < LONGEST_GUESSED_STOCKOUT
    unlikely &= (verdict.status[places] == FeedStatus.OK) & ~world.shelves.is_reported_empty(rows)
    start = np.where(unlikely, since, np.maximum(since, previous_hour[places]))
    hidden = unlikely | empty
    world.shelves.hide(rows[hidden], start[hidden], verdict.hour[places[hidden]])
