"""Input events.

They are TypedDicts because pydantic validates into plain dicts several times faster than into
model instances, and Arrow builds columns from dicts without a Python loop. A null counts as absent.
"""

from typing import Annotated, Literal, NotRequired
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, with_config
from typing_extensions import TypedDict

from shelfcast.schemas.decisions import Action
from shelfcast.schemas.fields import (
    MAX_RECEIPT_LINES,
    Amount,
    Capacity,
    Cases,
    Day,
    EventId,
    Expiry,
    FillRate,
    Id,
    IdOrBlank,
    Instant,
    Money,
    PackSize,
    Precipitation,
    Probability,
    Quantity,
    Share,
    Temperature,
    Text,
    UpliftFactor,
)

PromoType = Literal["discount", "multibuy", "mix_and_match", "member", "markdown"]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
ItemStatus = Literal["active", "blocked", "delisted"]
InventoryKind = Literal["count", "delivery", "waste", "order", "stockout", "transfer", "usage"]
MAX_LEAD_TIME_DAYS = 60
MAX_FORECAST_DAYS = 400
MAX_INGREDIENTS = 100
LeadTime = Annotated[int, Field(ge=0, le=MAX_LEAD_TIME_DAYS)]
Cutoff = Annotated[str, Field(pattern=r"^([01]?[0-9]|2[0-3]):[0-5][0-9](:00)?$")]


@with_config(val_temporal_unit="milliseconds")
class Event(TypedDict):
    event_id: EventId
    occurred_at: Instant


class Line(TypedDict):
    """A quantity may be fractional (weighed) or negative (a return).

    A line with no item, such as a coupon, is left out. Any other needs a quantity.
    """

    item_id: NotRequired[IdOrBlank | None]
    quantity: NotRequired[Quantity | None]
    amount: NotRequired[Amount | None]
    markdown: NotRequired[bool | None]
    # The price printed in an in-store barcode. `quantity` then counts such labels.
    label_price: NotRequired[Money | None]


class Sale(Event):
    """One receipt. With `day_total`, a whole day's sales whose time of day is unknown."""

    type: NotRequired[Literal["sale"]]
    store_id: Id
    lines: Annotated[list[Line], Field(max_length=MAX_RECEIPT_LINES, fail_fast=True)]
    till_id: NotRequired[Id | None]
    voids_event_id: NotRequired[EventId | None]
    day_total: NotRequired[bool | None]


class Price(Event):
    """A unit price from `valid_from` until `valid_to`; without `store_id`, in every store."""

    type: NotRequired[Literal["price"]]
    store_id: NotRequired[Id | None]
    item_id: Id
    price: Money
    valid_from: NotRequired[Instant | None]
    valid_to: NotRequired[Instant | None]
    price_id: NotRequired[Id | None]
    cancelled: NotRequired[bool | None]
    regular_price: NotRequired[Money | None]
    promo_type: NotRequired[PromoType | None]
    buy_quantity: NotRequired[PackSize | None]
    pay_quantity: NotRequired[PackSize | None]
    on_ad: NotRequired[bool | None]


class Display(Event):
    """The units that one display holds. An item's displays add up; 0 removes one."""

    type: NotRequired[Literal["display"]]
    store_id: NotRequired[Id | None]
    item_id: Id
    capacity: Capacity
    display_id: NotRequired[Id | None]
    valid_from: NotRequired[Instant | None]
    valid_to: NotRequired[Instant | None]


class Inventory(Event):
    """A count, a movement of stock, an order placed, or an empty shelf (ending at `until`).

    A negative `transfer` leaves the store. `usage` is demand that passes no till. After a `partial`
    delivery the rest of its order stays open.
    """

    type: NotRequired[Literal["inventory"]]
    store_id: Id
    item_id: Id
    kind: InventoryKind
    quantity: Quantity
    delivery_date: NotRequired[Day | None]
    expires_on: NotRequired[Expiry | None]
    until: NotRequired[Instant | None]
    user: NotRequired[Id | None]
    partial: NotRequired[bool | None]


