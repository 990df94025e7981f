"""Orders as the columns of a recommendation."""

from functools import lru_cache

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import level_index
from shelfcast.models.core.ordering.following import distinct
from shelfcast.models.core.ordering.reasons import hold_and_reasons
from shelfcast.models.core.ordering.weighing import Weighed
from shelfcast.schemas.columnar import INSTANT

_PUBLISHED_LEVELS = {f"demand_p{share}": level_index(share / 100) for share in (50, 80, 95)}
_ADDED = ("cover_demand", "safety_stock", "presentation", "surplus")


def order_ids(store_ids: pl.Series, item_ids: pl.Series, delivery_days: Array) -> pl.Series:
    """STORE:ITEM:DATE. A colon or percent sign in an id is escaped, so no two orders share one."""
    return _id_parts(store_ids) + _id_parts(item_ids) + _dates(delivery_days)


def _id_parts(ids: pl.Series) -> pl.Series:
    return ids.str.replace_many([":", "%"], ["%3A", "%25"]) + ":"


def _dates(days: Array) -> pl.Series:
    found, which = distinct(days - (first := days.min()))
    return _written(tuple((found + first).tolist()))[which]


@lru_cache(maxsize=256)
def _written(days: tuple[int, ...]) -> pl.Series:
    return pl.Series(days, dtype=pl.Date).cast(pl.String)


class OrderTables:
    def __init__(self, world: World) -> None:
        self._world = world
        # The parts of `order_ids` for each store and item, made once.
        self._stores = self._items = pl.Series(dtype=pl.String)

    def of(self, weighed: Weighed, cases: Array, verdicts: Array) -> pl.DataFrame:
        """`cases` and `verdicts` are what the suppliers' limits made of the proposals."""
        proposal, terms, day = weighed.proposal, weighed.terms, weighed.delivery_day
        hold, reasons = hold_and_reasons(weighed.reasons(cases, verdicts))
        suppliers = self._world.catalog.suppliers.ids.text_of(weighed.fields["supplier_id"])
        following = day + terms.next_delivery - terms.delivery
        optional = _quantities(weighed, cases) | {
            "case_size": terms.case_size,
            "unit_cost": weighed.fields["unit_cost"],
            "service_level": terms.service_level,
        }
        override = np.where(weighed.override < 0, np.nan, weighed.override)
        columns = [
            self._ids(weighed.rows, day).alias("order_id"),
            pl.Series("order_by", weighed.order_by).cast(INSTANT),
            pl.Series("delivery_date", day.astype(np.int32)).cast(pl.Date),
            pl.Series("next_delivery_date", following.astype(np.int32)).cast(pl.Date),
            pl.Series("final", np.full(len(cases), weighed.is_final)),
            pl.Series("cases", cases),
            pl.Series("hold", hold),
            reasons.alias("reasons"),
            suppliers.alias("supplier_id"),
            pl.Series(
                "recommended_cases", np.where(proposal.automatic, cases, proposal.recommended)
            ),
            pl.Series("override_cases", override, nan_to_null=True).cast(pl.Int64),
            *(pl.Series(name, values, nan_to_null=True) for name, values in optional.items()),
        ]
        return pl.DataFrame(columns)

    def _ids(self, rows: Array, days: Array) -> pl.Series:
        world = self._world
        self._stores = _extended(self._stores, world.stores.ids.series)
        self._items = _extended(self._items, world.catalog.ids.series)
        stores, items = world.rows.store[rows], world.rows.item[rows]
        return self._stores[stores] + self._items[items] + _dates(days)


def _extended(parts: pl.Series, ids: pl.Series) -> pl.Series:
    if len(parts) == len(ids):
        return parts
    return pl.concat([parts, _id_parts(ids[len(parts) :])], rechunk=True)


def _rounded(values: Array) -> Array:
    """In place, to thousandths, and without a negative zero."""
    np.round(values, 3, out=values)
    values += 0.0
    return values


def _quantities(weighed: Weighed, cases: Array) -> dict[str, Array]:
    proposal, size = weighed.proposal, weighed.terms.case_size
    quantity = proposal.quantity
    until_next = weighed.demand.quantiles_before(weighed.terms.next_delivery)
    exact = {
        "units": cases * size,
        **weighed.stock.published,
        **{name: until_next[:, level] for name, level in _PUBLISHED_LEVELS.items()},
        **{name: getattr(quantity, name) for name in (*_ADDED, "usable_stock")},
        "adjustment": quantity.adjustment + (cases - quantity.cases) * size,
        "supplier_adjustment": (cases - proposal.cases) * size,
    }
    found = dict(zip(exact, _rounded(np.array(list(exact.values()), np.float64)), strict=True))
    # The rounding takes up what is lost in the third decimal, so the parts add up exactly.
    explained = sum((found[name] for name in _ADDED), found["adjustment"] - found["usable_stock"])
    return found | {"rounding": _rounded(found["units"] - explained)}
