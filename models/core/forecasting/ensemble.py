"""Gathers the voices on some rows, and makes one forecast of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting import voices
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.forecasting.memory import Memory
from shelfcast.models.core.forecasting.mending import mend
from shelfcast.models.core.forecasting.outside import Outside
from shelfcast.models.core.forecasting.own_voices import own_panel, prior_of
from shelfcast.models.core.forecasting.seasonal import Seasonal, seasonal
from shelfcast.models.core.forecasting.spikes import without_spikes
from shelfcast.models.core.forecasting.trust import Trust
from shelfcast.models.core.forecasting.voices import Panel, Voice
from shelfcast.models.core.state.part import Part

# An outside forecast that is older is another voice, which has to earn its own weight.
_FRESH_MINUTES = 3 * 24 * 60
_MOST_TIMES_OURS, _SLOW_PURCHASES = 8, 6
# The odds of an outside forecast are multiplied by up to this, which outweighs our own voices.
_OVER_A_GUESS = 400
_TINY = np.float32(1e-6)


@dataclass(frozen=True)
class Hearing:
    """What the voices said of some rows."""

    network: Forecast
    surprise: Array  # [HORIZON_DAYS, rows]: what sales have added to the seasonal voice
    panel: Panel
    prior: Array  # [GROUPS, PHASES, VOICES]
    has_offer: Array  # [HORIZON_DAYS, rows]
    in_pieces: Array  # [rows]

    def without_outside(self) -> "Hearing":
        theirs = (voices.OUTSIDE, voices.OLD_OUTSIDE)
        ours = {n: voice for n, voice in self.panel.others.items() if n not in theirs}
        return replace(self, panel=replace(self.panel, others=ours))


class Ensemble(Part):
    """Only `Memory`, `Outside` and `Trust` have state, and forecasting changes none of it."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.memory = Memory(world)
        self.outside = Outside(world)
        self.trust = Trust()

    def hear(self, forecaster: Forecaster, rows: Array, seen: Observation) -> Hearing:
        """Today's sales are hidden from every voice."""
        seen = without_spikes(self._world, seen.as_at_midnight())
        recall = self.memory.recall(rows)
        network, brief = forecaster.predict(seen, recall), Briefing.of(seen, recall)
        simple = seasonal(brief)
        trees = forecaster.forest.predict(brief.packed(), simple) if forecaster.forest else None
        mend(network, trees, brief, simple)
        panel = own_panel(brief, simple, (network.quantiles.T, network.daily.T), trees)
        if len(self.outside.blocks):
            panel.others.update(self._outside(rows, brief, simple, network))
        has_offer = (brief.promoted > 0) | (brief.cut > 0.01)
        in_pieces = (brief.purchase > 0.99) & (brief.sold[:28] == brief.sold[:28].round()).all(0)
        prior = prior_of(forecaster.voices)
        return Hearing(network, simple.surprise, panel, prior, has_offer, in_pieces)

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
        self,
        forecaster: Forecaster,
        rows: Array,
        seen: Observation,
        hearings: Iterable[tuple[Array | slice, Hearing]],
    ) -> None:
        """Just after midnight: judge the windows that have closed, and open new ones. Each hearing
        is of some places in `rows`, and replaces any before it."""
        self.trust.learn(rows, seen.today, seen.sold, seen.exposure)
        if seen.today.min() >= forecaster.first_new_day:
            turns = ((seen.store_key ^ seen.item_key >> np.uint64(1)) % 4).astype(np.int32)
            for some, heard in hearings:
                today = seen.today[some]
                self.trust.freeze(rows[some], turns[some], heard.panel, heard.prior, today)

    def _outside(
        self, rows: Array, brief: Briefing, simple: Seasonal, network: Forecast
    ) -> dict[int, Voice]:
        units, age = self.outside.ahead(rows)
        known = ~np.isnan(units)
        units = np.where(known, units, simple.plain) * brief.is_open
        spread = simple.spread(units)
        # One slip of units in a trusted feed must not become an order.
        ours = np.maximum(network.daily.T, simple.daily) + brief.purchase
        daily = np.minimum(units, _MOST_TIMES_OURS * ours).astype(np.float32)
        # A feed that is far from ours over all its days is broken. A slow mover may sell nothing.
        theirs, own = ((values * known).sum(axis=0) for values in (units, ours * brief.is_open))
        # Until an item has shown its own pace, here or in another store, ours is a guess.
        guessed = ~brief.chain_usual.any(axis=0) / (1 + brief.exposure.sum(axis=0)) ** 3
        is_slow = (ours[0] < _SLOW_PURCHASES * brief.purchase) | (guessed == 1)
        known &= (theirs <= _MOST_TIMES_OURS * own) & ((_MOST_TIMES_OURS * theirs >= own) | is_slow)
        fresh = age < _FRESH_MINUTES
        speaking = {voices.OUTSIDE: known & fresh, voices.OLD_OUTSIDE: known & ~fresh}
        say = 1 + _OVER_A_GUESS * guessed
        return {n: Voice(daily, spread, on * say) for n, on in speaking.items() if on.any()}


def _explained(
    hearing: Hearing, shares: dict[int, Array], quantiles: Array, daily: Array
) -> Forecast:
    """The network's terms, moved so that they multiply to the mix. The seasonal voice brings its
    own surprise, and the rest is put down to the day's offer or else to the calendar."""
    network, share = hearing.network, shares.get(voices.SEASONAL, np.float32(0))
    own, chain = (hearing.surprise / network.own.T) ** share, network.chain.T**-share
    rest = (daily + _TINY) / ((network.daily.T + _TINY) * own * chain)
    # A mix that is lower on every day may cancel an offer's lift, but must not show it as a loss.
    to_offer = np.maximum(rest, np.minimum(1 / network.promotion.T, 1))
    to_offer = to_offer * hearing.has_offer + ~hearing.has_offer
    rest /= to_offer
    rest *= network.calendar.T
    to_offer *= network.promotion.T
    own *= network.own.T
    chain *= network.chain.T
    terms = (rest.T, to_offer.T, network.display, own.T, chain.T)
    return Forecast(quantiles.T, daily.T, network.baseline, *terms)
