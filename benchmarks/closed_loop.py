"""The closed loop over several seeds, as the rows of the table in docs/simulation.md."""

from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.offline.history.folder import read_history
from shelfcast.models.offline.simulation.comparison import Scenario, compare
from shelfcast.models.offline.simulation.mess import MESSY, TIDY

RIVALS = ("moving_average", "nightly", "oracle")


def main(
    folders: Annotated[list[Path] | None, typer.Argument(help="History folders.")] = None,
    seeds: int = 3,
    tidy: bool = False,
) -> None:
    forecaster = Forecaster.load(None)
    for folder in [None, *(folders or [])]:
        demand, runs = read_history(folder) if folder else None, []
        for seed in range(seeds):
            comparison = compare(
                Scenario(seed, demand=demand, mess=TIDY if tidy else MESSY), forecaster
            )
            ratios = {rival: comparison.cost_ratio(rival) for rival in RIVALS}
            runs.append(comparison.summary()["shelfcast"] | ratios)
        table = pl.DataFrame(runs)
        cells = [
            folder.name if folder else "simulated chain",
            *("{:.2f} ({:.2f} to {:.2f})".format(*_spread(table[rival])) for rival in RIVALS),
            *(f"{_spread(table[rate])[0]:.1%}" for rate in ("fill_rate", "waste_rate")),
        ]
        print("|", " | ".join(cells), "|", flush=True)


def _spread(values: pl.Series) -> tuple[float, float, float]:
    numbers = values.to_list()
    return sum(numbers) / len(numbers), min(numbers), max(numbers)


if __name__ == "__main__":
    typer.run(main)
