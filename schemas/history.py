"""The tables of a history folder. Their values have the same bounds as the events they become."""

from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cache, cached_property
from typing import Any, NotRequired, get_type_hints

import polars as pl
from typing_extensions import TypedDict

from shelfcast.schemas import events
from shelfcast.schemas.columnar import INSTANT, columns_of
from shelfcast.schemas.fields import (
    Amount,
    Capacity,
    Day,
    Expiry,
    Id,
    Money,
    Precipitation,
    Quantity,
    Temperature,
)

LOCAL_TIME = pl.Datetime("ms")
STORE_ITEM = ["store_id", "item_id"]


class Offer(TypedDict):
    """How a store offers an item."""

    store_id: Id
    item_id: Id
    price: NotRequired[Money]
    regular_price: NotRequired[Money]
    promo: NotRequired[bool]
    promo_type: NotRequired[events.PromoType]
    on_ad: NotRequired[bool]
    on_display: NotRequired[bool]
    display_capacity: NotRequired[Capacity]
    announced_at: NotRequired[datetime]


class SalesRow(Offer):
    date: Day
    units: Quantity


class PromotionRow(Offer):
    """A row of the file that `plan` reads. `end` is exclusive."""

    start: Day
    end: Day


class LineRow(TypedDict):
    ts: datetime
    store_id: Id
    item_id: Id
    quantity: Quantity
    basket_id: NotRequired[Id]
    amount: NotRequired[Amount]


class WeatherRow(TypedDict):
    date: Day
    store_id: Id
    temperature: NotRequired[Temperature]
    precipitation: NotRequired[Precipitation]


class CalendarRow(TypedDict):
    date: Day
    store_id: NotRequired[Id]
    holiday: NotRequired[bool]
    school_holiday: NotRequired[bool]
    closed: NotRequired[bool]
    no_delivery: NotRequired[bool]


class StockoutRow(TypedDict):
    store_id: Id
    item_id: Id
    start: datetime
    end: NotRequired[datetime]


class InventoryRow(TypedDict):
    ts: datetime
    store_id: Id
    item_id: Id
    kind: events.InventoryKind
    quantity: Quantity
    delivery_date: NotRequired[Day]
    expires_on: NotRequired[Expiry]
    until: NotRequired[datetime]
    partial: NotRequired[bool]


class ForecastRow(TypedDict):
    """The retailer's own forecast of one day, known from `made_at`."""

    made_at: datetime
    date: Day
    store_id: Id
    item_id: Id
    units: Capacity


@dataclass(frozen=True)
class Table:
    """`required` columns have a value in every row; no two rows share a `key`."""

    contract: type
    required: tuple[str, ...]
    key: tuple[str, ...] = ()
    keeps_other_columns: bool = False

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        return {
            name: LOCAL_TIME if dtype == INSTANT else dtype
            for name, dtype in columns_of(self.contract).items()
            if name not in ("type", "event_id", "occurred_at")
        }

    def field_type(self, column: str) -> Any:
        hint = _hints(self.contract)[column]
        return hint if column in self.contract.__required_keys__ else hint.__args__[0]  # type: ignore[attr-defined]

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Every column of the table in its type, null where absent, then any others."""
        if not frame.width:
            return pl.DataFrame(schema=self.schema)
        absent = [pl.lit(None).alias(name) for name in self.schema if name not in frame.columns]
        known = [pl.col(name).cast(dtype) for name, dtype in self.schema.items()]
        others = [name for name in frame.columns if name not in self.schema]
        return frame.with_columns(absent).select(*known, *map(pl.selectors.by_name, others))


@cache
def _hints(contract: type) -> dict[str, Any]:
    return get_type_hints(contract, include_extras=True)


TABLES = {
    "stores": Table(events.Store, ("store_id",), ("store_id",), keeps_other_columns=True),
    "suppliers": Table(events.Supplier, ("supplier_id",), ("supplier_id", "store_id")),
    "items": Table(events.Item, ("item_id",), ("item_id", "store_id"), keeps_other_columns=True),
    "sales": Table(SalesRow, ("date", *STORE_ITEM, "units"), ("date", *STORE_ITEM)),
    "lines": Table(LineRow, ("ts", *STORE_ITEM, "quantity")),
    "weather": Table(WeatherRow, ("date", "store_id"), ("date", "store_id")),
    "calendar": Table(CalendarRow, ("date",), ("date", "store_id")),
    "stockouts": Table(StockoutRow, (*STORE_ITEM, "start")),
    "inventory": Table(InventoryRow, ("ts", *STORE_ITEM, "kind", "quantity")),
    "forecasts": Table(
        ForecastRow, ("made_at", "date", *STORE_ITEM, "units"), ("date", *STORE_ITEM, "made_at")
    ),
}
PROMOTIONS = Table(
    PromotionRow, (*STORE_ITEM, "start", "end", "price"), (), keeps_other_columns=True
)


@dataclass(frozen=True)
class History:
    """A retailer's past. Each table has all its columns, and no rows where it was not given.

    Times are on the store's wall clock. Where `lines.ts` came with a zone, `lines.ts_utc` keeps
    the instant, since one wall-clock hour a year happens twice. In `weekly` history a row of
    `sales` covers the seven days from its date.
    """

    sales: pl.DataFrame = field(default_factory=pl.DataFrame)
    lines: pl.DataFrame = field(default_factory=pl.DataFrame)
    items: pl.DataFrame = field(default_factory=pl.DataFrame)
    stores: pl.DataFrame = field(default_factory=pl.DataFrame)
    weather: pl.DataFrame = field(default_factory=pl.DataFrame)
    calendar: pl.DataFrame = field(default_factory=pl.DataFrame)
    stockouts: pl.DataFrame = field(default_factory=pl.DataFrame)
    weekly: bool = False
    inventory: pl.DataFrame = field(default_factory=pl.DataFrame)
    forecasts: pl.DataFrame = field(default_factory=pl.DataFrame)
    suppliers: pl.DataFrame = field(default_factory=pl.DataFrame)

    def __post_init__(self) -> None:
        for name, table in TABLES.items():
            object.__setattr__(self, name, table.conform(getattr(self, name)))

    @cached_property
    def first_day(self) -> date:
        return min(self._day_range)

    @cached_property
    def last_day(self) -> date:
        return max(self._day_range)

    @cached_property
    def _day_range(self) -> list[date]:
        days = (self.sales["date"], self.lines["ts"].dt.date())
        return [end for each in days if len(each) for end in (each.min(), each.max())]  # type: ignore[misc]

    def sales_without_lines(self) -> pl.DataFrame:
        """The rows of `sales` whose units count: those of store-days with no receipt line."""
        covered = self.lines.select("store_id", date=pl.col("ts").dt.date()).unique()
        return self.sales.join(covered, on=["store_id", "date"], how="anti", maintain_order="left")

    def daily_units(self) -> pl.DataFrame:
        """Net `units` by `date`, `store_id` and `item_id`. A missing row sold nothing."""
        key = ["date", *STORE_ITEM]
        summed = self.lines.group_by(pl.col("ts").dt.date().alias("date"), *STORE_ITEM).agg(
            units=pl.col("quantity").sum()
        )
        return pl.concat([summed, self.sales_without_lines().select(*key, "units")]).sort(key)
