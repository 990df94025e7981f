"""A shop whose forecast is fixed, so that its orders can be worked out by hand."""

from statistics import NormalDist

import numpy as np

from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS, Forecast
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard
from tests.support.events import START, Shop, at, event, starter

SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
REST_OF_TODAY, PER_DAY = 9, 8


def quantiles_of(daily):
    """Normal, with a P80 that lies one square root above the mean."""
    mean = daily.cumsum(axis=1)[..., None]
    return np.maximum(mean + np.sqrt(mean) * SCORES / NormalDist().inv_cdf(0.8), 0)


def fixed_shard():
    shard = Shard(starter(), learn_online=False)

    def forecast(rows):
        ones = np.ones((len(rows), HORIZON_DAYS))
        daily = ones * PER_DAY
        daily[:, 0] = REST_OF_TODAY
        daily *= shard.world.traffic.open_days(shard.world.rows.store[rows])
        return Forecast(quantiles_of(daily), daily, ones[:, 0] * PER_DAY, *[ones] * 5)

    shard.scoring.forecast = forecast
    return shard


def day(number):
    return at(number)[:10]


def day_number(date):
    return (date - START.date()).days


def item(when=None, **terms):
    return event("item", when or at(-30), item_id="A", **terms)


def stock(kind, when, quantity, **fields):
    about = {"store_id": "s", "item_id": "A", "kind": kind, "quantity": quantity}
    return event("inventory", when, **about | fields)


class Grocer(Shop):
    """Store `s` with item `A`. Its orders become final as they would have at the time."""

    def __init__(self, *events, mode="replay", zone="UTC", **terms):
        self.shard = fixed_shard()
        self.playback = Playback(self.shard, mode)
        self.outputs = {}
        first = min(one["occurred_at"] for one in events)
        self.feed(event("store", first, store_id="s", time_zone=zone), item(first, **terms))
        self.feed(*events)

    def order(self):
        return self.draft("A")

    def finals(self):
        return self.table("recommendations")
