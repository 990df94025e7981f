"""Today's sales, here and in the other stores, set against a base forecast.

A bundle asks for these inputs by name, so a name's meaning never changes, and a new one needs a
new bundle format. Each is [rows].
"""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import SoFar
from shelfcast.models.core.forecasting.anchor import log_ratio
from shelfcast.models.core.forecasting.base_forecast import BaseForecast, scale_of

# Each is 0 while there is nothing to tell, and a multiplier is a weighted sum of them.
OWN_SURPRISES = ("own", "own_plain", "own_large", "last_hours", "footfall")
CHAIN_SURPRISES = ("chain", "chain_on_yesterday", "chain_last_hours")
# In logs. Shoppers who come early or late explain a surprise of up to this, but no more.
_BY_TIMING = 0.4


def intraday_inputs(base: BaseForecast, today: SoFar) -> dict[str, Array]:
    """Both are as `under_one_offer` gives them."""
    trait, pooled, recent = base.trait(), today.pooled, today.recent_hours
    sold, exposure, elapsed = today.sold, today.exposure, np.minimum(today.elapsed, 1)
    left, spread = np.maximum(1 - elapsed, 0.01), np.log(trait["spread"].clip(0.05, 4))
    opening = trait["opening_units"] * scale_of(base.baseline)
    expected = opening * exposure
    # A purchase, where a row has yet to show one, is taken to be a piece.
    size = np.maximum(np.where(np.isnan(today.line_size), np.float32(1), today.line_size), 1e-3)
    small = np.minimum(size, 1)
    usual, purchases = base.baseline * today.weekday_factor, opening / size
    times_usual = (opening + 0.1 * small) / (usual + 0.1 * small)
    pace = (sold + 0.1 * opening + 0.1 * small) / (exposure + 0.1)
    rest_sold = np.maximum(pooled.store_sold[:, 0] - sold, 0)
    rest_usual = np.maximum(pooled.store_baseline[:, 0] - usual * exposure, 0)

    (chain, chain_before), (chain_usual, usual_before) = pooled.sold.T, pooled.baseline.T
    stores, prior = pooled.stores.max(axis=1), 0.3 * usual + small + 0.02 * usual_before
    pace_before = (chain_before + prior) / (usual_before + prior)
    chain_pace = (chain + prior) / (chain_usual + prior)
    told, causes = chain_usual / (chain_usual + prior), base.cause_logs(1)[:, 0]
    in_chain = times_usual * today.chain_over_own
    own = log_ratio(sold, expected, 0.03 * opening + 0.5 * small)
    is_promoted = np.minimum(trait["promoted_days"], 1)
    return {
        "own": log_ratio(sold, expected, 0.3 * opening + small),
        "own_plain": own,
        "own_large": own - own.clip(-_BY_TIMING, _BY_TIMING),
        "last_hours": log_ratio(recent.sold, pace * recent.exposure, 0.1 * pace + 0.5 * small),
        # In a store of few items, the rest of the store says little about its footfall.
        "footfall": 2 * log_ratio(rest_sold, rest_usual, 10 * usual + 5 * small),
        "elapsed": elapsed,
        "exposure": exposure,
        "recent_exposure": recent.exposure,
        "left": np.log(left) / 2,
        "purchases": np.log(purchases.clip(0.02, 300)) / 2,
        "purchases_so_far": np.log1p(np.minimum(expected / size, 300)) / 2,
        "purchases_left": np.log((purchases * (1 - elapsed)).clip(0.02, 300)) / 3,
        "quiet": recent.quiet_today,
        "missed": np.log1p(np.minimum(recent.quiet_today * pace / size, 30)),
        "spread": spread,
        "spread_left": spread - np.log(left) / 2,
        # How far the spread is from that of counting purchases alone.
        "doubt": np.log((trait["spread"] ** 2 * purchases / 2.8).clip(0.1, 100)) / 2,
        "times_usual": np.log(times_usual).clip(-3, 3),
        "telling": np.minimum(2 * opening / base.baseline, 1) ** 2,
        "own_before": causes[2],
        "chain_before": causes[3],
        "cut": trait["cut"] * 2,
        "promoted": is_promoted,
        "was_promoted": trait["was_promoted"],
        "newness": 1 / (1 + trait["known_days"]),
        "in_pieces": trait["in_pieces"],
        "chain": log_ratio(chain, chain_usual * in_chain, prior * in_chain),
        "chain_on_yesterday": log_ratio(chain, chain_usual * pace_before, prior),
        "chain_last_hours": log_ratio(
            pooled.recent_sold[:, 0], pooled.recent_baseline[:, 0] * chain_pace, prior / 2
        ),
        "chain_told": told,
        "chain_over_own": np.log(today.chain_over_own),
        "chain_stores": np.log1p(np.minimum(stores, 100)) / 3,
        "chain_pace": np.log(chain_pace),
        "chain_elapsed": np.minimum(chain_usual / (usual_before + prior), 1.5),
        "chain_promoted": (pooled.promoted[:, 0] - is_promoted) * told,
        "chain_cut": (pooled.discount[:, 0] - trait["cut"]) * told * 3,
        "chain_new_cut": (pooled.discount[:, 0] - pooled.discount[:, 1]) * told * 3,
    }
