"""The simulated chain's promotions and displays, and the lift that they turn out to have.

Arrays are [store, item, day].
"""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array

PROMO_TYPES = ("discount", "multibuy", "member")
PROMO_TYPE_SHARES = (0.7, 0.2, 0.1)
# Not every shopper takes up a multi-buy or holds a card.
PROMO_TYPE_REACH = np.array([1.0, 0.8, 0.7])
DISCOUNTS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.35)
SHORT_LENGTHS = (1, 2, 3, 3, 4, 4)
LONG_LENGTHS = (7, 7, 7, 7, 7, 14)
LONG_SHARE_OF_DAYS = 0.7
REST_DAYS = 4
STORES_TAKING_PART = 0.9
# Standard deviations of log lift that no plan reveals. Both last as long as the promotion.
CHAIN_SURPRISE = 0.35
STORE_SURPRISE = 0.2


@dataclass(frozen=True)
class Promotions:
    promo: Array
    promo_type: Array  # indexes PROMO_TYPES
    discount: Array
    on_ad: Array
    display: Array  # an extra display's capacity, in multiples of the shelf's
    log_lift: Array


def _spells(rng: np.random.Generator, items: int, weekdays: Array, share: float) -> Array:
    """[item, day]: the day on which the running spell began, or -1. Long ones start with the
    weekly ad; short ones on any day."""
    began = np.full((items, len(weekdays)), -1)
    start, end = np.zeros(items, int), np.full(items, -REST_DAYS)
    lengths = np.array([np.mean(LONG_LENGTHS), np.mean(SHORT_LENGTHS)])
    starts_a_day = share * np.array([LONG_SHARE_OF_DAYS, 1 - LONG_SHARE_OF_DAYS]) / lengths
    free = max(1 - share - REST_DAYS * starts_a_day.sum(), 0.05)
    long_chance, short_chance = starts_a_day * (7, 1) / free
    ad_day = rng.choice([0, 2, 3])
    for day, weekday in enumerate(weekdays):
        long = (weekday == ad_day) & (rng.random(items) < long_chance)
        starts = (day >= end + REST_DAYS) & (long | (rng.random(items) < short_chance))
        length = np.where(long, rng.choice(LONG_LENGTHS, items), rng.choice(SHORT_LENGTHS, items))
        start, end = np.where(starts, day, start), np.where(starts, day + length, end)
        began[:, day] = np.where(day < end, start, -1)
    return began


def draw_promotions(
    rng: np.random.Generator, stores: int, items: int, weekdays: Array, share: float
) -> Promotions:
    days = len(weekdays)
    began = _spells(rng, items, weekdays, share / STORES_TAKING_PART)
    by_item, by_store = (1, items, days), (stores, items, days)

    def lasting(draws: Array, since: Array = began) -> Array:
        return np.take_along_axis(draws, np.maximum(since, 0)[None], axis=2)

    promo = (began >= 0) & lasting(rng.random(by_store) < STORES_TAKING_PART)
    promo_type = lasting(rng.choice(len(PROMO_TYPES), by_item, p=PROMO_TYPE_SHARES))
    discount = promo * lasting(rng.choice(DISCOUNTS, by_item))
    on_ad = promo & lasting(rng.random(by_item) < 0.4)

    featured = _spells(rng, items, weekdays, share / 4)
    display = np.maximum(
        promo * lasting((rng.random(by_item) < 0.45) * rng.choice([0, 1, 2, 3], by_store)),
        (featured >= 0) * lasting(rng.choice([0, 0, 1, 2], by_store), featured),
    )

    elasticity = rng.lognormal(np.log(2.2), 0.3, (1, items, 1))
    elasticity = elasticity * rng.lognormal(0, 0.15, (stores, 1, 1))
    planned = -elasticity * PROMO_TYPE_REACH[promo_type] * np.log(1 - discount) + 0.25 * on_ad
    surprise = lasting(
        rng.normal(0, CHAIN_SURPRISE, by_item) + rng.normal(0, STORE_SURPRISE, by_store)
    )
    fading = 1 - 0.015 * (np.arange(days) - began)
    # A flop sells about as usual; it does not drive shoppers away.
    log_lift = promo * np.maximum(planned + surprise, -0.05) * fading
    log_lift += rng.uniform(0.15, 0.35, (1, items, 1)) * np.log1p(display)

    stocked_up = np.zeros(by_store, bool)
    for lag in (1, 2, 3):
        stocked_up[..., lag:] |= promo[..., :-lag]
    log_lift -= 0.08 * (stocked_up & ~promo)
    return Promotions(
        promo, np.broadcast_to(promo_type, by_store), discount, on_ad, display, log_lift
    )
