"""A pilot in the simulator, where what Shelfcast's orders would have cost can be known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.pilot.estimate import Pilot, estimate
from shelfcast.models.offline.simulation.averages import MovingAverage, tune_smoothing
from shelfcast.models.offline.simulation.baselines import Factors, Rival
from shelfcast.models.offline.simulation.loop import Closing, Outcome, run_loop
from shelfcast.models.offline.simulation.market import (
    SETTLING_DAYS,
    WARM_UP_DAYS,
    Market,
    SoldLines,
)
from shelfcast.models.offline.simulation.shelves import SimulatedShelves
from shelfcast.models.offline.simulation.streamed import Streamed
from shelfcast.schemas.history import STORE_ITEM

_FIRST_DAY = WARM_UP_DAYS + SETTLING_DAYS


class Shadowed(Streamed):
    """An old system orders, and Shelfcast watches in shadow mode until it `takes_over`."""

    def __init__(self, market: Market, shard: Shard, old: Rival, takes_over: int) -> None:
        self.outputs: list[dict[str, pl.DataFrame]] = []
        super().__init__(market, shard, self.outputs.append)
        self._old, self._takes_over = old, takes_over

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        self._playback.pacer.shadow = day < self._takes_over
        if self._playback.pacer.shadow:
            before = shelves.ordered.copy()
            self._old.decide(day, moment, shelves)
            rows, days = np.nonzero(shelves.ordered != before)
            orders = {
                "row": rows,
                "delivery_date": (self._market.first_day + days).astype("datetime64[D]"),
                "units": shelves.ordered[rows, days] / 1000,
            }
            self._confirm(pl.DataFrame(orders), self._market.midnight(day) + moment - 1)
        super().decide(day, moment, shelves)

    def see_deliveries(self, day: int, rows: Array, thousandths: Array) -> None:
        self._old.see_deliveries(day, rows, thousandths)
        super().see_deliveries(day, rows, thousandths)

    def see_sales(self, day: int, sold: SoldLines) -> None:
        self._old.see_sales(day, sold)
        super().see_sales(day, sold)

    def see_closing(self, day: int, closing: Closing) -> None:
        if day < self._takes_over:
            self._old.see_closing(day, closing)
        super().see_closing(day, closing)
        if day == self._market.days - 1:
            self._tick(self._market.midnight(day + 1))
            self.outputs.append(self._playback.drain())


@dataclass(frozen=True)
class Trial:
    market: Market
    # All that the shard published in the pilot, but for the shadow orders of the settling days.
    tables: dict[str, pl.DataFrame]
    old: Outcome
    shelfcast: Outcome  # had it ordered on the scored days, with the same luck

    @cached_property
    def pilot(self) -> Pilot:
        return estimate(*(self.tables[n] for n in ("shadow_orders", "order_events", "closed_days")))

    def by_store_item(self) -> tuple[Array, Array]:
        """Shelfcast's cost less the old system's: the truth, and the pilot's estimate."""
        rows = self.market.history.items.select(STORE_ITEM).with_row_index("row")
        orders = self.pilot.orders.join(rows, on=STORE_ITEM)
        estimated = sum_by(orders["row"].to_numpy(), orders["cost"].to_numpy(), rows.height)
        return (self.shelfcast.cost - self.old.cost).sum(axis=1), estimated


def run_trial(market: Market, forecaster: Forecaster, factors: Factors, seed: int) -> Trial:
    """The old system is a moving average that orders by `factors`."""
    average = MovingAverage(market, tune_smoothing(market))
    watching, ordering = (
        Shadowed(market, Shard(forecaster), Rival(market, average, factors), takes_over)
        for takes_over in (market.days, _FIRST_DAY)
    )
    old, ours = run_loop(market, watching, seed), run_loop(market, ordering, seed)
    names = {name for outputs in watching.outputs for name in outputs}
    tables = {n: pl.concat(each[n] for each in watching.outputs if n in each) for n in names}
    scored = pl.col("ordered_on").to_physical() >= market.first_day + _FIRST_DAY
    tables["shadow_orders"] = tables["shadow_orders"].filter(scored)
    return Trial(market, tables, old, ours)
