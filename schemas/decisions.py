"""What became of a person's decision on an order."""

from datetime import date, datetime
from typing import Literal

from typing_extensions import TypedDict

Action = Literal["approve", "change", "reject"]
Outcome = Literal["draft_set", "place", "rejected", "refused"]


class DecisionRecord(TypedDict):
    """A decision and its outcome. Only `place` asks a consumer to act: place `cases`, once per
    `order_id`. With `draft_set` the cases arrive in the final order."""

    decision_id: str  # the event's id
    order_id: str
    store_id: str
    item_id: str
    delivery_date: date
    version: int
    decided_at: datetime
    user: str
    action: Action
    cases: int
    reason: str | None
    late: bool
    outcome: Outcome
    refusal: str | None
    # How many decisions on this order have been accepted, this one included.
    revision: int
    # Of a held final. Null for a draft, whose terms can still change.
    units: float | None
    order_by: datetime | None
