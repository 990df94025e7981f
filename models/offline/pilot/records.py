"""A pilot's tables as the arrays that a replay needs."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, expand_ranges
from shelfcast.models.core.ordering.terms import DEFAULT_MARGIN, DEFAULTS
from shelfcast.models.offline.pilot.replay import Record
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import STORE_ITEM
from shelfcast.schemas.shadow import OTHER_STOCKS

DELIVERY = [*STORE_ITEM, "delivery_date"]
_PRICE = pl.coalesce("price", "regular_price")

# A shelf runs out after a lucky morning, which says little about the afternoon. So the forecast
# counts for this many days beside the hours that were seen.
_FORECAST_WEIGHT = 0.7


def _lost_units() -> pl.Expr:
    seen, weighted = pl.col("exposure"), _FORECAST_WEIGHT * pl.col("expected")
    lost = (1 - seen) * (pl.col("units").clip(0) + weighted) / (seen + _FORECAST_WEIGHT)
    return pl.when(pl.col("lost_units") > 0).then(lost.fill_null(pl.col("lost_units")))


def side_by_side(
    shadow: pl.DataFrame, placed: pl.DataFrame, days: pl.DataFrame
) -> tuple[pl.DataFrame, dict[str, int]]:
    """The shadow orders that can be judged, each with all that the old system `placed` from its
    delivery until the next. And how many cannot, by the reason."""
    shadow = shadow.sort(DELIVERY)
    covering = placed.sort("delivery_date").join_asof(
        shadow.select(*DELIVERY, "next_delivery_date", ours="delivery_date").sort("delivery_date"),
        on="delivery_date",
        by=STORE_ITEM,
        check_sortedness=False,
    )
    theirs = (
        covering.filter(pl.col("delivery_date") < pl.col("next_delivery_date"))
        .group_by(*STORE_ITEM, delivery_date="ours")
        .agg(placed=pl.col("units").sum().round(3))
    )
    closed = days.group_by(STORE_ITEM).agg(
        through=pl.col("day").max(), priced=pl.coalesce(_PRICE, "unit_cost").count() > 0
    )
    orders = shadow.join(theirs, on=DELIVERY, how="left", maintain_order="left")
    orders = orders.join(closed, on=STORE_ITEM, how="left", maintain_order="left")
    reasons = {
        "the day of delivery is not over": (pl.col("delivery_date") > pl.col("through")).fill_null(
            True
        ),
        "the old system sent no order for the store-item": pl.col("placed").count().over(STORE_ITEM)
        == 0,
        "the stock was unknown": pl.col("stock_estimate").is_null(),
        "the item has no price and no unit cost": ~pl.col("priced"),
        "another order froze on the same day": ~pl.struct(
            *STORE_ITEM, "ordered_on"
        ).is_first_distinct(),
    }
    why = pl.coalesce(pl.when(where).then(pl.lit(reason)) for reason, where in reasons.items())
    orders = orders.with_columns(pl.col("placed").fill_null(0), why=why)
    left_out = dict(orders["why"].drop_nulls().value_counts(sort=True).iter_rows())
    if sum(left_out.values()) == orders.height:
        counts = "; ".join(f"for {count:,}, {reason}" for reason, count in left_out.items())
        raise ShelfcastError(f"None of the shadow orders can be compared: {counts}.")
    return orders.filter(pl.col("why").is_null()), left_out


def record_of(
    orders: pl.DataFrame, placed: pl.DataFrame, days: pl.DataFrame
) -> tuple[Record, Array]:
    """Each frame has a `row`. Also returns the day of each order in the record."""
    start = orders["ordered_on"].to_physical().to_numpy().min()
    rows = orders["row"].to_numpy().max() + 1
    length = days["day"].to_physical().to_numpy().max() - start + 1
    span = orders["expected"].list.len().to_numpy().astype(np.int64)

    def day_of(date: str) -> pl.Expr:
        return pl.col(date).to_physical() - int(start)

    def grid(frame: pl.DataFrame, date: str, value: pl.Expr) -> Array:
        cells = frame.select("row", day=day_of(date), value=value).drop_nulls()
        cells = cells.filter(pl.col("day").is_between(0, length + span.max() - 1))
        values = cells["value"].to_numpy()
        table = np.zeros((rows, length + span.max()), values.dtype)
        table[cells["row"].to_numpy(), cells["day"].to_numpy()] = values
        return table

    def at_cutoff(value: pl.Expr) -> Array:
        return grid(orders, "ordered_on", value)

    def on_day(value: pl.Expr) -> Array:
        return grid(days, "day", value)[:, :length]

    def known(value: pl.Expr) -> pl.Expr:
        return value.forward_fill().backward_fill().over("row", order_by="day")

    day = orders.select(day_of("ordered_on")).to_series().to_numpy()
    expected = np.zeros((rows, length, span.max()), np.float32)
    ahead, order = expand_ranges(np.zeros(len(span), np.int64), span)
    row = orders["row"].to_numpy()
    expected[row[order], day[order], ahead] = orders["expected"].explode().to_numpy()
    needs = np.zeros((rows, length, len(OTHER_STOCKS)), np.float32)
    needs[row, day] = orders["needs"].list.to_array(len(OTHER_STOCKS)).to_numpy()

    price, cost = known(_PRICE), known(pl.col("unit_cost"))
    cost = pl.coalesce(cost, known(pl.coalesce("regular_price", "price")) * (1 - DEFAULT_MARGIN))
    price = pl.coalesce(price, cost / (1 - DEFAULT_MARGIN))
    latest = orders.group_by("row").last().sort("row")
    record = Record(
        life=latest["shelf_life_days"].fill_null(DEFAULTS["shelf_life_days"]).clip(1).to_numpy(),
        freshest=latest["freshest_share"].to_numpy(),
        placed=grid(placed, "delivery_date", pl.col("units")),
        sold=on_day(pl.col("units").clip(0)),
        lost=on_day(_lost_units()),
        margin=on_day((price - cost).clip(0)),
        unit_cost=on_day(cost),
        compared=at_cutoff(pl.lit(True)),
        ours=at_cutoff(pl.col("units")),
        theirs=at_cutoff(pl.col("placed")),
        needs=needs,
        stock_step=at_cutoff(pl.col("stock_step")),
        sold_by_cutoff=at_cutoff(pl.col("sold_today")),
        case_size=at_cutoff(pl.col("case_size")),
        first=at_cutoff(day_of("delivery_date") - day_of("ordered_on")),
        second=at_cutoff(day_of("next_delivery_date") - day_of("ordered_on")),
        stock=at_cutoff(pl.col("stock_estimate") + pl.col("sold_today")),
        doubt=at_cutoff(pl.col("stock_doubt")),
        expected=expected,
    )
    return record, day
