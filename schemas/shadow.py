"""What shadow mode keeps."""

from datetime import date, datetime

from typing_extensions import TypedDict


class ShadowOrder(TypedDict):
    """The order that would have become final, had no other been placed for its delivery."""

    store_id: str
    item_id: str
    delivery_date: date
    version: int
    order_by: datetime
    # The store's day on which it froze.
    ordered_on: date
    next_delivery_date: date
    cases: int
    units: float
    case_size: float
    hold: bool
    reasons: list[str]
    # The units wanted before rounding to cases; negative where there is stock to spare.
    need: float
    # At the freeze: what was probably on the shelf, and what had sold that day.
    stock: float | None
    stock_doubt: float | None
    sold_today: float
    # Demand in the rest of `ordered_on`, then on each later day before `next_delivery_date`.
    expected: list[float]
    shelf_life_days: int | None
    unit_cost: float | None
