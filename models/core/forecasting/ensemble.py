"""Gathers the voices on some rows, and makes one forecast of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting import voices
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.forecasting.forest import ForestCache
from shelfcast.models.core.forecasting.intraday import FADE, reaction, say_left
from shelfcast.models.core.forecasting.lags import leading, running_sum
from shelfcast.models.core.forecasting.memory import AFTER_DAYS, Memory
from shelfcast.models.core.forecasting.outside import Outside
from shelfcast.models.core.forecasting.seasonal import Seasonal, seasonal
from shelfcast.models.core.forecasting.tree_inputs import TREE_DAYS
from shelfcast.models.core.forecasting.trust import Trust
from shelfcast.models.core.forecasting.voices import Panel, Voice
from shelfcast.models.core.state.offers import DEAL_CUT
from shelfcast.models.core.state.part import Part

# Purchases a day that divide slow, middling and fast movers.
_GROUP_EDGES = (2, 12)
# Offers that fell on the same weekdays look like a weekly pattern, so with any the bar is higher.
_MOSTLY_WEEKLY, _DESPITE_OFFERS = 0.7, 0.92
# The seasonal voice's odds are multiplied by these. It remembers earlier promotions, forgets the
# last one's surprise, and is the only voice that expects an item to sell on one weekday alone.
_BY_PHASE, _IF_WEEKLY = np.array([1, 2, 1, 4]), 60
# With other stores' sales the network knows far more than the seasonal voice.
_IF_IN_A_CHAIN = np.float32(0.35)
_SHORT_SILENCE_DAYS, _LOST_DAYS = 4, 10
# An outside forecast that is older is another voice, which has to earn its own weight.
_FRESH_MINUTES = 3 * 24 * 60
_MOST_TIMES_OURS = 8
_TINY = np.float32(1e-6)


@dataclass(frozen=True)
class Hearing:
    """What the voices said of some rows."""

    network: Forecast
    surprise: Array  # [HORIZON_DAYS, rows]: what sales have added to the seasonal voice
    panel: Panel
    prior: Array  # [GROUPS, PHASES, VOICES]
    has_offer: Array  # [HORIZON_DAYS, rows]

    def without_outside(self) -> "Hearing":
        ours = {n: voice for n, voice in self.panel.others.items() if n < voices.OUTSIDE}
        return replace(self, panel=replace(self.panel, others=ours))


class Ensemble(Part):
    """Only `Memory`, `Outside` and `Trust` have state, and forecasting changes none of it."""

    def __init__(self, world: World, expected: Callable[[Array], Array]) -> None:
        """`expected` gives what was forecast for some rows' day at its midnight, or NaN."""
        self._expected = expected
        self.memory = Memory(world)
        self.outside = Outside(world)
        self.trust = Trust()
        self._trees = ForestCache()

    def hear(self, forecaster: Forecaster, rows: Array, seen: Observation) -> Hearing:
        network, brief = forecaster.predict(seen), Briefing.of(seen, self.memory.recall(rows))
        simple, to_come = seasonal(brief), brief.is_open.copy()
        to_come[0] *= np.maximum(1 - seen.elapsed, 0)
        group = _groups(brief, simple)
        cell = group * np.uint8(voices.PHASES) + _phases(brief)
        live, say = reaction(seen, brief, self._expected(rows)), say_left(seen)
        own_say = say * _seasonal_odds(brief)
        own_say[:, group == voices.WEEKLY] = 1
        spread, moved = simple.spread(simple.plain * to_come), to_come * live
        others = {voices.SEASONAL: Voice(simple.daily * moved, spread, own_say)}
        # A stand-in that can only `predict` speaks alone, until learning says otherwise.
        weights, forest = getattr(forecaster, "voices", {}), getattr(forecaster, "forest", None)
        if forest:
            daily, spread = self._trees.predict(forest, rows, brief)
            # Part of a day is less sure than all of it.
            left, whole = (
                running_sum(v[:TREE_DAYS].copy()) + _TINY for v in (to_come, brief.is_open)
            )
            spread *= (whole / left) ** 0.35
            others[voices.TREES] = Voice(daily * moved[:TREE_DAYS], spread, say)
        if len(self.outside.blocks):
            others |= self._outside(rows, seen, brief, simple, network, to_come)
        panel = Panel(network.quantiles.T, network.daily.T, others, to_come > 0, cell)
        has_offer = (brief.promoted > 0) | (brief.cut > 0.01)
        return Hearing(network, simple.surprise * live, panel, _prior(weights), has_offer)

    def forecast(self, hearing: Hearing, learnt: bool = True) -> Forecast:
        """Without `learnt`, the voices have the model's own weights and nothing is corrected."""
        panel = hearing.panel
        prior = hearing.prior
        shares = self.trust.shares(panel, prior) if learnt else panel.shares((prior, 1))
        if len(shares) == 1:
            return hearing.network
        quantiles, daily = panel.mix(shares)
        panel.ordered(quantiles, self.trust.believed_shifts() if learnt else None)
        return _explained(hearing, shares, quantiles, daily)

    def learn(
        self, forecaster: Forecaster, rows: Array, seen: Observation, hearing: Hearing
    ) -> None:
        """Just after midnight: judge the windows that have closed, and open new ones."""
        self.trust.learn(rows, seen.today, seen.sold, seen.exposure)
        if seen.today.min() >= getattr(forecaster, "first_new_day", 0):
            turns = ((seen.store_key ^ seen.item_key >> np.uint64(1)) % 4).astype(np.int32)
            self.trust.freeze(rows, turns, hearing.panel, hearing.prior, seen.today)

    def _outside(
        self,
        rows: Array,
        seen: Observation,
        brief: Briefing,
        simple: Seasonal,
        network: Forecast,
        to_come: Array,
    ) -> dict[int, Voice]:
        units, age = self.outside.ahead(rows)
        known = ~np.isnan(units)
        units = np.where(known, units, simple.plain)
        # Today's sales make it live.
        prior = units[0] / 2 + 2 * brief.purchase
        surprise = (seen.sold[:, 0] + prior) / (units[0] * seen.exposure[:, 0] + prior)
        units *= to_come * (1 + (surprise - 1) * FADE)
        spread = simple.spread(units)
        # One slip of units in a trusted feed must not become an order.
        ours = np.maximum(network.daily.T, simple.daily) + brief.purchase
        daily = np.minimum(units, _MOST_TIMES_OURS * ours).astype(np.float32)
        fresh = age < _FRESH_MINUTES
        speaking = {voices.OUTSIDE: known & fresh, voices.OLD_OUTSIDE: known & ~fresh}
        return {n: Voice(daily, spread, speaks) for n, speaks in speaking.items() if speaks.any()}


