"""The measurements of docs/accuracy.md.

python benchmarks/accuracy.py peers WINDOWS.parquet FORECASTS.parquet
python benchmarks/accuracy.py origins HISTORY 2024-05-29 --days 10
python benchmarks/accuracy.py promotions
python benchmarks/accuracy.py lost-sales HISTORY STOCKOUTS.parquet 2024-05-29
python benchmarks/accuracy.py new-stores HISTORY 2024-05-29
"""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import typer

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.evaluation.ablations import ABLATIONS
from shelfcast.models.offline.evaluation.backtest import Trial, backtest
from shelfcast.models.offline.evaluation.scores import TIME, coverage, quantile_loss
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.models.offline.history.folder import read_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.history import LOCAL_TIME, STORE_ITEM

app = typer.Typer(help=__doc__, add_completion=False)
DAY_KEY = [*STORE_ITEM, "date"]


def show(table: pl.DataFrame, digits: int = 3) -> None:
    print(table.write_csv(separator="\t", float_precision=digits))


@app.command()
def peers(windows: Path, forecasts: Path) -> None:
    """Our P80 loss over a peer's. WINDOWS has the keys of FORECASTS, `promo_day`, `actual`, and
    the P80s `lightgbm` and `chronos2`."""
    theirs, key = pl.read_parquet(windows), [*STORE_ITEM, "as_of", "days"]
    ours = pl.read_parquet(forecasts).select(*key, "p80", *ABLATIONS)
    both = theirs.join(ours.cast({name: theirs.schema[name] for name in key}), on=key)
    if both.height < theirs.height:
        raise typer.BadParameter(f"{theirs.height - both.height:,} windows have no forecast.")
    night, long, promo_day = (
        pl.col("as_of").dt.hour() == 0,
        pl.col("days") == 3,
        pl.col("promo_day"),
    )
    cases = {
        "night": (night, "lightgbm"),
        "night, against Chronos-2": (pl.col("chronos2").is_not_null(), "chronos2"),
        "night, promotion day 2": (night & (promo_day == 2), "lightgbm"),
        "14:00": (~night & long, "lightgbm"),
        "14:00, promotion day 1": (~night & long & (promo_day == 1), "lightgbm"),
        "14:00, rest of day": (~night & ~long, "lightgbm"),
    }
    rows = (
        both.filter(chosen).select(
            case=pl.lit(case),
            windows=pl.len(),
            loss=quantile_loss(),
            coverage=coverage(),
            **{name: quantile_loss(name) / quantile_loss(peer) for name in ("p80", *ABLATIONS)},
        )
        for case, (chosen, peer) in cases.items()
    )
    show(pl.concat(rows).filter(pl.col("windows") > 0))


@app.command()
def origins(
    history: Path, before: datetime, days: int = 56, count: int = 2, seeds: int = 1
) -> None:
    """Midnight 3-day windows in COUNT spans of DAYS, the last of which ends at BEFORE. Each span
    has a model that was trained on the days before it, and nothing from BEFORE on is read."""
    from shelfcast.models.offline.training.train import train

    past, tables = read_history(history), []
    for back, seed in product(range(count, 0, -1), range(seeds)):
        origin = before.date() - timedelta(days=back * days)
        end = origin + timedelta(days=days)
        known = replace(
            past,
            sales=past.sales.filter(pl.col("date") < end),
            lines=past.lines.filter(pl.col("ts").dt.date() < end),
        )
        forecaster = Forecaster(train(known, origin, seed=seed))
        windows = backtest(known, forecaster, Trial(origin, hours=(0,), days=(3,)))
        windows = windows.drop_nulls("actual")
        cases = {"all": windows} | {
            f"promotion day {n}": windows.filter(promo_day=n) for n in (1, 2)
        }
        tables += [
            chosen.select(
                origin=origin,
                seed=seed,
                case=pl.lit(case),
                windows=pl.len(),
                loss=quantile_loss(),
                coverage=coverage(),
            )
            for case, chosen in cases.items()
            if chosen.height
        ]
    show(pl.concat(tables), digits=4)


