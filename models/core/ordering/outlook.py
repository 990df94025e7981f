"""The supply that an order can count on: book stock, less what has expired or sold unreported."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import DAY, HISTORY_DAYS
from shelfcast.models.core.demand.hours import share_before
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.ordering.inventory import StockAndOrders
from shelfcast.models.core.ordering.reasons import Reason
from shelfcast.models.core.ordering.rule import Terms
from shelfcast.models.core.ordering.scenarios import Supply
from shelfcast.models.core.state.codes import FeedStatus

# The error of the forecast that stands in for unreported sales, as a share of it.
UNREPORTED_DOUBT = 0.25


@dataclass(frozen=True)
class Outlook:
    supply: Supply
    on_hand: Array  # NaN where unknown
    on_order: Array
    stale: Array
    impossible: Array  # the book is further below zero than small errors explain
    doubts: dict[Reason, Array]
    doubts_if_ordering: dict[Reason, Array]  # these matter only to an order of some cases
    published: dict[str, Array]  # fields of the recommendation; NaN is null


def _unreported_days(world: World, rows: Array, since: Array) -> Array:
    """Trading days from `since` until now, with part days weighted by their hourly shape."""
    clock, stores = world.stores, world.rows.store[rows]
    now, today = clock.as_of[stores], clock.today[stores]
    local = clock.to_local(stores, np.clip(since, now - (HISTORY_DAYS - 2) * DAY, now))
    shape = world.hours.shape(rows)
    lag = np.clip(today - local // DAY, 0, HISTORY_DAYS - 1)
    trade = world.traffic.trade
    is_open = ~world.calendar.past("closed")
    is_open &= (trade.usual_lines > 0) | ~trade.usual_lines[:, :7].any(axis=1, keepdims=True)
    still_to_come = 1 - share_before(shape, clock.hour_of(stores, now))
    reported = share_before(shape, (local % DAY / DAY * 24).astype(np.float32))
    days = is_open.cumsum(axis=1)[stores, lag]
    days = days - still_to_come * is_open[stores, 0] - reported * is_open[stores, lag]
    unreported: Array = np.maximum(days, 0)
    return unreported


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
    verdict, places = world.judge(rows)
    stale = verdict.status[places] == FeedStatus.SILENT
    day_totals = world.traffic.sent_totals(stores, 4)
    unreported = np.zeros(size)
    if len(behind := np.flatnonzero((stale | day_totals) & position.known)):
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
        unreported[behind] = pace * _unreported_days(world, rows[behind], since)

    # Stock that was written off for lack of sales is the first to have sold unreported.
    gone = np.maximum(levels.spoiled[rows] / 1000, unreported)
    usable = np.maximum(position.book - gone, 0) * position.known
    in_date = inventory.in_date(rows, usable, position.arrived, terms.shelf_life, -1, days + 1)
    usable, in_date = in_date[0], in_date[1:]

    arriving = np.zeros((days, size), np.float32)
    if len(counted_on := np.flatnonzero(position.days < terms.next_delivery[position.owners])):
        owners, day = position.owners[counted_on], position.days[counted_on]
        arriving[day, owners] = position.units[counted_on]
        for first in np.unique(day).tolist():
            lasting = np.arange(days - first)[:, None] < terms.shelf_life - 1
            in_date[first:] += arriving[first] * lasting

    doubt = inventory.stock.doubt(rows)
    # However long ago the last count, doubt adds no more safety stock than a usual day's sales.
    capped = np.minimum(np.hypot(doubt, UNREPORTED_DOUBT * unreported), forecast.baseline / 2)
    on_hand = np.where(position.known, np.maximum(position.book - unreported * stale, 0), np.nan)
    on_order = sum_by(position.owners, position.units, size)
    impossible = position.known & (position.book < -1 - 2 * doubt)
    return Outlook(
        supply=Supply(usable, (capped * position.known).astype(np.float32), arriving, in_date),
        on_hand=on_hand,
        on_order=on_order,
        stale=stale,
        impossible=impossible,
        doubts={
            Reason.STOCK_UNKNOWN: ~position.known,
            Reason.STOCK_NEGATIVE: impossible,
            Reason.STALE_FEED: stale,
        },
        doubts_if_ordering={},
        published={"on_hand": on_hand, "on_order": on_order},
    )
