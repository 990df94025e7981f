"""The demand and the terms of trade that every policy of a closed loop faces.

Days count from the market's first. All stores share one wall clock. Arrays are [row] or [row, day].
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import get_args

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, HORIZON_DAYS, HOUR, MINUTE, weekday
from shelfcast.models.core.ordering.schedule import freeze_time
from shelfcast.models.offline.history.offers import is_promoted
from shelfcast.models.offline.simulation.assortment import trade_terms
from shelfcast.models.offline.simulation.chain import HOURLY_SHAPE, OPENS_AT
from shelfcast.models.offline.simulation.mess import MESSY, Mess
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.events import Weekday
from shelfcast.schemas.history import LOCAL_TIME, STORE_ITEM, History

WARM_UP_DAYS = 28  # shelves are full and nobody orders: the policies only watch
SETTLING_DAYS = 7  # orders are delivered, but not yet scored
MAX_ROW_DAYS = 2_000_000  # about 4 GB
_TERMS = ("shelf_life_days", "case_size", "lead_time_days", "order_cutoff", "unit_cost")
_FINEST_UNIT = 0.01
_SEARCH_DAYS = 21  # for a delivery past the last day


@dataclass(frozen=True)
class SoldLines:
    """Sorted by time. `at` is wall-clock epoch milliseconds."""

    row: Array
    at: Array
    thousandths: Array
    earlier: Array  # what the row's earlier lines of that day add up to

    @staticmethod
    def of(row: Array, at: Array, thousandths: Array) -> "SoldLines":
        lines = pl.DataFrame({"row": row, "at": at, "units": thousandths})
        so_far = pl.col("units").cum_sum().over("row", pl.col("at") // DAY)
        lines = lines.sort("at", maintain_order=True).with_columns(earlier=so_far - pl.col("units"))
        return SoldLines(*(column.to_numpy() for column in lines))

    def between(self, start: int, end: int) -> "SoldLines":
        span = slice(*np.searchsorted(self.at, (start, end)))
        return SoldLines(self.row[span], self.at[span], self.thousandths[span], self.earlier[span])


@dataclass(frozen=True)
class Deliveries:
    """As seen on each morning: whether an order is due that day, and the days until the delivery
    of the next order and of the one after it."""

    due: Array
    first: Array
    second: Array


@dataclass(frozen=True)
class Market:
    history: History  # its `items` are the rows' own catalog entries, in row order
    first_day: int
    days: int
    unit: float  # the smallest quantity sold
    mess: Mess
    lines: SoldLines
    store: Array
    item: Array
    demand: Array
    price: Array
    regular_price: Array
    promo: Array
    closed: Array
    undeliverable: Array
    shelf_life: Array
    case_size: Array
    lead_time: Array
    order_days: Array
    freeze: Array  # milliseconds after midnight at which the day's order is decided
    unit_cost: Array

    def __len__(self) -> int:
        return len(self.demand)

    @cached_property
    def margin(self) -> Array:
        margin: Array = np.maximum(self.price - self.unit_cost[:, None], 0)
        return margin

    def midnight(self, day: int) -> int:
        return (self.first_day + day) * DAY

    @cached_property
    def deliveries(self) -> Deliveries:
        """An order that would arrive on a day without deliveries is skipped."""
        days, lead = np.arange(self.days + _SEARCH_DAYS), self.lead_time[:, None]
        shut = np.pad(self.undeliverable, ((0, 0), (0, _SEARCH_DAYS + lead.max())))
        due = self.order_days[:, None] >> weekday(self.first_day + days) & 1 == 1
        due &= ~np.take_along_axis(shut, days + lead, axis=1)
        ordered = np.minimum.accumulate(np.where(due, days, days[-1])[:, ::-1], axis=1)[:, ::-1]
        again = np.take_along_axis(ordered, np.minimum(ordered + 1, days[-1]), axis=1)
        first, second = (each + lead - days for each in (ordered, again))
        return Deliveries(*(each[:, : self.days] for each in (due, first, second)))


def window_of(values: Array, day: int, days: int = HORIZON_DAYS) -> Array:
    """Columns from `day` on. Past the last day, the last week repeats."""
    last = values.shape[1] - 1
    wanted = day + np.arange(days)
    return values[:, np.where(wanted > last, last - (last - wanted) % 7, wanted)]


def check_size(rows: int, days: int) -> None:
    if not 0 < rows * days <= MAX_ROW_DAYS:
        raise ShelfcastError(
            f"This run has {rows:,} store-items with sales, and over {days} days a closed loop "
            f"takes 1 to {MAX_ROW_DAYS // days:,}. Change --stores, --items or --days."
        )


def build_market(
    history: History, scored_days: int, stores: int | None, seed: int, mess: Mess = MESSY
) -> Market:
    """The last days of a history as demand. `seed` draws `stores` of its stores, the terms that
    its catalog lacks, and the time of day of sales that have none."""
    rng = np.random.default_rng(seed)
    days = WARM_UP_DAYS + SETTLING_DAYS + scored_days
    history = _last_days(history, days, stores, rng)
    units = history.daily_units().filter(pl.col("units") > 0)
    rows = units.select(STORE_ITEM).unique().sort(STORE_ITEM).with_row_index("row")
    check_size(rows.height, days)
    first_day = int(np.datetime64(history.first_day, "D").astype(int))

    def by_day(frame: pl.DataFrame, value: pl.Expr, fill: float | bool) -> Array:
        cells = frame.join(rows, on=STORE_ITEM).select(
            "row", day=pl.col("date").to_physical() - first_day, value=value
        )
        cells = cells.drop_nulls().filter(pl.col("day").is_between(0, days - 1))
        table = np.full((rows.height, days), fill)
        table[cells["row"].to_numpy(), cells["day"].to_numpy()] = cells["value"].to_numpy()
        return table

    unit, lines = _demand_lines(history, rows, rng)
    demand = np.zeros((rows.height, days))
    np.add.at(demand, (lines.row, lines.at // DAY - first_day), lines.thousandths / 1000)
    items = _catalog(history, rows, demand[:, :WARM_UP_DAYS].mean(axis=1) / unit, unit, rng)
    price = by_day(history.sales, pl.col("price"), np.nan)

    def on_days(flag: pl.Expr) -> Array:
        marked = history.calendar.filter(flag)
        chain = marked.filter(pl.col("store_id").is_null()).select("date").join(rows, how="cross")
        cells = pl.concat([chain, marked.join(rows, on="store_id")], how="diagonal")
        return by_day(cells.drop("row"), pl.lit(True), False)

    clock = pl.col("order_cutoff").str.split(":").list.eval(pl.element().cast(pl.Int64))
    cutoff = items.select((clock.list[0] * 60 + clock.list[1]) * MINUTE).to_series().to_numpy()
    regular = items["regular_price"].to_numpy()
    weekdays = enumerate(get_args(Weekday))
    bits = [pl.col("order_days").list.contains(d).fill_null(True) * 2**i for i, d in weekdays]
    return Market(
        history=replace(
            history,
            items=items.drop("regular_price"),
            forecasts=history.forecasts.join(
                rows, on=STORE_ITEM, how="semi", maintain_order="left"
            ),
        ),
        first_day=first_day,
        days=days,
        unit=unit,
        mess=mess,
        lines=lines,
        store=rows["store_id"].rank("dense").to_numpy().astype(np.intp) - 1,
        item=rows["item_id"].rank("dense").to_numpy().astype(np.intp) - 1,
        demand=demand,
        price=np.where(np.isnan(price), regular[:, None], price),
        regular_price=regular,
        promo=by_day(history.sales, is_promoted(), False),
        closed=on_days(pl.col("closed")),
        undeliverable=on_days(pl.col("closed") | pl.col("no_delivery")),
        shelf_life=items["shelf_life_days"].to_numpy(),
        case_size=items["case_size"].to_numpy(),
        lead_time=items["lead_time_days"].to_numpy(),
        order_days=items.select(pl.sum_horizontal(bits)).to_series().to_numpy(),
        freeze=np.maximum(freeze_time(cutoff), 0),
        unit_cost=items["unit_cost"].to_numpy(),
    )


def _last_days(
    history: History, days: int, stores: int | None, rng: np.random.Generator
) -> History:
    first = history.last_day - timedelta(days=days - 1)
    if first < history.first_day:
        raise ShelfcastError(
            f"The demand covers {(history.last_day - history.first_day).days + 1} days, and this "
            f"run needs {days}: {WARM_UP_DAYS + SETTLING_DAYS} to warm up, then --days."
        )
    known = pl.concat([history.sales["store_id"], history.lines["store_id"]]).unique().sort()
    chosen = known.gather(np.sort(rng.permutation(len(known))[:stores]))
    in_chosen = pl.col("store_id").is_in(chosen.implode()).fill_null(True)
    places = chosen.to_frame().join(history.stores, on="store_id", how="left")
    return History(
        sales=history.sales.filter(in_chosen, pl.col("date") >= first),
        lines=history.lines.filter(in_chosen, pl.col("ts").dt.date() >= first).drop(
            "ts_utc", strict=False
        ),
        items=history.items,
        stores=places.with_columns(time_zone=pl.lit("UTC")).sort("store_id"),
        weather=history.weather.filter(in_chosen),
        calendar=history.calendar.filter(in_chosen),
        forecasts=history.forecasts.filter(in_chosen, pl.col("date") >= first),
    )


def _demand_lines(
    history: History, rows: pl.DataFrame, rng: np.random.Generator
) -> tuple[float, SoldLines]:
    """Returns are left out. A day's total is scattered over a usual day's hours, unit by unit."""
    timed = history.lines.filter(pl.col("quantity") > 0).join(rows, on=STORE_ITEM)
    daily = history.sales_without_lines().filter(pl.col("units") > 0).join(rows, on=STORE_ITEM)
    timed, daily = timed.sort("ts", "row", "quantity"), daily.sort("date", "row")
    sizes = np.concatenate([timed["quantity"].to_numpy(), daily["units"].to_numpy()])
    unit = float(np.clip(np.quantile(sizes, 0.01).round(2), _FINEST_UNIT, 1))

    whole = np.rint(daily["units"].to_numpy() / unit).astype(np.int64)
    hourly = rng.multinomial(whole, HOURLY_SHAPE / HOURLY_SHAPE.sum())
    total, hour = np.nonzero(hourly)
    midnight = daily["date"].cast(LOCAL_TIME).to_physical().to_numpy()[total]
    at = np.append(timed["ts"].to_physical(), midnight + (OPENS_AT + hour) * HOUR + HOUR // 2)
    row = np.append(timed["row"], daily["row"].to_numpy()[total]).astype(np.intp)
    thousandths = np.rint(np.append(timed["quantity"], hourly[total, hour] * unit) * 1000)
    return unit, SoldLines.of(row, at, thousandths.astype(np.int64))


def _catalog(
    history: History, rows: pl.DataFrame, pace: Array, unit: float, rng: np.random.Generator
) -> pl.DataFrame:
    """Each row's catalog fields and regular price. What the history lacks is drawn per item."""
    per_item = rows.with_columns(pace=pace).group_by("item_id").agg(pl.col("pace").median())
    per_item = per_item.sort("item_id")
    stated = pl.coalesce("regular_price", "price")
    prices = history.sales.group_by(STORE_ITEM).agg(regular_price=stated.median())
    bought = history.lines.filter(pl.col("quantity") > 0, pl.col("amount") > 0)
    paid = bought.group_by(STORE_ITEM).agg(paid=(pl.col("amount") / pl.col("quantity")).median())
    drawn = (
        rows.join(prices, on=STORE_ITEM, how="left")
        .join(paid, on=STORE_ITEM, how="left")
        .join(per_item.hstack(trade_terms(rng, per_item["pace"].to_numpy())), on="item_id")
        .with_columns(pl.coalesce("regular_price", "paid", 1.0), pl.col("case_size") * unit)
        .with_columns(unit_cost=pl.col("regular_price") * pl.col("cost_share"))
        .sort("row")
    )
    own = rows.join(history.items, on=STORE_ITEM, how="left", maintain_order="left")
    chain_wide = history.items.filter(pl.col("store_id").is_null()).drop("store_id")
    shared = rows.join(chain_wide, on="item_id", how="left", maintain_order="left")
    kept = ("name", "department", "category", "order_days")
    return drawn.select(
        *STORE_ITEM,
        "regular_price",
        *(pl.coalesce(own[name], shared[name]) for name in kept),
        *(pl.coalesce(own[name], shared[name], name) for name in _TERMS),
    ).with_columns(pl.col("shelf_life_days", "lead_time_days").clip(lower_bound=1))
