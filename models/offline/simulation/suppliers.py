"""A chain with suppliers, their limits, closed Sundays and a holiday week."""

from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple, get_args

import polars as pl

from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.models.offline.simulation.market import (
    SETTLING_DAYS,
    WARM_UP_DAYS,
    Market,
    build_market,
    check_size,
)
from shelfcast.models.offline.simulation.mess import Mess
from shelfcast.schemas.events import Weekday
from shelfcast.schemas.history import TABLES

WEEKDAYS: tuple[str, ...] = get_args(Weekday)
SATURDAY_CUTOFF = "11:00"
# The stores close on the first scored Friday and on the Monday after it, as for Easter.
_FRIDAY = WARM_UP_DAYS + SETTLING_DAYS + 4
_HOLIDAYS = (_FRIDAY, _FRIDAY + 3)


class Terms(NamedTuple):
    """Limits are shares of what the median store sells from one delivery to the next."""

    order_days: tuple[str, ...]
    cutoff: str
    min_cases: float | None = None
    min_value: float | None = None
    max_cases: float | None = None


# Each supplies one department. Goods come the next day, and Saturday's order on Monday.
SUPPLIERS = {
    "Produce": Terms(WEEKDAYS[:6], "16:00", min_cases=0.7, max_cases=2.5),
    "Meat and fish": Terms(WEEKDAYS[:6], "15:00", min_value=0.7),
    "Bakery": Terms(WEEKDAYS[:6], "16:00", min_value=0.7),
    "Dairy": Terms(("mon", "wed", "fri"), "14:00", min_cases=0.9),
    "Deli": Terms(("tue", "thu", "sat"), "15:00", min_cases=0.7, min_value=0.7),
}


def supplied_spec(stores: int, items: int, scored_days: int, seed: int) -> ChainSpec:
    days = WARM_UP_DAYS + SETTLING_DAYS + scored_days
    return ChainSpec(
        stores, items, days, seed, closed_weekdays=(6,), closed_on_holidays=True, holidays=_HOLIDAYS
    )


def supplied_market(stores: int, items: int, scored_days: int, seed: int, mess: Mess) -> Market:
    spec = supplied_spec(stores, items, scored_days, seed)
    check_size(stores * items, spec.days)
    history, department = simulate_chain(spec).history(), pl.col("department")
    catalog = history.items.with_columns(
        order_cutoff=department.replace_strict({name: t.cutoff for name, t in SUPPLIERS.items()}),
        order_days=department.replace_strict({n: list(t.order_days) for n, t in SUPPLIERS.items()}),
    )
    market = build_market(replace(history, items=catalog), scored_days, None, seed, mess)
    catalog = market.history.items.with_columns(supplier_id=department)
    daily = market.demand[:, :WARM_UP_DAYS].mean(axis=1)
    sold = catalog.with_columns(cases=daily / market.case_size, value=daily * market.unit_cost)
    sold = sold.group_by("supplier_id", "store_id").agg(pl.col("cases", "value").sum())
    usual = sold.group_by("supplier_id").agg(pl.col("cases", "value").median()).sort("supplier_id")
    friday = spec.start + timedelta(days=_FRIDAY)
    rows = [_supplier(name, cases, value, friday) for name, cases, value in usual.iter_rows()]
    suppliers = pl.DataFrame(rows, TABLES["suppliers"].schema)
    return replace(market, history=replace(market.history, items=catalog, suppliers=suppliers))


def _supplier(
    name: str, daily_cases: float, daily_value: float, holiday: date
) -> dict[str, object]:
    terms = SUPPLIERS[name]

    def limit(share: float | None, daily: float) -> int | None:
        return max(round(share * daily * 7 / len(terms.order_days)), 1) if share else None

    schedule = [
        {"order_day": day, "cutoff": SATURDAY_CUTOFF, "lead_time_days": 2}
        if day == "sat"
        else {"order_day": day, "cutoff": terms.cutoff, "lead_time_days": 1}
        for day in terms.order_days
    ]
    # Nobody takes orders on the holiday, so Saturday's goods are ordered a day early.
    early = {"delivery_date": holiday + timedelta(1), "order_date": holiday - timedelta(1)}
    return {
        "supplier_id": name,
        "schedule": schedule,
        "exceptions": [early] if "fri" in terms.order_days else [],
        "min_cases": limit(terms.min_cases, daily_cases),
        "min_value": limit(terms.min_value, daily_value),
        "max_cases": limit(terms.max_cases, daily_cases),
    }
