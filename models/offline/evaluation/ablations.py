"""What the forecast would be with one source of knowledge hidden from the same model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shelfcast.models.core.demand.observation import Days, Observation


def _without_promotions(seen: Observation) -> Observation:
    def blind(days: Days) -> Days:
        hidden = {
            name: np.zeros_like(getattr(days, name)) for name in ("promo", "on_ad", "display")
        }
        return replace(days, price_ratio=np.ones_like(days.price_ratio), **hidden)

    nothing = np.zeros_like(seen.pooled.discount)
    pooled = replace(seen.pooled, discount=nothing, promoted=nothing)
    return replace(seen, past=blind(seen.past), plan=blind(seen.plan), pooled=pooled)


def _without_pool(seen: Observation) -> Observation:
    nothing = np.zeros_like(seen.pooled.sold)
    hidden = ("sold", "baseline", "stores", "recent_sold", "recent_baseline")
    return replace(seen, pooled=replace(seen.pooled, **dict.fromkeys(hidden, nothing)))


def _without_today(seen: Observation) -> Observation:
    def earlier(values: np.ndarray) -> np.ndarray:
        hidden: np.ndarray = values * (np.arange(values.shape[1]) > 0)
        return hidden

    nothing = np.zeros_like(seen.recent_hours.sold)
    return replace(
        seen,
        sold=earlier(seen.sold),
        exposure=earlier(seen.exposure),
        recent_hours=replace(
            seen.recent_hours, sold=nothing, exposure=nothing, quiet_today=nothing
        ),
        pooled=replace(seen.pooled, **{k: earlier(v) for k, v in vars(seen.pooled).items()}),
    )


@dataclass(frozen=True)
class Ablation:
    label: str
    # None leaves the observation whole, and turns river off instead.
    hide: Callable[[Observation], Observation] | None


# By the column that holds each one's P80.
ABLATIONS = {
    "p80_promotion_blind": Ablation("Promotion-blind", _without_promotions),
    "p80_no_online": Ablation("No online correction", None),
    "p80_no_pool": Ablation("No pool", _without_pool),
    "p80_no_today": Ablation("No sales from today", _without_today),
}
