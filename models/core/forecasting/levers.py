"""The only way in which planned prices and displays reach the network.

Each lever rises as the price falls or the display grows, and the network may only give it a
positive weight. So a higher price never raises a forecast, and a larger display never lowers it.
"""

import math

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.observation import Days, Observation
from shelfcast.models.core.forecasting.anchor import ANCHOR_DAYS, Anchor
from shelfcast.models.core.kernels import (
    ByteTable,
    Floats,
    FloatTable,
    OutTable,
    kernel,
    step,
)
from shelfcast.models.core.state.codes import Promotion
from shelfcast.models.core.state.offers import DEAL_CUT
from shelfcast.models.core.state.prices import is_named

PAST_DAYS = 7
# The past week, today's trading so far, the plan, and last an ordinary day.
_DAYS = PAST_DAYS + HORIZON_DAYS + 2
# All are 0 under the offers that the anchor was earned at.
_LEVERS = ["cut", "rise", "nudge", "deep_cut", "below_dearest", "deal", "promoted", "on_ad"]
_LEVERS += ["open_cut", "display", "displayed"]
# On how each day of the plan compares with the latest day of trading. Released bundles know these
# continuation levers as `sequel`, so that name stays.
LAYOUT = {f"lever.{name}": _DAYS for name in _LEVERS}
LAYOUT |= {"sequel.step": HORIZON_DAYS, "sequel.continues": HORIZON_DAYS}
DISPLAY_LEVERS = ("display", "displayed")
_SMALL_CUT, _DEEP_CUT = 0.1, 0.3  # In logs, so about 10% and 26% off. Both are judgements.
# A day's flags. The cut is conditional if only shoppers who buy several, or hold a card, get it.
_NAMED, _CONDITIONAL, _ON_AD = 1, 2, 4
_NO_OFFER = (np.float32(0), np.uint8(0))


def _flags(days: Days) -> Array:
    kind = days.promo[:, :ANCHOR_DAYS]
    flags: Array = is_named(kind).view(np.uint8)
    flags |= flags * (kind != Promotion.DISCOUNT.value) * np.uint8(_CONDITIONAL)
    flags |= days.on_ad[:, :ANCHOR_DAYS] * np.uint8(_ON_AD)
    return flags


class Levers:
    def __init__(self, seen: Observation, anchor: Anchor) -> None:
        past = (anchor.past_cut, _flags(seen.past), seen.past.display, anchor.shares)
        plan = (anchor.plan_cut, _flags(seen.plan), seen.plan.display)
        of_row = (anchor.summary[name].copy() for name in ("level", "last_cut", "is_running"))
        self._inputs = (*past, *plan, *of_row)

    def of(self, part: slice) -> Array:
        """[inputs, rows] for some of the rows, in the order of LAYOUT."""
        inputs = [values[part] for values in self._inputs]
        out = np.zeros((sum(LAYOUT.values()), len(inputs[0])), np.float32)
        _write(out, DEAL_CUT, *inputs)
        return out


@step
def _centred(
    cut: float, flags: int, display: float, dearest: float, deal_cut: float
) -> tuple[float, ...]:
    """A day's `deep_cut` to `open_cut` and `displayed`, before their usual value is taken off."""
    return (
        max(cut - _DEEP_CUT, 0.0),
        min(max((cut - dearest) * 50.0, 0.0), 0.4),
        min(max(cut * (0.5 / deal_cut) - 0.25, 0.0), 0.5),
        1.0 if flags & _NAMED else 0.0,
        1.0 if flags & _ON_AD else 0.0,
        0.0 if flags & _CONDITIONAL else max(cut, 0.0),
        min(display, 1.0) * 0.5,
    )


@step
def _has_offer(cut: Array, flags: Array, display: Array) -> bool:
    found = False
    for day in range(len(cut)):
        found |= (cut[day] != 0) | (flags[day] != 0) | (display[day] != 0)
    return found


@kernel
def _write(
    out: OutTable,
    deal_cut: float,
    past_cut: FloatTable,
    past_flags: ByteTable,
    past_display: FloatTable,
    shares: FloatTable,
    plan_cut: FloatTable,
    plan_flags: ByteTable,
    plan_display: FloatTable,
    level: Floats,
    last_cut: Floats,
    is_running: Floats,
) -> None:
    usual = np.empty(7)
    for row in range(len(level)):
        cuts, kinds, displays = past_cut[row], past_flags[row], past_display[row]
        if not (
            _has_offer(cuts, kinds, displays)
            or _has_offer(plan_cut[row], plan_flags[row], plan_display[row])
        ):
            continue
        dearest, plainest = 0.0, displays[1]
        for lag in range(1, len(cuts)):
            dearest, plainest = min(dearest, cuts[lag]), min(plainest, displays[lag])
        usual_cut = usual_display = 0.0
        for place in range(7):
            usual[place] = 0
        for lag in range(1, len(cuts)):
            share = shares[row, lag]
            usual_cut += share * cuts[lag]
            usual_display += share * displays[lag]
            values = _centred(cuts[lag], kinds[lag], displays[lag], dearest, deal_cut)
            for place in range(7):
                usual[place] += share * values[place]

        for day in range(_DAYS):
            lag, ahead = PAST_DAYS - day, day - PAST_DAYS - 1
            if lag >= 0:
                cut, flags, display = cuts[lag], kinds[lag], displays[lag]
            elif ahead < HORIZON_DAYS:
                cut, flags = plan_cut[row, ahead], plan_flags[row, ahead]
                display = plan_display[row, ahead]
            else:
                (cut, flags), display = _NO_OFFER, plainest
            change, half = cut - usual_cut, level[row] / 2
            values = _centred(cut, flags, display, dearest, deal_cut)
            out[day, row] = change
            out[_DAYS + day, row] = min(change, 0.0)
            out[2 * _DAYS + day, row] = min(max(change, -_SMALL_CUT), _SMALL_CUT) * 3
            for place in range(6):
                out[(3 + place) * _DAYS + day, row] = values[place] - usual[place]
            if display != usual_display:
                out[9 * _DAYS + day, row] = math.log((display + half) / (usual_display + half))
            out[10 * _DAYS + day, row] = values[6] - usual[6]

        last = last_cut[row]
        for day in range(HORIZON_DAYS):
            cut, place = plan_cut[row, day], 11 * _DAYS + day
            as_deep = min(max(cut / max(last, deal_cut), 0.0), 1.0)
            named = plan_flags[row, day] & _NAMED and last < deal_cut
            out[place, row] = min(max(cut - last, -0.3), 0.3)
            out[place + HORIZON_DAYS, row] = (1.0 if named else as_deep) * is_running[row]
