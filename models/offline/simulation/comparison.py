"""Four ordering policies on the same demand."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import count
from typing import Any

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.simulation.baselines import (
    Factors,
    MovingAverage,
    Oracle,
    tune_moving_average,
)
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.models.offline.simulation.loop import Outcome, Policy, run_loop
from shelfcast.models.offline.simulation.market import (
    SETTLING_DAYS,
    WARM_UP_DAYS,
    Market,
    build_market,
    check_size,
)
from shelfcast.models.offline.simulation.streamed import Streamed
from shelfcast.schemas.history import History

# The moving average is tuned on the seed this far from the one that is scored.
TUNING_SEED_OFFSET = 1_000_003


@dataclass(frozen=True)
class Scenario:
    """`items` applies to the simulated chain only. With `demand`, `stores` are drawn from it."""

    seed: int = 0
    stores: int = 20
    items: int = 100
    scored_days: int = 28
    demand: History | None = None

    def market(self, seed: int) -> Market:
        history = self.demand
        if history is None:
            days = WARM_UP_DAYS + SETTLING_DAYS + self.scored_days
            check_size(self.stores * self.items, days)
            history = simulate_chain(ChainSpec(self.stores, self.items, days, seed)).history()
        return build_market(history, self.scored_days, self.stores, seed)


@dataclass(frozen=True)
class Comparison:
    market: Market
    outcomes: dict[str, Outcome]
    factors: Factors

    def summary(self) -> dict[str, dict[str, Any]]:
        figures: dict[str, dict[str, Any]] = {n: o.summary() for n, o in self.outcomes.items()}
        figures["moving_average"]["factors"] = asdict(self.factors)
        return figures

    def cost_ratio(self, policy: str) -> float:
        """Shelfcast's cost over a policy's; NaN if that is 0."""
        ours, theirs = (float(self.outcomes[name].cost.sum()) for name in ("shelfcast", policy))
        return ours / theirs if theirs else float("nan")


def compare(
    scenario: Scenario,
    forecaster: Forecaster,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Comparison:
    market, tuning_seed = scenario.market(scenario.seed), scenario.seed + TUNING_SEED_OFFSET
    factors = tune_moving_average(scenario.market(tuning_seed), tuning_seed)
    days_done = count(1)

    def streamed(nightly: bool) -> Outcome:
        policy = Streamed(market, Shard(forecaster, learn_online=not nightly), nightly)
        return run(policy, lambda: on_progress(next(days_done) / (2 * market.days)))

    def run(policy: Policy, on_day: Callable[[], None] = lambda: None) -> Outcome:
        return run_loop(market, policy, scenario.seed, on_day)

    outcomes = {
        "shelfcast": streamed(nightly=False),
        "nightly": streamed(nightly=True),
        "moving_average": run(MovingAverage(market, factors)),
        "oracle": run(Oracle(market)),
    }
    return Comparison(market, outcomes, factors)
