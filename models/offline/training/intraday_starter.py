"""Trains the packaged light step, on the packaged starter's base forecasts:
`python -m shelfcast.models.offline.training.intraday_starter DINGDONG`."""

from datetime import date, timedelta
from pathlib import Path

import torch
import typer

from shelfcast.models.core.forecasting.bundle import PACKAGED_INTRADAY
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.offline.history.folder import read_history
from shelfcast.models.offline.simulation.chain import simulate_chain
from shelfcast.models.offline.training.fitting import Recipe
from shelfcast.models.offline.training.intraday_examples import IntradayExamples, collect_intraday
from shelfcast.models.offline.training.intraday_fitting import NOISE, fit_intraday
from shelfcast.models.offline.training.intraday_network import IntradayNetwork
from shelfcast.models.offline.training.regrouping import regrouped
from shelfcast.models.offline.training.starter import CHAINS, REAL_UNTIL, weighted
from shelfcast.models.offline.training.synthetic_shops import synthetic_shops
from shelfcast.models.offline.training.train import small_matrices
from shelfcast.schemas.history import History


def _source(
    history: History, most: int, share: float, flatten: float, until: date | None = None
) -> IntradayExamples:
    days = history.first_day, until or history.last_day + timedelta(days=1)
    return weighted(collect_intraday(history, Forecaster.load(), days, most=most), share, flatten)


def main(dingdong: Path, out: Path = PACKAGED_INTRADAY, steps: int = 4_000) -> None:
    real = read_history(dingdong)
    examples = IntradayExamples.concat(
        [
            _source(real, 250_000, 0.27, 0, REAL_UNTIL),
            _source(regrouped(real, 10, seed=0), 300_000, 0.27, 0.15, REAL_UNTIL),
            _source(synthetic_shops(1_500, 77, seed=9000), 300_000, 0.34, 0.5),
            *(_source(simulate_chain(spec).history(), 50_000, 0.03, 0.25) for spec in CHAINS),
        ]
    )
    torch.manual_seed(0)
    network = IntradayNetwork(examples.names)
    with small_matrices():
        fit_intraday(network, examples, Recipe(steps, 5e-3, decay=0.1, noise=NOISE))
    out.write_bytes(network.to_onnx())


if __name__ == "__main__":
    typer.run(main)
