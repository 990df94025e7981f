"""The least `forecast_error` that `simulate --suppliers` allows. See docs/simulation.md.

A Kalman filter is told every planned effect, the weather, the demand behind empty shelves, and how
the shocks are drawn. It is left to guess each item's level, and the shocks of the coming week.
"""

from unittest.mock import patch

import numpy as np
import typer

from shelfcast.models.offline.simulation import chain
from shelfcast.models.offline.simulation.market import SETTLING_DAYS, WARM_UP_DAYS
from shelfcast.models.offline.simulation.suppliers import supplied_spec
from shelfcast.models.offline.simulation.supply_checks import WEEK

# An item's state is its lasting level, which is unknown at first, and its two shocks.
SPREADS, MEMORY = np.array([(1, 1), chain.ITEM_SEASON, chain.ITEM_NEWS]).T
# The variance that the other shocks add to the log of a day's total.
OTHER_SHOCKS = 0.0045


def floor(stores: int, items: int, days: int, seed: int) -> float:
    spec = supplied_spec(stores, items, days, seed)
    real = chain.simulate_chain(spec)
    with patch.object(chain, "_shocks", return_value=0):
        planned = chain.simulate_chain(spec).expected.sum(axis=0)
    demand, promoted = real.demand.sum(axis=(0, 3)), real.promotions.promo.any(axis=0)
    state, doubt = np.zeros((items, 3)), np.tile(np.diag(SPREADS**2), (items, 1, 1))
    error = units = 0.0
    for day in range(spec.days - WEEK):
        if day >= WARM_UP_DAYS + SETTLING_DAYS:
            week, plain = slice(day + 1, day + 1 + WEEK), ~promoted[:, day : day + 1 + WEEK].any(1)
            logs = state @ MEMORY[:, None] ** np.arange(1, 1 + WEEK)
            forecast, actual = (planned[:, week] * np.exp(logs)).sum(1), demand[:, week].sum(1)
            error, units = (
                error + np.abs(forecast - actual)[plain].sum(),
                units + actual[plain].sum(),
            )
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
    return error / units


def main(stores: int = 20, items: int = 100, days: int = 28, seeds: int = 3) -> None:
    for seed in range(seeds):
        print(f"seed {seed}: {floor(stores, items, days, seed):.1%}")


if __name__ == "__main__":
    typer.run(main)