class Override(Event):
    """A person's number of cases for one delivery."""

    type: NotRequired[Literal["override"]]
    store_id: Id
    item_id: Id
    delivery_date: Day
    cases: Cases
    reason: NotRequired[Text | None]


class Decision(Event):
    """A person settles a draft or a held final. `revision` is how many decisions on it they saw
    (default 0), and `late` says that the supplier takes it after the cutoff."""

    type: NotRequired[Literal["decision"]]
    store_id: Id
    item_id: Id
    delivery_date: Day
    action: Action
    user: Id
    cases: NotRequired[Cases | None]
    revision: NotRequired[Cases | None]
    late: NotRequired[bool | None]
    reason: NotRequired[Text | None]


class Calendar(Event):
    """A holiday (a flag or its name), a closure or a day without delivery."""

    type: NotRequired[Literal["calendar"]]
    store_id: NotRequired[Id | None]
    date: Day
    holiday: NotRequired[
        Annotated[bool | Text, Field(union_mode="left_to_right"), AfterValidator(bool)] | None
    ]
    closed: NotRequired[bool | None]
    no_delivery: NotRequired[bool | None]


class Weather(Event):
    """A day's weather, observed or forecast."""

    type: NotRequired[Literal["weather"]]
    store_id: Id
    date: Day
    temperature: NotRequired[Temperature | None]
    precipitation: NotRequired[Precipitation | None]


class OutsideForecast(Event):
    """The retailer's own expected units for each day from `start`. The latest for a day holds."""

    type: NotRequired[Literal["forecast"]]
    store_id: Id
    item_id: Id
    start: Day
    units: Annotated[
        list[Capacity], Field(min_length=1, max_length=MAX_FORECAST_DAYS, fail_fast=True)
    ]
    source: NotRequired[Text | None]


class Uplift(Event):
    """A planner expects demand to be `factor` times the forecast. A factor of 1 withdraws it."""

    type: NotRequired[Literal["uplift"]]
    store_id: NotRequired[Id | None]
    item_id: NotRequired[Id | None]
    category: NotRequired[Text | None]
    factor: UpliftFactor
    valid_from: Instant
    valid_to: Instant
    uplift_id: NotRequired[Id | None]
    reason: NotRequired[Text | None]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("not an IANA time zone such as Europe/Berlin") from None
    return name


class Store(Event):
    """A store's time zone, and the country whose public holidays apply."""

    type: NotRequired[Literal["store"]]
    store_id: Id
    time_zone: Annotated[str, Field(max_length=64), AfterValidator(_known_zone)]
    country: NotRequired[Annotated[str, Field(max_length=64)] | None]


class OrderDay(TypedDict):
    order_day: Weekday
    cutoff: Cutoff
    lead_time_days: LeadTime


# An empty list takes an earlier schedule away.
Schedule = Annotated[list[OrderDay], Field(max_length=7)]


@with_config(val_temporal_unit="milliseconds")
class ScheduleException(TypedDict):
    """The delivery planned for `delivery_date` comes on another day, is ordered at another time,
    or is cancelled. An `extra` one comes although none was planned."""

    delivery_date: Day
    moved_to: NotRequired[Day | None]
    order_date: NotRequired[Day | None]
    cutoff: NotRequired[Cutoff | None]
    cancelled: NotRequired[bool | None]
    extra: NotRequired[bool | None]


def _ordered_in_time(exception: ScheduleException) -> ScheduleException:
    if exception.get("extra") and not (exception.get("order_date") and exception.get("cutoff")):
        raise ValueError("an extra delivery needs order_date and cutoff")
    arrives = exception.get("moved_to") or exception["delivery_date"]
    if not 0 <= (arrives - (exception.get("order_date") or arrives)).days <= MAX_LEAD_TIME_DAYS:
        raise ValueError(f"order_date must be 0 to {MAX_LEAD_TIME_DAYS} days before the delivery")
    return exception


