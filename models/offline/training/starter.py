"""Trains the packaged starter: `python -m shelfcast.models.offline.training.starter DINGDONG`."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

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


def _source(history: History, most: int, share: float, flatten: float = 0) -> Examples:
    """Examples that make up `share` of the training. `flatten` takes weight off busy rows."""
    examples = collect(history, history.last_day + timedelta(days=1), most=most)
    assert examples
    return weighted(examples, share, flatten)


def weighted(examples: Examples, share: float, flatten: float = 0) -> Examples:
    weight = examples.weight / (examples.level * examples.volume + 0.1) ** flatten
    return replace(examples, weight=weight * share / weight.sum())


def invented() -> Examples:
    chains = [_source(simulate_chain(spec).history(), 80_000, 0.08, 0.25) for spec in CHAINS]
    return Examples.concat(
        [_source(synthetic_shops(1_200, 77, seed=9000), 350_000, 0.33, 0.6), *chains]
    )


def train_starter(made_up: Examples, real: Examples, steps: int) -> Bundle:
    teacher = np.full((len(made_up), HORIZON_DAYS), np.nan, np.float32)
    teacher = np.vstack([teacher, teach(real)])
    examples = Examples.concat([made_up, weighted(real, 0.35)])
    model = new_model(examples, GENERAL, start=None)
    with small_matrices():
        fit(model, examples, Recipe(steps, rate=4e-3, decay=0.2, discipline=0.06), teacher)
    return to_bundle(model, {"data": CREDIT, "examples": len(examples), "steps": steps}, {})


def main(dingdong: Path, out: Path = STARTER, steps: int = 9_000) -> None:
    real = collect(read_history(dingdong), REAL_UNTIL)
    assert real
    train_starter(invented(), real, steps).write(out)


if __name__ == "__main__":
    typer.run(main)
