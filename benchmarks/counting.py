"""Counting by `count_list` against counting by rota, for the same number of counts."""

from pathlib import Path
from typing import Annotated

import typer

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.history.folder import read_history
from shelfcast.models.offline.simulation.comparison import Scenario
from shelfcast.models.offline.simulation.counting import CountingByList
from shelfcast.models.offline.simulation.loop import run_loop
from shelfcast.models.offline.simulation.mess import Mess
from shelfcast.models.offline.simulation.streamed import Streamed


def main(
    folder: Annotated[Path | None, typer.Argument(help="A history folder, as demand.")] = None,
    seeds: int = 3,
    every: Annotated[int, typer.Option(help="Days between an item's counts on the rota.")] = 7,
) -> None:
    forecaster, demand = Forecaster.load(None), read_history(folder) if folder else None
    for seed in range(seeds):
        market = Scenario(seed, demand=demand, mess=Mess(count_every=every)).market(seed)
        by_list, by_rota = (
            run_loop(market, policy(market, Shard(forecaster)), seed).cost.sum(axis=1)
            for policy in (CountingByList, Streamed)
        )
        error = (by_list - by_rota).std() * len(market) ** 0.5 / by_rota.sum()
        ratio = by_list.sum() / by_rota.sum()
        print(
            f"seed {seed}: {ratio:.3f} of the rota's cost, standard error {error:.3f}", flush=True
        )


if __name__ == "__main__":
    typer.run(main)
