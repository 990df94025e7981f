"""What Shelfcast publishes. Rows are absolute values: per key, the highest `version` holds."""

from datetime import date, datetime

from typing_extensions import TypedDict

from shelfcast.schemas.decisions import DecisionRecord
from shelfcast.schemas.orders import Order
from shelfcast.schemas.shadow import ShadowOrder


class Recommendation(Order):
    """The next order of a store-item, and the forecast behind it."""

    store_id: str
    item_id: str
    version: int
    as_of: datetime
    sales_through: datetime | None
    baseline: float
    correction: float
    model: str
    price: float | None
    promo_type: str | None
    # Expected demand until `next_delivery_date`, in units: the baseline, then what each cause adds.
    from_baseline: float
    from_calendar: float
    from_promotion: float
    from_display: float
    from_own_sales: float
    from_chain_sales: float
    from_uplift: float


class DailySales(TypedDict):
    """Net units of a store-item on a local day."""

    store_id: str
    item_id: str
    day: date
    version: int
    units: float


class ClosedDay(TypedDict):
    """A store-item's finished day beside what was forecast for it at midnight."""

    store_id: str
    item_id: str
    day: date
    version: int
    units: float
    # The share of the day's demand that could be seen; 0 when closed, silent or out of stock.
    exposure: float
    lost_units: float
    waste_units: float
    baseline: float
    planned: float | None
    expected: float | None
    p50: float | None
    p80: float | None
    uncorrected_p80: float | None
    outside_forecast: float | None
    price: float | None
    regular_price: float | None
    unit_cost: float | None
    promo_type: str | None
    promo_day: int
    on_ad: bool
    display_capacity: float
    holiday: bool
    # A planner's factor, which the forecasts above include; 1 where there was none.
    uplift: float
    # Full-price units in each local hour, null while the shelf was empty. There are no hours for a
    # day that had neither timed sales nor an empty shelf.
    hourly_demand: list[float | None]
    model: str


class DayForecasts(TypedDict):
    """A store-item's demand on each day alone, from `first_day`, which is the whole of today."""

    store_id: str
    item_id: str
    version: int
    as_of: datetime
    first_day: date
    mean: list[float]
    p50: list[float]
    p80: list[float]


class StoreHealth(TypedDict):
    """How a store's sales feed stands. `status`: ok, closed, silent, low_traffic or lumped."""

    store_id: str
    version: int
    time_zone: str
    as_of: datetime
    sales_through: datetime | None
    lines_today: int
    usual_lines_by_now: float
    status: str


class ItemLabel(TypedDict):
    """An item's names, for reports. `updated_at` is its latest catalog event's time."""

    item_id: str
    version: int
    updated_at: datetime
    name: str | None
    department: str | None
    category: str | None


class SupplierLabel(TypedDict):
    """A supplier's name, for purchase orders. `updated_at` is the time of the event."""

    supplier_id: str
    version: int
    updated_at: datetime
    name: str


class Projection(TypedDict):
    """A store-item's expected orders: `cases` for each delivery, `days_ahead` of `made_on`."""

    store_id: str
    item_id: str
    version: int
    made_on: date
    supplier_id: str | None
    case_size: float
    days_ahead: list[int]
    cases: list[int]


class OverrideRecord(TypedDict):
    """An override as it was received. Per delivery, the latest `occurred_at` holds."""

    store_id: str
    item_id: str
    delivery_date: date
    version: int
    occurred_at: datetime
    cases: int
    reason: str | None


class OrderEvent(TypedDict):
    """An `order` event, in units of the item that is ordered."""

    store_id: str
    item_id: str
    delivery_date: date
    version: int
    occurred_at: datetime
    units: float
    case_size: float


class DeadLetter(TypedDict):
    """A refused event. `origin` is its topic and partition, or its file; `position` its offset
    or line. `payload` holds the original bytes, and `letter_id` is the same on every repeat."""

    letter_id: str
    origin: str
    position: int
    type: str | None
    reason: str
    payload: bytes


class Alert(TypedDict):
    """Something a person should look at. `alert_id` is the same on every repeat."""

    alert_id: str
    kind: str
    at: datetime
    store_id: str | None
    item_id: str | None
    message: str


# Final orders are the recommendations whose `final` is true.
OUTPUT_TABLES: dict[str, type] = {
    "recommendations": Recommendation,
    "shadow_orders": ShadowOrder,
    "daily_sales": DailySales,
    "closed_days": ClosedDay,
    "forecasts": DayForecasts,
    "store_health": StoreHealth,
    "items": ItemLabel,
    "suppliers": SupplierLabel,
    "projections": Projection,
    "overrides": OverrideRecord,
    "order_events": OrderEvent,
    "decisions": DecisionRecord,
    "dead_letters": DeadLetter,
    "alerts": Alert,
}
