"""CPU time of ordering beside that of forecasting, on a shard with stock and open orders."""

import time
import timeit
from functools import partial

import numpy as np

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.simulation.comparison import Scenario
from shelfcast.models.offline.simulation.loop import run_loop
from shelfcast.models.offline.simulation.streamed import Streamed


def main() -> None:
    market = Scenario(stores=40, items=200, scored_days=1).market(seed=0)
    shard = Shard(Forecaster.load(None))
    run_loop(market, Streamed(market, shard), seed=0)
    for size in (10, 1_000, len(market)):
        rows = np.arange(size)
        forecast = shard.forecast(rows)
        cases = shard.orders.decide(rows, forecast, np.full(size, -1))["cases"].to_numpy()
        # One draft in five has moved, and so is checked for flapping.
        decide = partial(shard.orders.decide, rows, forecast, cases + (rows % 5 == 0))
        forecasting, ordering = (
            1000 * min(timeit.repeat(call, timer=time.process_time, repeat=15, number=1))
            for call in (partial(shard.forecast, rows), decide)
        )
        print(f"{size:>6,} rows: forecasting {forecasting:5.1f} ms, ordering {ordering:5.1f} ms")


if __name__ == "__main__":
    main()
