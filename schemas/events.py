"""Input events.

They are TypedDicts because pydantic validates into plain dicts several times faster than into
model instances, and Arrow builds columns from dicts without a Python loop. A null counts as absent.
"""

from typing import Annotated, Literal, NotRequired
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, with_config
from typing_extensions import TypedDict

from shelfcast.schemas.fields import (
    MAX_RECEIPT_LINES,
    Amount,
    Capacity,
    Cases,
    Day,
    Expiry,
    Id,
    Instant,
    Money,
    PackSize,
    Precipitation,
    Probability,
    Quantity,
    Temperature,
    Text,
)

PromoType = Literal["discount", "multibuy", "mix_and_match", "member", "markdown"]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
ItemStatus = Literal["active", "blocked", "delisted"]
InventoryKind = Literal["count", "delivery", "waste", "order", "stockout"]
MAX_LEAD_TIME_DAYS = 60


@with_config(val_temporal_unit="milliseconds")
class Event(TypedDict):
    event_id: Id
    occurred_at: Instant


class Line(TypedDict):
    """A quantity may be fractional (weighed) or negative (a return)."""

    item_id: Id
    quantity: Quantity
    amount: NotRequired[Amount | None]
    markdown: NotRequired[bool | None]


class Sale(Event):
    """One receipt. With `day_total`, a whole day's sales whose time of day is unknown."""

    type: NotRequired[Literal["sale"]]
    store_id: Id
    lines: Annotated[list[Line], Field(max_length=MAX_RECEIPT_LINES, fail_fast=True)]
    till_id: NotRequired[Id | None]
    voids_event_id: NotRequired[Id | None]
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
    """A count, a movement of stock, an order placed, or an empty shelf (ending at `until`)."""

    type: NotRequired[Literal["inventory"]]
    store_id: Id
    item_id: Id
    kind: InventoryKind
    quantity: Quantity
    delivery_date: NotRequired[Day | None]
    expires_on: NotRequired[Expiry | None]
    until: NotRequired[Instant | None]


class Override(Event):
    """A person's number of cases for one delivery."""

    type: NotRequired[Literal["override"]]
    store_id: Id
    item_id: Id
    delivery_date: Day
    cases: Cases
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
    lead_time_days: NotRequired[Annotated[int, Field(ge=0, le=MAX_LEAD_TIME_DAYS)] | None]
    order_days: NotRequired[Annotated[list[Weekday], Field(min_length=1, max_length=7)] | None]
    order_cutoff: NotRequired[
        Annotated[str, Field(pattern=r"^([01]?[0-9]|2[0-3]):[0-5][0-9](:00)?$")] | None
    ]
    unit_cost: NotRequired[Money | None]
    service_level: NotRequired[Probability | None]


EVENT_TYPES: dict[str, type] = {
    "store": Store,
    "item": Item,
    "calendar": Calendar,
    "weather": Weather,
    "price": Price,
    "display": Display,
    "inventory": Inventory,
    "override": Override,
    "sale": Sale,
}

# Default topic names and the types they carry. An event without `type` is of its topic's only type.
INPUT_TOPICS: dict[str, tuple[str, ...]] = {
    "catalog": ("store", "item"),
    "store.context": ("calendar", "weather"),
    "pos.prices": ("price",),
    "store.displays": ("display",),
    "store.inventory": ("inventory", "override"),
    "pos.sales": ("sale",),
}
