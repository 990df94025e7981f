"""The only way in which planned prices and displays reach the network.

Each lever rises as the price falls or the display grows, and the network may only give it a
positive weight. So a higher price never raises a forecast, and a larger display never lowers it.
"""

from collections.abc import Callable

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.anchor import Anchor, OfferInputs
from shelfcast.models.core.state.offers import DEAL_CUT

PAST_DAYS = 7
DISPLAY_LEVERS = ("display", "displayed")
_SMALL_CUT, _DEEP_CUT = 0.1, 0.3  # In logs, so about 10% and 26% off. Both are judgements.


def levers(anchor: Anchor) -> dict[str, Array]:
    """[PAST_DAYS + HORIZON_DAYS + 2, rows] each: the past week, today's trading so far, the plan,
    and last an ordinary day. All are 0 under the offers that the anchor was earned at."""
    past, plan, level = anchor.past, anchor.plan, anchor.level
    usual_cut, usual_display = anchor.mean(past.cut), anchor.mean(past.display)
    nothing = np.zeros((1, len(level)), np.float32)
    ordinary = OfferInputs(nothing, nothing, nothing, nothing, past.display[1:].min(axis=0)[None])
    timeline = OfferInputs(
        *(
            np.concatenate([before[PAST_DAYS::-1], ahead, plain])
            for before, ahead, plain in zip(
                *(vars(offers).values() for offers in (past, plan, ordinary)), strict=True
            )
        )
    )
    dearest = np.minimum(past.cut[1:].min(axis=0), 0)

    def centred(lever: Callable[[OfferInputs], Array]) -> Array:
        found: Array = lever(timeline) - anchor.mean(lever(past))
        return found

    change = timeline.cut - usual_cut
    return {
        "cut": change,
        "rise": np.minimum(change, 0),
        "nudge": np.clip(change, -_SMALL_CUT, _SMALL_CUT) * 3,
        "deep_cut": centred(lambda day: np.maximum(day.cut - _DEEP_CUT, 0)),
        "below_dearest": centred(lambda day: np.clip((day.cut - dearest) * 50, 0, 0.4)),
        "deal": centred(lambda day: np.clip(day.cut * (0.5 / DEAL_CUT) - 0.25, 0, 0.5)),
        "promoted": centred(lambda day: day.promo),
        "on_ad": centred(lambda day: day.on_ad),
        "open_cut": centred(lambda day: np.maximum(day.cut, 0) * (1 - day.conditional)),
        "display": np.log((timeline.display + level / 2) / (usual_display + level / 2)),
        "displayed": centred(lambda day: np.minimum(day.display, 1)) * 0.5,
    }


def continuation_levers(anchor: Anchor) -> dict[str, Array]:
    """[HORIZON_DAYS, rows] each: levers on how the plan compares with the latest day of trading."""
    plan = anchor.plan
    as_deep = np.clip(plan.cut / np.maximum(anchor.last_cut, DEAL_CUT), 0, 1)
    continues = np.maximum(as_deep, (plan.promo > 0) & (anchor.last_cut < DEAL_CUT))
    return {
        "step": np.clip(plan.cut - anchor.last_cut, -0.3, 0.3),
        "continues": continues * (anchor.running[0] * np.float32(1)),
    }
