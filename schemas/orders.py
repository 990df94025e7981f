"""The order inside a recommendation."""

from datetime import date, datetime

from typing_extensions import TypedDict


class Order(TypedDict):
    order_id: str
    order_by: datetime
    delivery_date: date
    final: bool
    cases: int
    units: float
    on_hand: float | None
    on_order: float
    demand_p50: float
    demand_p80: float
    demand_p95: float
    hold: bool
    reasons: list[str]
    # The demand figures run from `as_of` to the start of this day: the delivery after this one.
    next_delivery_date: date
    supplier_id: str | None
    # What is probably on the shelf, and its standard deviation. `on_hand` is the book.
    stock_estimate: float | None
    stock_doubt: float | None
    # What a count would probably save, in money; in units where neither cost nor price is known.
    count_value: float
    expiring_units: float  # that will probably expire unsold by tomorrow night
    case_size: float
    unit_cost: float | None
    # Null where margin and the cost of waste decide the quantity.
    service_level: float | None
    # The cases that would be ordered without `override_cases`.
    recommended_cases: int
    override_cases: int | None
    # units = cover_demand + safety_stock + presentation - usable_stock + surplus + rounding
    #         + adjustment
    cover_demand: float  # expected from this delivery to the next, within the shelf life
    safety_stock: float  # negative where waste costs more than an empty shelf
    presentation: float  # what keeps a display filled, beyond the safety stock
    usable_stock: float  # stock and open orders that are expected to be there and in date
    surplus: float  # stock beyond the need, since an order is never negative
    rounding: float  # to whole cases
    adjustment: float  # by minimum, maximum, status, override or supplier
    supplier_adjustment: float  # the part of `adjustment` that the supplier's limits make
