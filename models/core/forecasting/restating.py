"""Restates rare kinds of day in terms that the light step has learnt from."""

from dataclasses import replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import SoFar
from shelfcast.models.core.forecasting.base_forecast import OF_OFFER, BaseForecast, scale_of

# The network follows a new item's surprise up to about this many times, and no further.
_WIDEST_SURPRISE = 10
_PRIOR_DAYS = np.float32(0.3)
_TINY = np.float32(1e-6)


def while_on_sale(today: SoFar) -> SoFar:
    """Hours with no sale say nothing where the shelf was empty. What was hidden of the day is
    taken to lie in the hours since the last sale, as far as those reach."""
    recent = today.recent_hours
    hidden = np.clip(today.elapsed - today.exposure, 0, recent.quiet_today)
    recent = replace(
        recent,
        sold=np.minimum(recent.sold, today.sold),
        exposure=np.clip(recent.exposure - hidden, 0, today.exposure),
        quiet_today=recent.quiet_today - hidden,
    )
    return replace(today, recent_hours=recent)


def under_one_offer(base: BaseForecast, today: SoFar) -> tuple[BaseForecast, SoFar]:
    """A day whose second offer has begun, as if it had had one offer that sells as the two have
    together. That one is otherwise like the offer under which most was expected to sell."""
    # In this layout `trait` gives views, and need not convert again.
    base = replace(base, traits=base.traits.astype(np.float32, order="F"))
    trait, recent = base.trait(), today.recent_hours
    share = trait["opening_share"]
    if not len(rows := np.flatnonzero((share > 0) & (today.exposure > share))):
        return base, today
    opening, since = trait["opening_units"][rows], today.exposure[rows] - share[rows]
    later = base.of(rows).mean_today() / scale_of(base.baseline[rows])

    def pace(last_part: Array) -> Array:
        units: Array = opening + (later - opening) * since / np.maximum(last_part[rows], since)
        return units

    trait["opening_units"][rows] = so_far = pace(today.exposure)
    before, after = opening * share[rows], later * since
    mostly_later = rows[is_later := after > before]
    for name in OF_OFFER:
        trait[name][mostly_later] = trait[f"later_{name}"][mostly_later]
    sold, lately = today.sold.copy(), recent.sold.copy()
    lately[rows] *= (so_far + _TINY) / (pace(recent.exposure) + _TINY)
    # The hours before a promotion would thin out its surprise, so all of that is put down to it.
    before, after = (
        units[is_later] * scale_of(base.baseline[mostly_later]) for units in (before, after)
    )
    sold[mostly_later] = np.maximum(sold[mostly_later] - before, 0) * (1 + before / after)
    return base, replace(today, sold=sold, recent_hours=replace(recent, sold=lately))


def in_larger_units(base: BaseForecast, today: SoFar) -> tuple[SoFar, Array]:
    """The sales in each row's unit, and that unit. It is 1 but on a first day that dwarfs the base
    forecast, which was then a guess at the unit itself, as for an item that sells in grams."""
    trait, recent = base.trait(), today.recent_hours
    guess = trait["opening_units"] * scale_of(base.baseline) + 1
    times = today.sold / (today.exposure + _PRIOR_DAYS) / guess * (trait["known_days"] == 0)
    unit = np.maximum(times / _WIDEST_SURPRISE, 1, dtype=np.float32)
    recent = replace(recent, sold=recent.sold / unit)
    return replace(today, sold=today.sold / unit, recent_hours=recent), unit
