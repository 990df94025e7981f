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
STORE_DAY = ["store_id", "date"]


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
    """A row of the file that `plan` reads. `end` is exclusive; no store means every store."""

    start: Day
    end: Day


class LineRow(TypedDict):
    ts: datetime
    store_id: Id
    item_id: Id
    quantity: Quantity
    basket_id: NotRequired[Id]
    amount: NotRequired[Amount]
    day_total: NotRequired[bool]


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


class CountRow(TypedDict):
    store_id: Id
    item_id: Id
    quantity: Capacity
    counted_at: NotRequired[datetime]


class OrderRow(TypedDict):
    store_id: Id
    item_id: Id
    delivery_date: Day
    quantity: Capacity


@dataclass(frozen=True)
class Table:
    """`required` columns have a value in every row; no two rows share a `key`.

    `price_sources` are further columns of a file, which serve to work out those of the table.
    """

    contract: type
    required: tuple[str, ...]
    key: tuple[str, ...] = ()
    keeps_other_columns: bool = False
    price_sources: tuple[str, ...] = ()

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        return {
            name: LOCAL_TIME if dtype == INSTANT else dtype
            for name, dtype in columns_of(self.contract).items()
            if name not in ("type", "event_id", "occurred_at")
        }

    def field_type(self, column: str) -> Any:
        return Amount if column in self.price_sources else field_type(self.contract, column)

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Every column of the table in its type, null where absent, then any others."""
        if not frame.width:
            return pl.DataFrame(schema=self.schema)
        absent = [pl.lit(None).alias(name) for name in self.schema if name not in frame.columns]
        known = [pl.col(name).cast(dtype) for name, dtype in self.schema.items()]
        others = [name for name in frame.columns if name not in self.schema]
        return frame.with_columns(absent).select(*known, *map(pl.selectors.by_name, others))


@cache
def field_type(contract: type, name: str) -> Any:
    hint = get_type_hints(contract, include_extras=True)[name]
    return hint if name in contract.__required_keys__ else hint.__args__[0]  # type: ignore[attr-defined]


TABLES = {
    "stores": Table(events.Store, ("store_id",), ("store_id",), keeps_other_columns=True),
    "suppliers": Table(events.Supplier, ("supplier_id",), ("supplier_id", "store_id")),
    "items": Table(events.Item, ("item_id",), ("item_id", "store_id"), keeps_other_columns=True),
    "sales": Table(
        SalesRow,
        ("date", *STORE_ITEM, "units"),
        ("date", *STORE_ITEM),
        price_sources=("revenue", "unit_price"),
    ),
    "lines": Table(LineRow, ("ts", *STORE_ITEM, "quantity"), price_sources=("unit_price",)),
    "weather": Table(WeatherRow, ("date", "store_id"), ("date", "store_id")),
    "calendar": Table(CalendarRow, ("date",), ("date", "store_id")),
    "stockouts": Table(StockoutRow, (*STORE_ITEM, "start")),
    "inventory": Table(InventoryRow, ("ts", *STORE_ITEM, "kind", "quantity")),
    "forecasts": Table(
        ForecastRow, ("made_at", "date", *STORE_ITEM, "units"), ("date", *STORE_ITEM, "made_at")
    ),
}
PROMOTIONS = Table(PromotionRow, ("item_id", "start", "end", "price"), keeps_other_columns=True)
COUNTS = Table(CountRow, (*STORE_ITEM, "quantity"), (*STORE_ITEM,))
ORDERS = Table(OrderRow, (*STORE_ITEM, "delivery_date", "quantity"), (*STORE_ITEM, "delivery_date"))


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
    # Where this holds only some store-items of a large history: the `store_days` of it all.
    whole: pl.DataFrame | None = None

    def __post_init__(self) -> None:
        for name, table in TABLES.items():
            object.__setattr__(self, name, table.conform(getattr(self, name)))

    @cached_property
    def store_days(self) -> pl.DataFrame:
        return summarise_days(self.sales, self.lines) if self.whole is None else self.whole

    @cached_property
    def first_day(self) -> date:
        return min(self._day_range)

    @cached_property
    def last_day(self) -> date:
        return max(self._day_range)

    @cached_property
    def _day_range(self) -> list[date]:
        days = [self.sales["date"], self.lines["ts"].dt.date()]
        days += [] if self.whole is None else [self.whole["date"]]
        return [end for each in days if len(each) for end in (each.min(), each.max())]  # type: ignore[misc]

    def sales_without_lines(self) -> pl.DataFrame:
        """The rows of `sales` whose units count: those of store-days with no receipt line."""
        covered = self.store_days.filter(pl.col("lines") > 0)
        return self.sales.join(covered, on=STORE_DAY, how="anti", maintain_order="left")

    def daily_units(self) -> pl.DataFrame:
        """Net `units` by `date`, `store_id` and `item_id`. A missing row sold nothing."""
        key = ["date", *STORE_ITEM]
        summed = self.lines.group_by(pl.col("ts").dt.date().alias("date"), *STORE_ITEM).agg(
            units=pl.col("quantity").sum()
        )
        return pl.concat([summed, self.sales_without_lines().select(*key, "units")]).sort(key)


def summarise_days(sales: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    """What each store's day holds in the two tables: rows, rows that are not 0, and units."""
    units, quantity = pl.col("units"), pl.col("quantity")
    of_sales = sales.group_by(STORE_DAY).agg(
        rows=pl.len(), rows_sold=(units != 0).sum(), units=units.sum(), item_id=pl.min("item_id")
    )
    of_lines = lines.group_by("store_id", date=pl.col("ts").dt.date()).agg(
        lines=pl.len(), lines_sold=(quantity != 0).sum(), quantity=quantity.sum()
    )
    return merge_days([of_sales, of_lines])


def merge_days(summaries: list[pl.DataFrame]) -> pl.DataFrame:
    stacked = pl.concat(summaries, how="diagonal")
    return stacked.group_by(STORE_DAY).agg(pl.selectors.numeric().sum(), pl.min("item_id"))
