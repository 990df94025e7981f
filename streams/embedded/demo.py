"""A simulated chain that orders by Shelfcast, and the story of its most surprising promotion."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from shelfcast.models.core.clock import HOUR
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.log.parsing import parse
from shelfcast.models.core.log.record import Record
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.models.offline.simulation.loop import run_loop
from shelfcast.models.offline.simulation.market import (
    SETTLING_DAYS,
    WARM_UP_DAYS,
    Market,
    build_market,
)
from shelfcast.models.offline.simulation.shelves import SimulatedShelves
from shelfcast.models.offline.simulation.streamed import Streamed
from shelfcast.schemas.history import STORE_ITEM
from shelfcast.streams.embedded.runner import Runner

STORES, ITEMS, ORDERING_DAYS = 8, 32, 14
_DAYS = WARM_UP_DAYS + SETTLING_DAYS + ORDERING_DAYS
_LOOKS_AT = (0, 9 * HOUR, 11 * HOUR, 13 * HOUR)


@dataclass(frozen=True)
class Story:
    store_id: str
    item_id: str
    name: str
    regular_price: float
    # One row for each look at the order that is placed on the promotion's first day.
    looks: pl.DataFrame
    final: dict[str, object]
    demand_next_day: float


class _Lunchtime(Exception):
    """Ends the demo in the middle of its last day, with that day's orders still drafts."""


class _DemoPolicy(Streamed):
    """Publishes drafts a few times each morning, and keeps them."""

    def __init__(self, market: Market, runner: Runner) -> None:
        super().__init__(market, runner.shard, on_outputs=runner.store_all)
        self.decision_times = tuple(sorted({*self.decision_times, *_LOOKS_AT}))
        self.looks: list[pl.DataFrame] = []
        self._runner = runner

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        super().decide(day, moment, shelves)
        if moment in _LOOKS_AT and day >= _DAYS - ORDERING_DAYS:
            shard = self._runner.shard
            shard.redraft()
            drafts, rows = shard.recommend(), np.arange(len(shard.world.rows))
            self._runner.store("recommendations", drafts)
            self.looks.append(
                drafts.with_columns(
                    day=day,
                    sold=shard.world.ledger.demand_today(rows) / 1000,
                    tomorrow=shard.forecast(rows).daily[:, 1],
                )
            )
        if (day, moment) == (_DAYS - 1, _LOOKS_AT[-1]):
            self._ring_up_mistakes()
            raise _Lunchtime

    def _ring_up_mistakes(self) -> None:
        """An unknown barcode and a mis-keyed quantity, so that some orders need a look."""
        shard = self._runner.shard
        receipt = {"type": "sale", "event_id": "slip", "occurred_at": shard.clock}
        lines = [{"item_id": "4000417025005", "quantity": 2}, {"item_id": "I003", "quantity": 999}]
        message = json.dumps(receipt | {"store_id": "S002", "lines": lines}).encode()
        self._playback.apply(Record(parse([message], "demo", [0])[0]))


def run_demo(out: Path, seed: int, on_progress: Callable[[float], None]) -> Story:
    start = date.today() - timedelta(days=_DAYS)
    # Whole weeks back from a fixed weekday, so that a seed tells the same story on any day.
    start -= timedelta(days=start.weekday())
    chain = simulate_chain(ChainSpec(STORES, ITEMS, _DAYS, seed, start, daily_units=12))
    market = build_market(chain.history(), ORDERING_DAYS, None, seed)
    days_done = count(1)
    with Runner(out, Forecaster.load(None), "replay", f"demo {seed}") as runner:
        policy = _DemoPolicy(market, runner)
        with suppress(_Lunchtime):
            run_loop(market, policy, seed, lambda: on_progress(next(days_done) / _DAYS))
        runner.finish()
        return _tell(market, pl.concat(policy.looks), runner)


def _tell(market: Market, looks: pl.DataFrame, runner: Runner) -> Story:
    """The promotion whose first morning raised the next day's forecast by the most units."""
    items = market.history.items.with_row_index("row")
    promo = market.promo
    rows, days = np.nonzero(~promo[:, :-2] & promo[:, 1:-1] & promo[:, 2:])
    starts = items[rows].select(*STORE_ITEM, "row", "name", day=pl.Series(days + 1))
    mornings = looks.join(starts, on=[*STORE_ITEM, "day"], maintain_order="left").with_columns(
        rise=(pl.col("tomorrow").last() - pl.col("tomorrow").first()).over("row", "day")
    )
    chosen = mornings.filter(pl.col("rise") == pl.col("rise").max())
    first = chosen.row(0, named=True)
    [final] = runner.warehouse.rows(
        "SELECT * FROM final_orders WHERE order_id = {id:String}", {"id": first["order_id"]}
    )
    row, day = first["row"], first["day"]
    regular = float(market.price[row, day - 1])
    demand = float(market.demand[row, day + 1])
    return Story(first["store_id"], first["item_id"], first["name"], regular, chosen, final, demand)
