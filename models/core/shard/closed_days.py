"""The rows of the `closed_days` table."""

from collections.abc import Mapping

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS
from shelfcast.models.core.demand.world import Today, World
from shelfcast.models.core.shard.outbox import Outbox, rounded
from shelfcast.models.core.shard.scoring import Scoring
from shelfcast.models.core.state.prices import ON_AD, PROMO_TYPES

# The expectation counts for this share of a day when estimating what an empty shelf lost.
_EXPECTATION_WEIGHT = 0.15
_MONEY = ("price", "regular_price", "unit_cost")


def report_day(
    world: World,
    scoring: Scoring,
    outbox: Outbox,
    rows: Array,
    day: Today,
    reported: Array,
    waste: Array,
) -> None:
    """`reported` is the share of the day that each row's store reported."""
    stores, frozen = world.rows.store[rows], scoring.expectations.of_row
    today, level = world.stores.today[stores], world.baseline.usual_level(rows)
    offers = world.prices.plan(rows, 1)
    promoted = world.prices.were_promoted(rows)
    promoted[:, 0] = offers.offer[:, 0] & ON_AD - 1 > 0
    uplift = world.uplifts.today(rows)
    expected = np.where(np.isnan(frozen.expected[rows]), level, frozen.expected[rows]) * uplift
    rate = (day.sold + _EXPECTATION_WEIGHT * expected) / (day.exposure + _EXPECTATION_WEIGHT)
    visible = world.shelves.visible(rows)
    empty = np.einsum("nh,nh->n", world.hours.shape(rows), 1 - visible)
    by_hour = world.ledger.by_hour(rows) * ~world.traffic.sent_totals(stores)[:, None]
    regular = offers.regular[:, 0]
    columns = {
        "day": today,
        "units": world.ledger.net_on(rows, today, today) / 1000,
        "exposure": day.exposure * reported,
        "lost_units": rate * empty * (reported > 0),
        "waste_units": waste,
        "baseline": level,
        **{name: frozen[name][rows] * uplift for name in frozen.declared},
        "uplift": uplift,
        "price": offers.price[:, 0],
        "regular_price": np.where(np.isnan(regular), world.prices.reference(rows, offers), regular),
        "unit_cost": world.catalog_field("unit_cost", rows),
        "promo_type": offers.offer[:, 0] % ON_AD,
        "promo_day": np.where(promoted.all(axis=1), HISTORY_DAYS, promoted.argmin(axis=1)),
        "on_ad": offers.offer[:, 0] >= ON_AD,
        "display_capacity": world.displays.capacity(rows, 1)[:, 0],
        "holiday": world.calendar.ahead("holiday")[stores, 0],
        "by_hour": by_hour,
        "empty_hours": (visible < 0.5) & (by_hour == 0),
        "model": np.array([scoring.model_name], object).repeat(len(rows)),
    }
    if not (listed := world.ledger.first_day(rows) <= today).all():
        rows, columns = rows[listed], {name: values[listed] for name, values in columns.items()}
    outbox.add_rows("closed_days", rows, columns, _finished)


def _finished(columns: Mapping[str, Array]) -> dict[str, Array | pl.Series]:
    exact = ("units", "display_capacity")
    finished: dict[str, Array | pl.Series] = {
        name: rounded(values, 4 if name in _MONEY else 3)
        if values.dtype.kind == "f" and name not in exact
        else values
        for name, values in columns.items()
        if values.ndim == 1
    }
    return finished | {
        "promo_type": PROMO_TYPES.gather(columns["promo_type"]),
        "hourly_demand": _hourly_demand(columns["by_hour"], columns["empty_hours"]),
        "model": pl.Series(columns["model"].tolist(), dtype=pl.String),
    }


def _hourly_demand(sold: Array, empty: Array) -> pl.Series:
    telling = (empty | (sold != 0)).any(axis=1)
    values = np.where(empty[telling], np.nan, sold[telling] / 1000).ravel()
    ends = np.concatenate([[0], np.cumsum(telling) * 24])
    return pl.Series(pa.LargeListArray.from_arrays(ends, pa.array(values, mask=np.isnan(values))))