def _one_a_day(exceptions: list[ScheduleException]) -> list[ScheduleException]:
    planned: dict[Day, ScheduleException] = {}
    for each in exceptions:
        if not each.get("extra") and planned.setdefault(each["delivery_date"], each) != each:
            raise ValueError(f"two exceptions change the delivery of {each['delivery_date']}")
    return exceptions


# A list takes the place of the one before.
Exceptions = Annotated[
    list[Annotated[ScheduleException, AfterValidator(_ordered_in_time)]],
    Field(max_length=200, fail_fast=True),
    AfterValidator(_one_a_day),
]


class Supplier(Event):
    """Its limits hold for one store's delivery, over all of its items. Updates merge by field."""

    type: NotRequired[Literal["supplier"]]
    supplier_id: Id
    store_id: NotRequired[Id | None]
    name: NotRequired[Text | None]
    schedule: NotRequired[Schedule | None]
    exceptions: NotRequired[Exceptions | None]
    min_cases: NotRequired[Cases | None]
    min_value: NotRequired[Money | None]
    max_cases: NotRequired[Cases | None]


class Ingredient(TypedDict):
    item_id: Id
    factor: PackSize


class Item(Event):
    """Catalog fields. Updates merge by field, and a store's own value wins over the chain's."""

    type: NotRequired[Literal["item"]]
    item_id: Id
    store_id: NotRequired[Id | None]
    name: NotRequired[Text | None]
    department: NotRequired[Text | None]
    category: NotRequired[Text | None]
    status: NotRequired[ItemStatus | None]
    like_item_id: NotRequired[Id | None]
    sells_as: NotRequired[Id | None]
    factor: NotRequired[PackSize | None]
    case_size: NotRequired[PackSize | None]
    min_cases: NotRequired[Cases | None]
    max_cases: NotRequired[Cases | None]
    shelf_life_days: NotRequired[Annotated[int, Field(ge=0, le=36_500)] | None]
    lead_time_days: NotRequired[LeadTime | None]
    order_days: NotRequired[Annotated[list[Weekday], Field(min_length=1, max_length=7)] | None]
    order_cutoff: NotRequired[Cutoff | None]
    unit_cost: NotRequired[Money | None]
    service_level: NotRequired[Probability | None]
    supplier_id: NotRequired[Id | None]
    schedule: NotRequired[Schedule | None]
    ingredients: NotRequired[
        Annotated[list[Ingredient], Field(max_length=MAX_INGREDIENTS, fail_fast=True)] | None
    ]
    listed_from: NotRequired[Day | None]
    listed_to: NotRequired[Expiry | None]
    unavailable_until: NotRequired[Instant | None]
    must_stock: NotRequired[bool | None]
    # When `status` takes effect.
    valid_from: NotRequired[Instant | None]
    # These two are learnt unless they are stated.
    freshest_share: NotRequired[Share | None]
    fill_rate: NotRequired[FillRate | None]


EVENT_TYPES: dict[str, type] = {
    "store": Store,
    "supplier": Supplier,
    "item": Item,
    "calendar": Calendar,
    "weather": Weather,
    "uplift": Uplift,
    "forecast": OutsideForecast,
    "price": Price,
    "display": Display,
    "inventory": Inventory,
    "override": Override,
    "decision": Decision,
    "sale": Sale,
}

# Default topic names and the types they carry. An event without `type` is of its topic's only type.
INPUT_TOPICS: dict[str, tuple[str, ...]] = {
    "catalog": ("store", "supplier", "item"),
    "store.context": ("calendar", "weather", "uplift"),
    "pos.prices": ("price",),
    "store.displays": ("display",),
    "store.inventory": ("inventory", "override", "decision"),
    "store.forecasts": ("forecast",),
    "pos.sales": ("sale",),
}