def _seasonal_odds(brief: Briefing) -> Array:
    """The trained voices have seen few silences, and guess wildly after a long one."""
    unseen = leading(brief.exposure[:_LOST_DAYS] <= 0)
    has_past = brief.recall.days.sum(axis=0) > 0
    silence = np.float32(4) ** (np.maximum(unseen - _SHORT_SILENCE_DAYS, 0) * has_past)
    odds: Array = np.where(brief.chain_usual.any(axis=0), _IF_IN_A_CHAIN, np.float32(1)) * silence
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


def _prior(weights: dict[str, float]) -> Array:
    stated = [weights.get(name, float(name == "network")) for name in voices.VOICES]
    prior = np.tile(stated, (voices.GROUPS, voices.PHASES, 1))
    prior[..., voices.SEASONAL] *= _BY_PHASE
    prior[voices.WEEKLY, :, voices.SEASONAL] *= _IF_WEEKLY
    shares: Array = prior / prior.sum(axis=2, keepdims=True)
    return shares


def _explained(
    hearing: Hearing, shares: dict[int, Array], quantiles: Array, daily: Array
) -> Forecast:
    """The network's terms, moved so that they multiply to the mix. The seasonal voice brings its
    own surprise, and the rest is put down to the day's offer or else to the calendar."""
    network, share = hearing.network, shares[voices.SEASONAL]
    own, chain = (hearing.surprise / network.own.T) ** share, network.chain.T**-share
    rest = (daily + _TINY) / ((network.daily.T + _TINY) * own * chain)
    to_offer = rest * hearing.has_offer + ~hearing.has_offer
    rest /= to_offer
    rest *= network.calendar.T
    to_offer *= network.promotion.T
    own *= network.own.T
    chain *= network.chain.T
    terms = (rest.T, to_offer.T, network.display, own.T, chain.T)
    return Forecast(quantiles.T, daily.T, network.baseline, *terms)
