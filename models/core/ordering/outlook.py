"""The supply that an order can count on: the estimate of stock, and the open orders."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import DAY, HISTORY_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.kernels import Floats, Ints, OutTable, kernel
from shelfcast.models.core.ordering.inventory import StockAndOrders
from shelfcast.models.core.ordering.quiet import judge
from shelfcast.models.core.ordering.reasons import Reason
from shelfcast.models.core.ordering.rule import Terms
from shelfcast.models.core.ordering.scenarios import Supply
from shelfcast.models.core.ordering.slips import USUAL_DAYS
from shelfcast.models.core.ordering.worth import count_value, expiring_units
from shelfcast.models.core.state.codes import FeedStatus

# The error of the forecast that stands in for unreported sales, as a share of it.
UNREPORTED_DOUBT = 0.25


@dataclass(frozen=True)
class Outlook:
    supply: Supply
    doubts: dict[Reason, Array]
    doubts_if_ordering: dict[Reason, Array]  # these matter only to an order of some cases
    published: dict[str, Array]  # fields of the recommendation; NaN is null


def _unreported_days(world: World, rows: Array, since: Array) -> tuple[Array, Array]:
    """Trading days from `since` until now, and until midnight. Part days go by their hours."""
    clock, stores = world.stores, world.rows.store[rows]
    now, today = clock.as_of[stores], clock.today[stores]
    local = clock.to_local(stores, np.clip(since, now - (HISTORY_DAYS - 2) * DAY, now))
    lag = np.clip(today - local // DAY, 0, HISTORY_DAYS - 1)
    distinct = np.flatnonzero(np.bincount(stores))
    usual, places = world.traffic.trade.usual_lines[distinct], np.searchsorted(distinct, stores)
    is_open = ~world.calendar.past("closed")[distinct]
    is_open &= (usual > 0) | ~usual[:, :7].any(axis=1, keepdims=True)
    midnight, share_between = np.zeros(len(rows), np.float32), world.hours.share_between
    still_to_come = 1 - share_between(rows, midnight, clock.hour_of(stores, now))
    reported = share_between(rows, midnight, (local % DAY / DAY * 24).astype(np.float32))
    days = is_open.cumsum(axis=1)[places, lag]
    days = days - still_to_come * is_open[places, 0] - reported * is_open[places, lag]
    elapsed = (1 - still_to_come) * is_open[places, 0]
    return np.maximum(days, 0), np.maximum(days - elapsed, 0)


@kernel
def _add_orders(
    owners: Ints, days: Ints, units: Floats, life: Ints, arriving: OutTable, in_date: OutTable
) -> None:
    for order in range(len(owners)):
        row, first = owners[order], days[order]
        arriving[row, first] += units[order]
        for day in range(first, min(first + life[row] - 1, in_date.shape[1])):
            in_date[row, day] += units[order]


def outlook(
    world: World,
    inventory: StockAndOrders,
    rows: Array,
    forecast: Forecast,
    terms: Terms,
    days: int,
) -> Outlook:
    size, stores, levels = len(rows), world.rows.store[rows], inventory.stock.levels
    position = inventory.position(rows)
    rates, judged = inventory.rates.of(rows), judge(world, rows)
    stale = (judged.verdict.status == FeedStatus.SILENT)[judged.places]
    day_totals = judged.sends_totals[judged.places]
    unreported, not_expired = np.zeros((2, size))
    estimate = inventory.estimate
    reckoning = estimate.reckon(rows, position, rates)
    if len(
        behind := np.flatnonzero((stale | day_totals) & (position.known | (reckoning.units > 0)))
    ):
        since = world.stores.observed_through(stores[behind])
        since = np.maximum(since, levels.counted_at[rows[behind]])
        causes = (
            forecast.calendar,
            forecast.promotion,
            forecast.display,
            forecast.own,
            forecast.chain,
        )
        pace = forecast.baseline[behind] * np.prod([cause[behind, 0] for cause in causes], axis=0)
        until_now, until_midnight = _unreported_days(world, rows[behind], since)
        unreported[behind] = pace * until_now
        # What sold unreported before midnight was first of all what we then took to expire.
        expired = np.minimum(reckoning.expired[behind], levels.maybe_sold[rows[behind]] / 1000)
        not_expired[behind] = np.minimum(pace * until_midnight, expired)

    units = reckoning.units - unreported + not_expired
    waiting = world.sold_past_midnight(rows, levels.counted_at[rows])
    units = np.maximum(units - waiting, 0)
    silence = estimate.silence(rows, position, reckoning, judged)
    empty, still_quiet = silence.empty, estimate.despite_delivery(rows, silence, judged)
    sudden = empty * (1 - empty) * units**2 + (UNREPORTED_DOUBT * unreported) ** 2
    doubt = np.sqrt(reckoning.deviation**2 + sudden)
    # A count has its own error, so it removes only what has built up since the last one.
    since_count = estimate.beliefs.sold_since_count[rows] * ~reckoning.recounted
    since_count = np.minimum(np.maximum(since_count, 0), 2 * terms.shelf_life * forecast.baseline)
    removable = np.sqrt(rates.drift * since_count + sudden)
    quiet = silence.unlikely & (position.book > 2 * reckoning.deviation) & (empty > 0.5)
    units = (1 - empty) * estimate.stock_if_any(rows, units, reckoning.deviation, empty)
    shelf = estimate.shelf(rows, units, position.arrived, terms.shelf_life, rates.freshest)
    usable, in_date = inventory.lots.in_date(rows, world.today_of(rows), shelf, days)
    restocked = terms.delivery <= 1
    restocked[position.owners[position.days <= 1]] = True
    expiring = expiring_units(forecast.daily, usable, in_date, rates.freshest, restocked)

    arriving = np.zeros((size, days), np.float32)
    matters = position.days < np.minimum(terms.next_delivery[position.owners], days)
    matters &= ~(reckoning.found_order[position.owners] & (position.days == 0))
    odd = matters & position.odd
    if odd.any():
        # A planned promotion may explain it.
        best_day = forecast.daily[position.owners[odd]].max(axis=1)
        odd[odd] = position.units[odd] > USUAL_DAYS * best_day
    if len(counted_on := np.flatnonzero(matters & ~odd)):
        owners, day = position.owners[counted_on], position.days[counted_on]
        share = position.relied[counted_on] * (rates.fill * (1 - rates.missing))[owners]
        coming = position.units[counted_on] * share
        _add_orders(owners, day, coming, terms.shelf_life, arriving, in_date)

    # However long ago the last count, doubt counts for no more than half a usual day's sales.
    capped = np.minimum(doubt, forecast.baseline / 2) * position.known
    supply = Supply(
        usable,
        capped.astype(np.float32),
        arriving.T,
        in_date.T,
        rates.freshest,
        rates.fill,
        rates.missing,
    )
    impossible = position.known & (position.book < -reckoning.tolerance)
    odd_delivery = estimate.has_odd_delivery(rows, position, reckoning)
    unbelieved = ~position.known | impossible | reckoning.doubted | odd_delivery | quiet
    # Expired stock that the store has yet to throw away is on the shelf, though of no use.
    lingering = (reckoning.expired - not_expired) * np.maximum(1 - rates.unscanned, 0)
    return Outlook(
        supply=supply,
        doubts={
            Reason.ODD_COUNT: reckoning.doubted,
            Reason.ODD_DELIVERY: odd_delivery,
            Reason.DISPUTED_ORDER: position.disputed,
            Reason.STALE_FEED: stale,
            Reason.NOT_SELLING: quiet,
            Reason.UNCONFIRMED: position.unconfirmed,
            Reason.OVERDUE: sum_by(position.owners, matters & (position.relied < 1), size) > 0,
        },
        # With more stock than none, an order of nothing would still be nothing.
        doubts_if_ordering={
            Reason.STOCK_UNKNOWN: ~position.known,
            Reason.STOCK_NEGATIVE: impossible,
            Reason.ODD_ORDER: sum_by(position.owners, odd, size) > 0,
            Reason.STILL_NOT_SELLING: still_quiet,
        },
        published={
            "on_hand": _if(
                position.known, np.maximum(position.book - waiting - unreported * stale, 0)
            ),
            "on_order": sum_by(position.owners, position.units, size),
            "stock_estimate": _if(position.known, usable + lingering),
            "stock_doubt": _if(position.known, doubt),
            "count_value": count_value(
                world, rows, forecast.quantiles, terms, usable, removable, unbelieved
            ),
            "expiring_units": expiring,
        },
    )


def _if(known: Array, values: Array) -> Array:
    return np.where(known, values, np.nan)
