"""What the forecast would be with one source of knowledge hidden from the same model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from shelfcast.models.core.demand.evidence import Pooled
from shelfcast.models.core.demand.observation import Days, Observation, RecentHours, SoFar

_Seen = TypeVar("_Seen", Observation, SoFar)


def _without(seen: _Seen, *measures: str) -> _Seen:
    hidden = dict.fromkeys(measures, np.zeros_like(seen.pooled.sold))
    return replace(seen, pooled=replace(seen.pooled, **hidden))


def _without_chain_promotions(seen: _Seen) -> _Seen:
    return _without(seen, "discount", "promoted")


def _without_promotions(seen: Observation) -> Observation:
    def blind(days: Days) -> Days:
        hidden = {
            name: np.zeros_like(getattr(days, name)) for name in ("promo", "on_ad", "display")
        }
        return replace(days, price_ratio=np.ones_like(days.price_ratio), **hidden)

    return _without_chain_promotions(replace(seen, past=blind(seen.past), plan=blind(seen.plan)))


def _without_pool(seen: _Seen) -> _Seen:
    return _without(seen, "sold", "baseline", "stores", "recent_sold", "recent_baseline")


def _without_today(today: SoFar) -> SoFar:
    nothing = np.zeros_like(today.sold)
    return replace(
        today,
        sold=nothing,
        exposure=nothing,
        recent_hours=RecentHours(nothing, nothing, nothing, nothing),
        pooled=Pooled(
            *(values * np.array([0, 1], np.float32) for values in vars(today.pooled).values())
        ),
    )


@dataclass(frozen=True)
class Ablation:
    """What it hides from the heavy step, and from the light one."""

    label: str
    hide: Callable[[Observation], Observation] | None = None
    hide_today: Callable[[SoFar], SoFar] = lambda today: today
    learnt: bool = True


# By the column that holds each one's P80.
ABLATIONS = {
    "p80_promotion_blind": Ablation(
        "Promotion-blind", _without_promotions, _without_chain_promotions
    ),
    "p80_no_online": Ablation("No online correction", learnt=False),
    "p80_no_pool": Ablation("No pool", _without_pool, _without_pool),
    "p80_no_today": Ablation("No sales from today", hide_today=_without_today),
}
