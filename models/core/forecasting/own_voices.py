"""The voices that need no outside forecast, as a panel. Serving and training both build it here."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting import voices
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.lags import by_day, leading, running_sum
from shelfcast.models.core.forecasting.memory import AFTER_DAYS, FIRST
from shelfcast.models.core.forecasting.recent import last_week
from shelfcast.models.core.forecasting.seasonal import Seasonal
from shelfcast.models.core.forecasting.voices import Panel, Voice
from shelfcast.models.core.state.offers import DEAL_CUT

# Purchases a day that divide slow, middling and fast movers.
_GROUP_EDGES = (2, 12)
# Offers that fell on the same weekdays look like a weekly pattern, so with any the bar is higher.
_MOSTLY_WEEKLY, _DESPITE_OFFERS = 0.7, 0.92
# The seasonal voice's odds are multiplied by these. It remembers earlier promotions, forgets the
# last one's surprise, and is the only voice that expects an item to sell on one weekday alone.
_BY_PHASE, _SEASONAL_BY_GROUP = np.array([1, 2, 2.5, 4]), np.array([[1], [1], [0.55], [60]])
# A week of a slow mover's sales is mostly chance.
_RECENT_BY_GROUP = np.array([[0.3], [1], [1], [0.1]])
# With other stores' sales the network knows far more than the seasonal voice. It also leans
# further on prices, which the recent voice tempers.
_SEASONAL_IN_A_CHAIN, _RECENT_IN_A_CHAIN = np.float32(0.2), np.float32(2.2)
_SHORT_SILENCE_DAYS, _LOST_DAYS = 4, 10
_OF_DISPLAY, _TREES_AT_A_START = 0.1, 1.7
# The variance of the log of an item's first promotion's lift.
_NEW_PROMOTION = 0.15
_TINY = np.float32(1e-6)


def own_panel(
    brief: Briefing,
    simple: Seasonal,
    network: tuple[Array, Array],
    trees: tuple[Array, Array] | None,
) -> Panel:
    """`network` is its quantiles and daily units, and `trees` their daily units and spread."""
    group = _groups(brief, simple)
    cell = group * np.uint8(voices.PHASES) + _phases(brief)
    in_a_chain = brief.chain_usual.any(axis=0)
    own_say = np.where(in_a_chain, _SEASONAL_IN_A_CHAIN, 1) * _after_a_silence(brief)
    own_say[group == voices.WEEKLY] = 1
    spread = simple.spread(simple.plain * brief.is_open)
    upper = _with_new_promotions(brief, spread)
    recent, recent_say = last_week(brief, simple)
    recent_say *= np.where(in_a_chain, _RECENT_IN_A_CHAIN, 1)
    shown = brief.is_open * _by_display(brief, simple)
    others = {
        voices.SEASONAL: Voice(
            simple.daily * shown, spread, np.broadcast_to(own_say, spread.shape), upper
        ),
        voices.RECENT: Voice(recent * shown, spread, recent_say, upper),
    }
    if trees:
        daily, spread = trees
        # The network knows less of earlier promotions, and nothing of this one's length.
        say = 1 + (_TREES_AT_A_START - 1) * brief.promoted * (1 - brief.past_promoted[0])
        others[voices.TREES] = Voice(daily * brief.is_open[: len(daily)], spread, say)
    return Panel(*network, others, brief.is_open > 0, cell)


def prior_of(weights: dict[str, float]) -> Array:
    """From a bundle's weight for each voice to [GROUPS, PHASES, VOICES]."""
    stated = [weights.get(name, float(name == "network")) for name in voices.VOICES]
    prior = np.tile(stated, (voices.GROUPS, voices.PHASES, 1))
    prior[..., voices.SEASONAL] *= _BY_PHASE
    prior[..., voices.SEASONAL] *= _SEASONAL_BY_GROUP
    prior[..., voices.RECENT] *= _RECENT_BY_GROUP
    shares: Array = prior / prior.sum(axis=2, keepdims=True)
    return shares


def _with_new_promotions(brief: Briefing, spread: Array) -> Array:
    """A promotion that has yet to start may sell far more than the plain voices expect."""
    spread = spread.copy()
    rows = np.flatnonzero(brief.promoted.any(axis=0) & (brief.past_promoted[0] == 0))
    days, promoted = (values.take(rows, axis=1) for values in (brief.is_open, brief.promoted))
    share = running_sum(days * promoted) / (running_sum(days) + _TINY)
    doubt = _NEW_PROMOTION / (1 + brief.recall.days[FIRST, rows] / 3)
    spread[:, rows] = np.sqrt(spread.take(rows, axis=1) ** 2 + doubt * share)
    return spread


def _by_display(brief: Briefing, simple: Seasonal) -> Array | float:
    """The plain voices learn nothing of displays, so they take a modest effect for granted."""
    if not (brief.display.any() or brief.past_display.any()):
        return 1
    floor = (simple.level + brief.purchase) / 2
    usual = by_day(brief.past_display.T).mean(axis=0) + floor
    times: Array = ((by_day(brief.display.T) + floor) / usual) ** _OF_DISPLAY
    return times


def _after_a_silence(brief: Briefing) -> Array:
    """The trained voices have seen few silences, and guess wildly after a long one."""
    unseen = leading(brief.exposure[:_LOST_DAYS] <= 0)
    has_past = brief.recall.days.sum(axis=0) > 0
    odds: Array = np.float32(4) ** (np.maximum(unseen - _SHORT_SILENCE_DAYS, 0) * has_past)
    return odds


def _groups(brief: Briefing, simple: Seasonal) -> Array:
    pace, (slow, fast) = brief.baseline / brief.purchase, _GROUP_EDGES
    group: Array = (pace >= slow).astype(np.uint8) + (pace >= fast)
    weekly = np.flatnonzero(simple.weekly > _MOSTLY_WEEKLY)
    offers = brief.past_promoted[:, weekly] + (brief.past_cut[:, weekly] > DEAL_CUT)
    group[weekly[~offers.any(axis=0) | (simple.weekly[weekly] > _DESPITE_OFFERS)]] = voices.WEEKLY
    return group


def _phases(brief: Briefing) -> Array:
    promoted = np.vstack([brief.past_promoted[:1] > 0, brief.promoted > 0])
    on, before, lately = promoted[1:], promoted[:-1], brief.past_promoted[:AFTER_DAYS].any(axis=0)
    phase: Array = (on & ~before) * np.uint8(voices.FIRST_DAY)
    phase += (on & before) * np.uint8(voices.LATER_DAY)
    phase += (~on & lately) * np.uint8(voices.JUST_AFTER)
    return phase
