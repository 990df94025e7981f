"""Trains the packaged starter: `python -m shelfcast.models.offline.training.starter DINGDONG`."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import TypeVar

import numpy as np
import typer

from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.bundle import STARTER, Bundle
from shelfcast.models.offline.history.folder import read_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.models.offline.training.examples import Examples, collect
from shelfcast.models.offline.training.export import new_model, to_bundle
from shelfcast.models.offline.training.fitting import Recipe, fit
from shelfcast.models.offline.training.groups import GENERAL
from shelfcast.models.offline.training.intraday_examples import IntradayExamples
from shelfcast.models.offline.training.regrouping import regrouped
from shelfcast.models.offline.training.synthetic_shops import synthetic_shops
from shelfcast.models.offline.training.teacher import teach
from shelfcast.models.offline.training.train import small_matrices
from shelfcast.schemas.history import History

# The published accuracy is measured from this day on, and on seeds below 1,000.
REAL_UNTIL = date(2024, 5, 29)
CHAINS = (
    ChainSpec(stores=8, items=300, days=84, seed=9001),
    ChainSpec(24, 120, 70, 9002, daily_units=2, closed_weekdays=(6,), closed_on_holidays=True),
    ChainSpec(stores=2, items=600, days=84, seed=9003, daily_units=12),
    ChainSpec(stores=16, items=200, days=63, seed=9004, promo_share=0.12),
)
CREDIT = (
    "Simulated chains and shops, and FreshRetailNet-50K (Dingdong; Wang et al. 2025, "
    "arXiv:2505.16319; CC BY 4.0), city 12, before 2024-05-29."
)
Source = TypeVar("Source", Examples, IntradayExamples)


def weighted(examples: Source | None, share: float, flatten: float = 0) -> Source:
    """As `share` of the training. `flatten` takes weight off busy rows."""
    assert examples
    weight = examples.weight / examples.daily_units**flatten
    return replace(examples, weight=weight * share / weight.sum())


def invented() -> Examples:
    def source(history: History, most: int, share: float, flatten: float) -> Examples:
        until = history.last_day + timedelta(days=1)
        return weighted(collect(history, until, most=most), share, flatten)

    shops = source(synthetic_shops(1_500, 77, seed=9000), 400_000, 0.26, 0.6)
    chains = [source(simulate_chain(spec).history(), 50_000, 0.03, 0.25) for spec in CHAINS]
    return Examples.concat([shops, *chains])


def observed(dingdong: History) -> Examples:
    """Its publisher rescaled the units, so that a piece is about a tenth of one."""
    whole = collect(dingdong, REAL_UNTIL, most=200_000)
    parts = collect(regrouped(dingdong, 10, seed=0), REAL_UNTIL, most=400_000)
    return Examples.concat([weighted(whole, 0.24), weighted(parts, 0.38, 0.15)])


def train_starter(made_up: Examples, real: Examples, steps: int) -> Bundle:
    teacher = np.full((len(made_up), HORIZON_DAYS), np.nan, np.float32)
    teacher = np.vstack([teacher, teach(real)])
    examples = Examples.concat([made_up, real])
    model = new_model(examples, GENERAL, start=None)
    with small_matrices():
        fit(model, examples, Recipe(steps, rate=4e-3, decay=0.2, discipline=0.06), teacher)
    training = {"data": CREDIT, "examples": len(examples), "steps": steps, "real": _extent(real)}
    return to_bundle(model, training, {})


def _extent(real: Examples) -> dict[str, object]:
    """So that `train` can tell when the days that it holds out are not new to the starter."""
    first, last = (np.datetime64(int(day), "D") for day in (real.day.min(), real.day.max()))
    stores = np.unique(real.store_key).tolist()
    return {"first_day": str(first), "until": str(last + 1), "store_keys": stores}


def main(dingdong: Path, out: Path = STARTER, steps: int = 12_000) -> None:
    train_starter(invented(), observed(read_history(dingdong)), steps).write(out)


if __name__ == "__main__":
    typer.run(main)
