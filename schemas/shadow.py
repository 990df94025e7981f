"""What shadow mode keeps."""

from datetime import date, datetime

from typing_extensions import TypedDict

# The share of the stock and open orders that is kept, and the `stock_step`s of fresh goods that are
# added. Stored rows depend on these, so they never change.
OTHER_STOCKS = ((0, 0), (0.5, 0), (1, 0), (1, 0.5), (1, 1.5))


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
    # The units wanted before rounding to cases, with each of OTHER_STOCKS.
    needs: list[float]
    stock_step: float
    # At the freeze: what was probably on the shelf, and what had sold that day.
    stock_estimate: float | None
    stock_doubt: float | None
    sold_today: float
    # Demand in the rest of `ordered_on`, then on each later day before `next_delivery_date`.
    expected: list[float]
    shelf_life_days: int | None
    unit_cost: float | None
    # The share of shoppers who were thought to take the freshest.
    freshest_share: float