@app.command()
def promotions(seeds: int = 3, first_seed: int = 0, model: Path | None = None) -> None:
    """Midnight 3-day windows around week-long promotions of simulated chains."""
    parts = []
    for seed in range(first_seed, first_seed + seeds):
        spec = ChainSpec(stores=10, items=200, days=98, seed=seed)
        trial = Trial(spec.start + timedelta(days=35), hours=(0,), days=(3,), ablations=True)
        parts.append(backtest(simulate_chain(spec).history(), Forecaster.load(model), trial))
    windows = pl.concat(parts).drop_nulls("actual").filter(promo_length=7)
    table = windows.group_by("promo_day").agg(
        windows=pl.len(),
        loss=quantile_loss(),
        coverage=coverage(),
        blind_loss=quantile_loss("p80_promotion_blind"),
        blind_coverage=coverage("p80_promotion_blind"),
    )
    level = table.filter(promo_day=-2)["loss"].item()
    print(f"Losses are multiples of day -2, where the loss is {level:.3f}.")
    show(table.sort("promo_day").with_columns(pl.col("loss", "blind_loss") / level))


@app.command()
def lost_sales(history: Path, stockouts: Path, first: datetime, share: float = 0.2) -> None:
    """Hide the afternoons of a share of the days that had no stock-out, and recover them."""
    past = read_history(history)
    past = replace(past, stockouts=pl.read_parquet(stockouts))
    last_moment = pl.col("end") - timedelta(milliseconds=1)
    out = past.stockouts.select(
        *STORE_ITEM, date=pl.date_ranges(pl.col("start").dt.date(), last_moment.dt.date())
    ).explode("date")
    days = past.sales.filter(pl.col("date") >= first.date()).join(out, on=DAY_KEY, how="anti")
    masked = days.sort(DAY_KEY).sample(fraction=share, seed=0).select(*DAY_KEY, truth="units")
    midnight = pl.col("date").cast(LOCAL_TIME)
    gaps = masked.select(
        *STORE_ITEM, start=midnight + timedelta(hours=14), end=midnight + timedelta(days=1)
    )
    lines = past.lines.with_columns(date=pl.col("ts").dt.date()).join(masked, DAY_KEY, "left")
    past = replace(
        past,
        lines=lines.filter(pl.col("truth").is_null() | (pl.col("ts").dt.hour() < 14)).sort("ts"),
        stockouts=pl.concat([past.stockouts, gaps], how="diagonal"),
    )
    shard = Shard(Forecaster.load())
    list(replay_to_stops(shard, past, [(day_number(past.last_day) + 1, 0)]))
    closed = shard.drain()["closed_days"].rename({"day": "date"}).join(masked, on=DAY_KEY)
    truth, seen, lost = (pl.col(name).sum() for name in ("truth", "units", "lost_units"))
    show(
        closed.select(
            days=pl.len(),
            seen=seen / truth,
            recovered=(seen + lost) / truth,
            afternoons_recovered=lost / (truth - seen),
        )
    )


@app.command()
def new_stores(history: Path, first: datetime, steps: int = 2_000) -> None:
    """Every fourth store, under a model that trained on it and one that did not. Both start from
    random weights, since the starter has seen every store of dingdong, and both use ids."""
    from shelfcast.models.offline.training.examples import collect
    from shelfcast.models.offline.training.export import new_model, to_bundle
    from shelfcast.models.offline.training.fitting import Recipe, fit
    from shelfcast.models.offline.training.groups import GENERAL, IDS
    from shelfcast.models.offline.training.train import small_matrices

    past = read_history(history)
    left_out = past.sales["store_id"].unique().sort().gather_every(4)
    everything = collect(past, first.date())
    assert everything
    others = everything.take(~np.isin(everything.store_key, stable_hashes(left_out)))
    tables = []
    for name, examples in (("in_training", everything), ("left_out", others)):
        model = new_model(examples, GENERAL | {IDS}, start=None)
        with small_matrices():
            fit(model, examples, Recipe(steps, rate=4e-3, decay=0.5))
        windows = backtest(past, Forecaster(to_bundle(model, {}, {})), Trial(first.date()))
        theirs = windows.drop_nulls("actual").filter(pl.col("store_id").is_in(left_out.implode()))
        tables.append(theirs.group_by(TIME, "days").agg(quantile_loss().alias(name)))
    table = tables[0].join(tables[1], on=["time", "days"]).sort("time", "days")
    show(table.with_columns(ratio=pl.col("left_out") / pl.col("in_training")))


if __name__ == "__main__":
    app()
