"""Ordering from suppliers with limits: Shelfcast's way and the usual one."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, last_per_group, sum_by
from shelfcast.models.core.clock import MINUTE
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.ordering.schedule import freeze_time
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.simulation.comparison import Comparison, Scenario
from shelfcast.models.offline.simulation.loop import run_loop
from shelfcast.models.offline.simulation.market import Market
from shelfcast.models.offline.simulation.shelves import SimulatedShelves
from shelfcast.models.offline.simulation.streamed import Streamed
from shelfcast.models.offline.simulation.suppliers import SATURDAY_CUTOFF, supplied_market
from shelfcast.models.offline.simulation.supply_checks import (
    LIMITS,
    ORDER,
    WEEK,
    broken_orders,
    projected_days,
    projected_weeks,
    weighted_error,
)
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import STORE_ITEM


class Supplied(Streamed):
    """Shelfcast, told the suppliers' limits. It keeps its finals and projections."""

    def __init__(self, market: Market, forecaster: Forecaster) -> None:
        super().__init__(market, Shard(forecaster))
        hour, minute = map(int, SATURDAY_CUTOFF.split(":"))
        saturday = freeze_time(np.array([(hour * 60 + minute) * MINUTE]))
        self.decision_times = tuple(np.union1d(self.decision_times, saturday).tolist())
        self._projecting = projected_days(market)
        self.finals: list[pl.DataFrame] = []
        self.projections: list[pl.DataFrame] = []

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        super().decide(day, moment, shelves)
        if moment == 0 and day in self._projecting:
            self._shard.project()
            rows = np.arange(len(self._shard.world.rows))
            week = self._shard.forecast(rows).daily[:, 1 : WEEK + 1].sum(axis=1)
            forecasts = pl.DataFrame(self._shard.world.ids(rows) | {"forecast": week})
            projections = self._playback.drain()["projections"].join(forecasts, on=STORE_ITEM)
            self.projections.append(self._with_rows(projections))

    def _place(self, finals: pl.DataFrame, at: int, shelves: SimulatedShelves) -> None:
        self.finals.append(finals)
        super()._place(finals, at, shelves)


class Proportional(Supplied):
    """Shelfcast, not told the limits. A buyer scales each order until it keeps them."""

    def __init__(self, market: Market, forecaster: Forecaster) -> None:
        self._suppliers = market.history.suppliers
        untold = replace(market.history, suppliers=self._suppliers.drop(LIMITS))
        super().__init__(replace(market, history=untold), forecaster)
        self._projecting = range(0)

    def _place(self, finals: pl.DataFrame, at: int, shelves: SimulatedShelves) -> None:
        cases = in_proportion(finals, self._suppliers)
        scaled = finals.with_columns(cases=cases, units=cases * finals["case_size"].to_numpy())
        super()._place(scaled.with_columns(hold=False), at, shelves)
        self._confirm(scaled.filter(finals["hold"] | (finals["cases"] != cases)), at)


def in_proportion(finals: pl.DataFrame, suppliers: pl.DataFrame) -> Array:
    """Cases are added or taken one at a time, each where that keeps the proportions best."""
    limits = suppliers.select("supplier_id", *LIMITS)
    lines = finals.join(limits, on="supplier_id", how="left", maintain_order="left")
    order = lines.select(pl.struct(ORDER).rank("dense")).to_series().to_numpy().astype(np.intp)
    least, least_value, most = (lines[name].cast(float).to_numpy() for name in LIMITS)
    wanted, value = lines["cases"].to_numpy(), (lines["case_size"] * lines["unit_cost"]).to_numpy()
    cases = wanted.copy()
    while True:
        total, worth = (
            sum_by(order, each, order.max() + 1)[order] for each in (cases, cases * value)
        )
        over = total > most
        short = ((total < least) | (worth < least_value - 1e-6)) & ~(total >= most)
        step = np.where(over, -1 * (cases > 0), short * (wanted > 0))
        if not len(movable := np.flatnonzero(step)):
            return cases
        claim = step * wanted / np.maximum(cases + step / 2, 0.5)
        chosen = movable[last_per_group(order[movable], claim[movable])]
        cases[chosen] += step[chosen]


def compare_supplied(
    scenario: Scenario,
    forecaster: Forecaster,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Comparison:
    s = scenario
    if s.scored_days <= WEEK:
        raise ShelfcastError("To check a week's projection, --suppliers needs --days of 8 or more.")
    market, days_done = supplied_market(s.stores, s.items, s.scored_days, s.seed, s.mess), count(1)
    ours = Supplied(market, forecaster)
    outcomes = {
        name: run_loop(
            market, policy, s.seed, lambda: on_progress(next(days_done) / 2 / market.days)
        )
        for name, policy in {
            "shelfcast": ours,
            "proportional": Proportional(market, forecaster),
        }.items()
    }
    finals = pl.concat(ours.finals)
    orders, weeks = (
        broken_orders(market, finals),
        projected_weeks(market, finals, pl.concat(ours.projections)),
    )
    checks = {
        "supplier_orders": orders.height,
        "broken_orders": orders["broken"].sum(),
        "held": ours.held,
        "projection_error": weighted_error(weeks["projected"], weeks["placed"]),
        "forecast_error": weighted_error(weeks["forecast"], weeks["demand"]),
    }
    return Comparison(market, outcomes, {"shelfcast": checks})
