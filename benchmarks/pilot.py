"""The pilot's estimate beside the simulator's truth, as the rows of the table in docs/pilot.md."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.offline.history.folder import read_history
from shelfcast.models.offline.pilot.trial import run_trial
from shelfcast.models.offline.simulation.baselines import Factors
from shelfcast.models.offline.simulation.comparison import Scenario
from shelfcast.models.offline.simulation.mess import MESSY, TIDY

OLD_SYSTEMS = {"lean": 0.4, "balanced": 1.6, "generous": 3.2}  # by their safety factor


def main(
    folder: Annotated[Path | None, typer.Argument(help="A history folder, as demand.")] = None,
    seed: int = 0,
    tidy: bool = False,
) -> None:
    forecaster, demand = Forecaster.load(None), read_history(folder) if folder else None
    scenario = Scenario(seed, 10, 50, 21, demand, TIDY if tidy else MESSY)
    for number, (name, safety) in enumerate(OLD_SYSTEMS.items(), seed):
        factors = Factors.usual(safety, freshest=scenario.mess.freshest)
        trial = run_trial(scenario.market(number), forecaster, factors, number)
        total, old = trial.pilot.total(), trial.old.cost.sum()
        truth, estimated = trial.by_store_item()
        cells = [
            name,
            f"{truth.sum() / old:+.0%}",
            f"{total.cost / old:+.0%} ({total.low / old:+.0%} to {total.high / old:+.0%})",
            f"{(trial.shelfcast.waste_cost - trial.old.waste_cost).sum() / old:+.0%}",
            f"{total.waste_cost / old:+.0%}",
            f"{np.corrcoef(truth, estimated)[0, 1]:.2f}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
