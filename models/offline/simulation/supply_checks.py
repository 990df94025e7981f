"""Checks on orders to suppliers, made from the outputs and the scenario alone."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import DAY
from shelfcast.models.offline.simulation.market import SETTLING_DAYS, WARM_UP_DAYS, Market
from shelfcast.models.offline.simulation.suppliers import WEEKDAYS

LIMITS = ("min_cases", "min_value", "max_cases")
ORDER = ["store_id", "supplier_id", "delivery_date"]
WEEK = 7


def projected_days(market: Market) -> range:
    """The scored mornings that have a whole week after them."""
    return range(WARM_UP_DAYS + SETTLING_DAYS, market.days - WEEK)


def broken_orders(market: Market, finals: pl.DataFrame) -> pl.DataFrame:
    """Each supplier's orders that go out unheld, and whether they are `broken`: outside its
    limits, ordered off its schedule, or due on a closed day."""
    suppliers, lines = market.history.suppliers, finals.filter(~pl.col("hold"), pl.col("cases") > 0)
    day = lines["delivery_date"].to_physical().to_numpy() - market.first_day
    closed = market.closed[lines["row"].to_numpy(), day.clip(max=market.days - 1)]
    orders = (
        lines.with_columns(closed=closed & (day < market.days))
        .group_by(ORDER)
        .agg(
            pl.col("cases").sum(),
            pl.col("closed").any(),
            pl.col("order_by").first().dt.replace_time_zone(None),
            value=(pl.col("units") * pl.col("unit_cost")).sum(),
        )
    )
    at, due = pl.col("order_by"), pl.col("delivery_date")
    regular = suppliers.select("supplier_id", "schedule").explode("schedule").unnest("schedule")
    early = suppliers.select("supplier_id", "exceptions").explode("exceptions").unnest("exceptions")
    early = early.select("supplier_id", "delivery_date", "order_date").drop_nulls()
    orders = (
        orders.join(suppliers.select("supplier_id", *LIMITS), on="supplier_id")
        .join(early, on=["supplier_id", "delivery_date"], how="left")
        .with_columns(order_day=at.dt.weekday().replace_strict(dict(enumerate(WEEKDAYS, 1))))
        .join(regular, on=["supplier_id", "order_day"], how="left")
    )
    on_time = (at.dt.strftime("%H:%M") == pl.col("cutoff")) & (
        (due - at.dt.date()).dt.total_days() >= pl.col("lead_time_days")
    )
    on_time = pl.coalesce(at.dt.date() <= pl.col("order_date"), on_time, False)
    faults = (
        pl.col("cases") < pl.col("min_cases"),
        pl.col("value") < pl.col("min_value") - 0.005,
        pl.col("cases") > pl.col("max_cases"),
        pl.col("closed") | ~on_time,
    )
    return orders.with_columns(broken=pl.any_horizontal(f.fill_null(False) for f in faults))


def projected_weeks(
    market: Market, finals: pl.DataFrame, projections: pl.DataFrame
) -> pl.DataFrame:
    """For each scored morning and item: the chain's units `projected` for the next seven days, and
    those then `placed`; and the `forecast` and `demand` of those days. Items with a promotion
    anywhere in that time are left out."""
    made = pl.col("made_on").to_physical() - market.first_day
    planned = projections.explode("days_ahead", "cases")
    planned = planned.filter(pl.col("days_ahead").is_between(1, WEEK)).with_columns(day=made)
    frozen = finals["as_of"].to_physical().to_numpy() // DAY - market.first_day
    due = finals["delivery_date"].to_physical().to_numpy() - market.first_day
    items, weeks = market.item.max() + 1, []

    def by_item(frame: pl.DataFrame) -> Array:
        units = (frame["cases"] * frame["case_size"]).to_numpy()
        return sum_by(market.item[frame["row"].to_numpy()], units, items)

    for day in projected_days(market):
        promoted = market.promo[:, day : day + WEEK + 1].sum(axis=1)
        made_today = projections.filter(made == day)
        week = {
            "day": np.full(items, day),
            "forecast": sum_by(
                market.item[made_today["row"]], made_today["forecast"].to_numpy(), items
            ),
            "demand": sum_by(
                market.item, market.demand[:, day + 1 : day + WEEK + 1].sum(axis=1), items
            ),
            "projected": by_item(planned.filter(day=day)),
            "placed": by_item(finals.filter((frozen >= day) & (due <= day + WEEK))),
        }
        weeks.append(pl.DataFrame(week).filter(sum_by(market.item, promoted, items) == 0))
    return pl.concat(weeks)


def weighted_error(expected: pl.Series, actual: pl.Series) -> float | None:
    return float((expected - actual).abs().sum()) / float(actual.sum()) if actual.sum() else None
