"""What happens as an hour ends: feeds are judged, empty shelves noted and evidence given."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.demand.traffic import Verdict
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.kernels import Flags, Floats, Ints, OutFlags, OutFloats, kernel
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
    if np.count_nonzero(new_status):
        _raise_alerts(world, stores[new_status], verdict.status[new_status], outbox)
    place_of = np.zeros(len(clocks), np.intp)
    place_of[stores] = np.arange(len(stores))
    factor, reported = world.traffic.weekday_factors(1)[stores, 0], verdict.exposure[:, 0]
    in_totals = world.traffic.sent_totals(stores)
    for rows, empty in zip(in_chunks(all_rows), in_chunks(empty_shelves), strict=True):
        places = place_of.take(world.rows.store[rows])
        world.shelves.close_hour(rows, world.hours.shape)
        level, days_known = world.baseline.usual_level(rows), world.baseline.days_known(rows)
        _hide_empty_shelves(world, rows, level, days_known, verdict, places, empty)
        today = world.today(rows, verdict, places)
        sold, baseline = np.empty((2, len(rows)), np.float32)
        is_spike = np.empty(len(rows), bool)
        of_rows = (level, days_known, today.sold, today.exposure)
        if _weigh(places, factor, reported, in_totals, *of_rows, sold, baseline, is_spike):
            is_spike[is_spike] = _have_no_offer(world, rows[is_spike])
        world.evidence.report(rows, sold, baseline, is_spike)
    clocks.hours_through[stores] = clocks.as_of[stores]
    world.evidence.total_stores(stores, all_rows)
    outbox.health_changed()
    return new_status


@kernel
def _weigh(
    places: Ints,
    # By place.
    weekday_factor: Floats,
    reported: Floats,
    in_totals: Flags,
    # By row.
    level: Floats,
    days_known: Floats,
    demand: Floats,
    exposure: Floats,
    sold: OutFloats,
    baseline: OutFloats,
    is_spike: OutFlags,
) -> int:
    """What each row has sold today against its baseline. Returns the number of spikes."""
    spikes = 0
    for n in range(len(places)):
        place = places[n]
        usual = level[n] * weekday_factor[place] * exposure[n]
        baseline[n] = usual if days_known[n] >= 1 and reported[place] else 0
        sold[n] = demand[n] if baseline[n] > 0 else 0
        is_spike[n] = in_totals[place] and sold[n] > _SPIKE_BASELINES * baseline[n] + _SPIKE_UNITS
        spikes += is_spike[n]
    return spikes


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
) -> None:
    """Since its last sale: where the book stock is gone, or the run of zeros is too unlikely."""
    purchases = level / world.baseline.line_size(rows)
    fast = (purchases > UNLIKELY_MISSED_PURCHASES) & (days_known >= 3)
    if not len(suspects := (empty | fast).nonzero()[0]):
        return
    rows, places, empty = rows[suspects], places[suspects], empty[suspects]
    last_sale, stores = world.ledger.last_sale(rows), world.rows.store[rows]
    since = world.stores.hour_of(stores, last_sale)
    quiet = world.hours.share_between(rows, since, verdict.observed_hour[places])
    unlikely = fast[suspects] & (quiet * purchases[suspects] > UNLIKELY_MISSED_PURCHASES)
    if not np.count_nonzero(unlikely | empty):
        return
    unlikely &= world.stores.as_of[stores] - last_sale < LONGEST_GUESSED_STOCKOUT
    unlikely &= (verdict.status[places] == FeedStatus.OK) & ~world.shelves.is_reported_empty(rows)
    previous_hour = world.stores.hour_of(stores, world.stores.clocks.hours_through[stores])
    start = np.where(unlikely, since, np.maximum(since, previous_hour))
    hidden = unlikely | empty
    world.shelves.hide(rows[hidden], start[hidden], verdict.hour[places[hidden]])
