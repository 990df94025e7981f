"""The least errors that `simulate --suppliers` allows. See docs/simulation.md.

The scenario is run with two better forecasts in place of Shelfcast's, for its orders and its
projection alike:

- `kalman`: a Kalman filter is told every planned effect, the weather, the demand behind empty
  shelves, and how the shocks are drawn. It is left to guess each item's level and coming shocks.
- `true mean`: the coming shocks are known too, so what is left is chance and the projection's own.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import polars as pl
import typer

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.offline.simulation import chain
from shelfcast.models.offline.simulation.loop import run_loop
from shelfcast.models.offline.simulation.market import Market
from shelfcast.models.offline.simulation.mess import MESSY
from shelfcast.models.offline.simulation.shelves import SimulatedShelves
from shelfcast.models.offline.simulation.supplied import Supplied
from shelfcast.models.offline.simulation.suppliers import supplied_market, supplied_spec
from shelfcast.models.offline.simulation.supply_checks import projected_weeks, weighted_error

# An item's state is its lasting level, which is unknown at first, and its two shocks.
SPREADS, MEMORY = np.array([(1, 1), chain.ITEM_SEASON, chain.ITEM_NEWS]).T
# The variance that the other shocks add to the log of a day's total.
OTHER_SHOCKS = 0.0045
TINY = 1e-6


def ahead(values: Array) -> Array:
    """[item, day] as [morning, item, day from then]. NaN is past the last day."""
    padded = np.pad(values, ((0, 0), (0, HORIZON_DAYS - 1)), constant_values=np.nan)
    return np.lib.stride_tricks.sliding_window_view(padded, HORIZON_DAYS, axis=1).swapaxes(0, 1)


def kalman(real: chain.Chain) -> Array:
    """The chain's totals as in `ahead`. It says nothing of promoted days."""
    with patch.object(chain, "_shocks", return_value=0):
        planned = chain.simulate_chain(real.spec).expected.sum(axis=0)
    demand, promoted = real.demand.sum(axis=(0, 3)), real.promotions.promo.any(axis=0)
    state, doubt = np.zeros((len(demand), 3)), np.tile(np.diag(SPREADS**2), (len(demand), 1, 1))
    totals = ahead(np.where(promoted, np.nan, planned)).copy()
    for day in range(real.spec.days):
        totals[day] *= np.exp(state @ MEMORY[:, None] ** np.arange(HORIZON_DAYS))
        if not real.closed[day]:
            seen = np.log((demand[:, day] + 0.5) / (planned[:, day] + 0.5))
            shared = doubt.sum(axis=2)
            gain = shared / (shared.sum(1) + 1 / (planned[:, day] + 0.5) + OTHER_SHOCKS)[:, None]
            # A promotion's surprise hides the level.
            gain[promoted[:, day]] = 0
            state += gain * (seen - state.sum(axis=1))[:, None]
            doubt -= gain[:, :, None] * shared[:, None]
        state *= MEMORY
        doubt = doubt * np.outer(MEMORY, MEMORY) + np.diag(SPREADS**2 * (1 - MEMORY**2))
    return totals


class Told(Supplied):
    """Each midnight, Shelfcast's forecasts are scaled to the chain's `totals`, where those are
    known. With `learns`, the day's sales then still move the coming days."""

    def __init__(self, market: Market, totals: Array, learns: bool) -> None:
        super().__init__(market, Forecaster.load(None))
        self._totals, self._learns, self._own = totals, learns, self._shard.scoring.forecast
        self._shard.scoring.forecast = self._forecast

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        if moment == 0:
            self._tick(self._market.midnight(day), ordering=True)
            rows = np.arange(len(self._shard.world.rows))
            placed = self._with_rows(pl.DataFrame(self._shard.world.ids(rows)))["row"].to_numpy()
            items, self._at_midnight = self._market.item[placed], self._own(rows).daily
            own = np.zeros_like(self._totals[day])
            np.add.at(own, items, self._at_midnight)
            self._scale = np.nan_to_num(self._totals[day] / (own + TINY), nan=1)[items]
        super().decide(day, moment, shelves)

    def _forecast(self, rows: Array) -> Forecast:
        own = self._own(rows)
        daily = own.daily.copy()
        if not self._learns:
            daily[:, 1:] = self._at_midnight[rows, 1:]
        daily *= self._scale[rows]
        wider = (daily.cumsum(axis=1) + TINY) / (own.daily.cumsum(axis=1) + TINY)
        return replace(own, daily=daily, quantiles=own.quantiles * wider[..., None])


def main(stores: int = 20, items: int = 100, days: int = 28, seeds: int = 3) -> None:
    for seed in range(seeds):
        market = supplied_market(stores, items, days, seed, MESSY)
        real = chain.simulate_chain(supplied_spec(stores, items, days, seed))
        for name, policy in {
            "kalman": Told(market, kalman(real), learns=True),
            "true mean": Told(market, ahead(real.expected.sum(axis=0)), learns=False),
        }.items():
            run_loop(market, policy, seed)
            weeks = projected_weeks(market, pl.concat(policy.finals), pl.concat(policy.projections))
            print(
                f"seed {seed}, {name}:",
                f"forecast error {weighted_error(weeks['forecast'], weeks['demand']):.1%},",
                f"projection error {weighted_error(weeks['projected'], weeks['placed']):.1%}",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
