"""A pilot's orders side by side, and what each difference would probably have cost."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.pilot.records import DELIVERY, record_of, side_by_side
from shelfcast.models.offline.pilot.replay import DRAWS, Replay
from shelfcast.schemas.history import STORE_ITEM

INTERVAL = 0.9
_REACH = NormalDist().inv_cdf((1 + INTERVAL) / 2)
_CELLS_AT_ONCE = 60_000  # store-item-days
_MOSTLY_SEEN = 0.5


@dataclass(frozen=True)
class Total:
    """Shelfcast's cost less the old system's: below 0, Shelfcast would have saved money."""

    orders: int
    waste_cost: float
    lost_margin: float
    cost: float
    low: float
    high: float


@dataclass(frozen=True)
class Pilot:
    # One row per compared order: `units` is Shelfcast's, `placed` the old system's.
    orders: pl.DataFrame
    draws: Array  # [order, draw]: its cost under each draw of what is unknown
    left_out: dict[str, int]  # orders, by the reason
    days: pl.DataFrame

    def total(self, where: pl.Expr | bool = True) -> Total:
        """The interval allows for what is unknown, and for luck in how the items happened to sell.
        An item's stores share their luck, so they count as one."""
        chosen = self.orders.with_row_index("order").filter(where)
        by_item = chosen.group_by("item_id").agg(pl.col("cost").sum())["cost"].to_numpy()
        luck = len(by_item) * by_item.var(ddof=1) if len(by_item) > 1 else (by_item**2).sum()
        unknown = self.draws[chosen["order"].to_numpy()].sum(axis=0, dtype=float).var()
        reach = _REACH * float(np.sqrt(luck + unknown))
        waste, lost = (float(chosen[name].sum()) for name in ("waste_cost", "lost_margin"))
        cost = waste + lost
        return Total(chosen.height, waste, lost, cost, cost - reach, cost + reach)

    def forecast_errors(self) -> pl.DataFrame:
        """Of midnight's forecasts for the day. Where the old system sent forecasts, both are scored
        on the days that both have. A day that sold out counts, scaled up to a whole day: leaving
        it out would keep only the days on which the old system's forecast was high enough."""
        seen = self.days.filter(pl.col("exposure") >= _MOSTLY_SEEN).drop_nulls("expected")
        seen = seen.with_columns(pl.col("units") / pl.col("exposure"))
        forecasts = {"shelfcast": "expected"}
        if seen["outside_forecast"].count():
            seen = seen.drop_nulls("outside_forecast")
            forecasts["old system"] = "outside_forecast"
        sold = pl.when(pl.col("units").sum() > 0).then(pl.col("units").sum())
        return pl.concat(
            seen.select(
                forecast=pl.lit(name),
                days=pl.len(),
                error=(pl.col(column) - pl.col("units")).abs().sum() / sold,
                bias=pl.col(column).sum() / sold - 1,
            )
            for name, column in forecasts.items()
        )


def estimate(shadow: pl.DataFrame, placed: pl.DataFrame, days: pl.DataFrame) -> Pilot:
    """From the rows of `shadow_orders`, `order_events` and `closed_days`."""
    orders, left_out = side_by_side(shadow, placed, days)
    days = days.join(orders, on=STORE_ITEM, how="semi").filter(
        pl.col("day") >= orders["ordered_on"].min()
    )
    # Rows of like shelf life go together, since the longest sets the work for all.
    rows = orders.group_by(STORE_ITEM).agg(life=pl.col("shelf_life_days").last())
    rows = rows.sort("life", *STORE_ITEM)
    size = _CELLS_AT_ONCE // days["day"].n_unique() + 1
    parts = rows.select(*STORE_ITEM, part=pl.row_index() // size, row=pl.row_index() % size)
    split = [
        frame.join(parts, on=STORE_ITEM).partition_by("part", as_dict=True)
        for frame in (orders, placed, days)
    ]
    rng, frames, draws = np.random.default_rng(0), [], []
    for part in sorted(split[0]):
        some, its_placed, its_days = (each[part] for each in split)
        some = some.sort(DELIVERY)
        record, day = record_of(some, its_placed, its_days)
        waste, lost = Replay(record, rng).costs()[:, some["row"].to_numpy(), :, day].swapaxes(0, 1)
        draws.append(waste + lost)
        low, high = np.quantile(draws[-1], [(1 - INTERVAL) / 2, (1 + INTERVAL) / 2], axis=1)
        figures = {"waste_cost": waste.mean(axis=1), "lost_margin": lost.mean(axis=1)}
        figures |= {"cost": draws[-1].mean(axis=1), "low": low, "high": high}
        shown = some.select(*DELIVERY, "hold", "case_size", "units", "placed")
        frames.append(shown.with_columns(**{n: v.astype(float) for n, v in figures.items()}))
    return Pilot(pl.concat(frames), np.vstack(draws).reshape(-1, DRAWS), left_out, days)
