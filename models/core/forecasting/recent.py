"""The recent voice: last week again, whatever the prices.

It follows a turn of the season first, and tempers the other voices where offers move little.
Arrays have days first and rows last.
"""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.lags import by_day, summed
from shelfcast.models.core.forecasting.seasonal import Seasonal
from shelfcast.models.core.state.named_days import NO_HOLIDAY
from shelfcast.models.core.state.offers import DEAL_CUT

# Days with an offer count for at most this many plain ones.
_SMALL_LIFT = 1.5
# Once a store sells under this share of its baseline, the voice's odds rise this steeply.
_USUAL_DIP, _PER_FALL, _MOST_AFTER_A_FALL = 0.92, 60, 12
# A store's days count against this many of the item's own, so that one item cannot be the store.
_OTHER_ITEMS = 10
_STILL_TO_FALL = 0.2
# Near a holiday, a week of this many baselines is a rush. So much more halves the voice's odds.
_RUSH, _HALVING = 1.15, 0.12
_WEEKDAYS = np.arange(HORIZON_DAYS) % 7


def last_week(brief: Briefing, simple: Seasonal) -> tuple[Array, Array]:
    """Its units on whole, open days, and its say."""
    sold, days = brief.sold[:7], brief.exposure[:7] * simple.weekdays[::-1]
    plain = ((brief.past_promoted[:7] == 0) & (brief.past_cut[:7] <= DEAL_CUT)).astype(np.float32)
    prior, seen = 0.3 * simple.level, days.sum(axis=0)
    most = _SMALL_LIFT * simple.level * (seen - summed(days, plain)) + brief.purchase
    units = sold.sum(axis=0) + prior
    counted = np.minimum(units, summed(sold, plain) + most + prior)
    pace = counted / (seen + 0.3)
    week, odds = pace * simple.weekdays, _after_a_rush(brief, pace)
    _follow_a_fall(brief, week, odds)

    # It falls silent where a promotion did lift sales, or is expected to.
    agreement = np.square(np.square(counted / units))
    on_promotion = agreement / (1 + 4 * agreement * np.maximum(simple.lift - 1, 0) ** 2)
    say = brief.promoted * (on_promotion - 1)
    say += 1
    say *= agreement * odds
    return week[_WEEKDAYS], say


def _after_a_rush(brief: Briefing, pace: Array) -> Array:
    """The week before Christmas does not come again."""
    # A calendar may call every weekend a holiday.
    was_special = (brief.past_holiday[::-1] > brief.holiday[:7]).any(axis=0)
    is_near = was_special | (brief.recall.to_holiday[0] < NO_HOLIDAY)
    rush = np.maximum(pace / (brief.baseline + 0.2 * brief.purchase) - _RUSH, 0) * is_near
    odds: Array = 1 / (1 + (rush / _HALVING) ** 2)
    return odds


def _follow_a_fall(brief: Briefing, days: Array, odds: Array) -> None:
    """In place. One item's bad week may be chance. A whole store's, and still going on, is a new
    season."""
    sold, usual = by_day(brief.store_sold.T), by_day(brief.store_usual.T)
    prior = _OTHER_ITEMS * brief.baseline
    week, lately = ((sold[:n].sum(0) + prior) / (usual[:n].sum(0) + prior) for n in (7, 3))
    fall = _USUAL_DIP - np.maximum(week, lately)
    rows = np.flatnonzero(fall > 0)
    week, prior = week[rows], prior[rows]
    more = np.minimum(1 + _PER_FALL * fall[rows], _MOST_AFTER_A_FALL)
    # The weekdays change with the season, and a fall that is a week old is mostly not over.
    weekdays = (sold[::-1, rows] / week + prior) / (usual[::-1, rows] + prior)
    turned = weekdays.clip(0.8, 1.25) * week.clip(0.5, 1) ** _STILL_TO_FALL
    # One item that is counted in grams can be most of a store's units, so each must share the fall.
    few, seen = 5 * brief.purchase[rows], brief.exposure[:7, rows].sum(axis=0)
    own = (brief.sold[:7, rows].sum(axis=0) + few * week) / (seen * brief.baseline[rows] + few)
    shared = np.clip(2 * (1 - own) / (1 - week), 0, 1)
    days[:, rows] *= 1 + (turned - 1) * (1 - 1 / more) * shared
    odds[rows] *= more
