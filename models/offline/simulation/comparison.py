"""Ordering policies on the same demand."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count
from typing import Any

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.simulation.averages import MovingAverage, tune_smoothing
from shelfcast.models.offline.simulation.baselines import Oracle, Rival, tune
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.models.offline.simulation.loop import Outcome, run_loop
from shelfcast.models.offline.simulation.market import (
    SETTLING_DAYS,
    WARM_UP_DAYS,
    Market,
    build_market,
    check_size,
)
from shelfcast.models.offline.simulation.mess import MESSY, Mess
from shelfcast.models.offline.simulation.nightly import Nightly
from shelfcast.models.offline.simulation.own_forecast import OwnForecast, coverage
from shelfcast.models.offline.simulation.streamed import Streamed
from shelfcast.schemas.history import History

# The rivals are tuned on the seed this far from the one that is scored.
TUNING_SEED_OFFSET = 1_000_003


@dataclass(frozen=True)
class Scenario:
    """`items` applies to the simulated chain only. With `demand`, `stores` are drawn from it."""

    seed: int = 0
    stores: int = 20
    items: int = 100
    scored_days: int = 28
    demand: History | None = None
    mess: Mess = MESSY

    def market(self, seed: int) -> Market:
        history = self.demand
        if history is None:
            days = WARM_UP_DAYS + SETTLING_DAYS + self.scored_days
            check_size(self.stores * self.items, days)
            history = simulate_chain(ChainSpec(self.stores, self.items, days, seed)).history()
        return build_market(history, self.scored_days, self.stores, seed, self.mess)


@dataclass(frozen=True)
class Comparison:
    market: Market
    outcomes: dict[str, Outcome]
    # Further figures of some policies, such as what they were tuned to.
    details: dict[str, dict[str, Any]]

    def summary(self) -> dict[str, dict[str, Any]]:
        return {n: o.summary() | self.details.get(n, {}) for n, o in self.outcomes.items()}

    @property
    def rivals(self) -> list[str]:
        """The policies that a grocer could run in Shelfcast's place, the cheapest first."""
        names = (name for name in self.outcomes if name not in ("shelfcast", "oracle"))
        return sorted(names, key=lambda name: self.outcomes[name].cost.sum())

    def cost_ratio(self, policy: str) -> float:
        """Shelfcast's cost over a policy's; NaN if that is 0."""
        ours, theirs = (float(self.outcomes[name].cost.sum()) for name in ("shelfcast", policy))
        return ours / theirs if theirs else float("nan")


def compare(
    scenario: Scenario,
    forecaster: Forecaster,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Comparison:
    seed, tuning_seed = scenario.seed, scenario.seed + TUNING_SEED_OFFSET
    market, practice = scenario.market(seed), scenario.market(tuning_seed)
    days_done = count(1)

    def on_day() -> None:
        on_progress(next(days_done) / (2 * market.days))

    ours = Streamed(market, Shard(forecaster))
    outcomes = {
        "shelfcast": run_loop(market, ours, seed, on_day),
        "nightly": run_loop(market, Nightly(market, forecaster), seed, on_day),
    }
    rivals: dict[str, type[Rival]] = {"moving_average": Rival}
    details: dict[str, dict[str, Any]] = {"shelfcast": {"held": ours.held}, "moving_average": {}}
    if covered := coverage(market):
        rivals["own_forecast"], details["own_forecast"] = OwnForecast, {"coverage": covered}
    smoothing = tune_smoothing(practice)
    for name, rival in rivals.items():
        on_practice = partial(rival, practice, MovingAverage(practice, smoothing))
        factors = tune(practice, on_practice, tuning_seed)
        policy = rival(market, MovingAverage(market, smoothing), factors)
        outcomes[name] = run_loop(market, policy, seed)
        means = {factor: float(v.mean().round(2)) for factor, v in vars(factors.of(market)).items()}
        details[name]["factors"] = asdict(smoothing) | means
    oracle = partial(Oracle, market)
    outcomes["oracle"] = run_loop(market, oracle(tune(market, oracle, seed)), seed)
    return Comparison(market, outcomes, details)
