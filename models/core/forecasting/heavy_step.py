"""The heavy step: from an observation to a base forecast."""

from dataclasses import fields, replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Days, Observation
from shelfcast.models.core.forecasting.base_forecast import CAUSES, OF_OFFER, BaseForecast, scale_of
from shelfcast.models.core.forecasting.ensemble import Ensemble, Hearing
from shelfcast.models.core.forecasting.forecast import LEVELS, Forecast, level_index
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.forecasting.intraday import whole_day
from shelfcast.models.core.forecasting.lags import leading
from shelfcast.models.core.state.offers import DEAL_RATIO
from shelfcast.models.core.state.prices import is_named

_OFFER = tuple(field.name for field in fields(Days) if field.name != "holiday")
_P20, _P80 = level_index(0.2), level_index(0.8)
_TINY = np.float32(1e-3)


class HeavyStep:
    """The voices are heard on the offer that the day opened with, since today's sales are read
    against that. Where another starts later today, they are heard again for the rest of today."""

    def __init__(
        self, ensemble: Ensemble, forecaster: Forecaster, rows: Array, seen: Observation
    ) -> None:
        self._ensemble, past, plan = ensemble, seen.past, seen.plan
        differs = [getattr(plan, name)[:, 0] != getattr(past, name)[:, 0] for name in _OFFER]
        self._changed = np.flatnonzero(np.any(differs, axis=0))
        self._plan = plan
        self._later: Hearing | None = None
        if len(self._changed):
            self._later = ensemble.hear(forecaster, rows[self._changed], seen.of(self._changed))
            opening = {
                name: np.hstack([getattr(past, name)[:, :1], getattr(plan, name)[:, 1:]])
                for name in _OFFER
            }
            seen = replace(seen, plan=replace(plan, **opening))
        self._seen, self.hearing = seen, ensemble.hear(forecaster, rows, seen)

    def as_planned(self) -> list[tuple[Array | slice, Hearing]]:
        """Places among the rows, and what was heard of their plan. The last for a row holds."""
        first = (slice(None), self.hearing)
        return [first, (self._changed, self._later)] if self._later else [first]

    def uncorrected_today(self) -> Array:
        """[LEVELS, rows], with the model's own weights."""
        quantiles = np.empty((len(LEVELS), 1, len(self._seen.today)), np.float32)
        for places, hearing in self.as_planned():
            quantiles[..., places] = hearing.panel.first(1).uncorrected(hearing.prior)
        return whole_day(quantiles, self.hearing.in_pieces.astype(np.float32))

    def base(self, learnt: bool = True, with_outside: bool = True) -> BaseForecast:
        """Without `learnt`, the voices have the model's own weights and nothing is corrected."""

        def mixed(hearing: Hearing) -> Forecast:
            heard = hearing if with_outside else hearing.without_outside()
            return self._ensemble.forecast(heard, learnt)

        opening, changed = mixed(self.hearing), self._changed
        lines = np.concatenate([opening.quantiles.T, opening.daily.T[None]], dtype=np.float32)
        lines[:-1, 1:] -= lines[:-1, :1]
        causes = np.stack([getattr(opening, name).T for name in CAUSES], dtype=np.float32)
        traits = self._traits(opening)
        if self._later:
            later = mixed(self._later)
            for name, values in _of_offer(self._plan, changed, later).items():
                traits[f"later_{name}"][changed] = values
            lines[:-1, 0, changed], lines[-1, 0, changed] = (
                later.quantiles.T[:, 0],
                later.daily.T[0],
            )
            causes[:2, 0, changed] = later.promotion[:, 0], later.display[:, 0]
        return BaseForecast.packed(opening.baseline, lines, causes, traits)

    def _traits(self, opening: Forecast) -> dict[str, Array]:
        seen, units = self._seen, opening.daily[:, 0]
        share = np.zeros_like(units)
        share[self._changed] = seen.opening_share[self._changed]
        return {
            "opening_units": units / scale_of(opening.baseline),
            "opening_share": share,
            **_of_offer(seen.plan, slice(None), opening),
            **{f"later_{name}": np.zeros_like(units) for name in OF_OFFER},
            "was_promoted": seen.past.promo[:, 1] > 0,
            "known_days": seen.baseline_days,
            "in_pieces": self.hearing.in_pieces,
        }


def _of_offer(plan: Days, places: Array | slice, forecast: Forecast) -> dict[str, Array]:
    """`forecast` is of those places in the plan."""
    today, ratio = forecast.quantiles[:, 0], plan.price_ratio[places]
    return {
        "spread": (today[:, _P80] - today[:, _P20]) / (forecast.daily[:, 0] + _TINY),
        "cut": 1 - np.minimum(ratio[:, 0], 2),
        "promoted_days": leading(is_named(plan.promo[places]).T),
        "cut_days": leading((ratio < DEAL_RATIO).T),
    }
