"""What a person entered, as an input event that lacks only its time."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.events import EVENT_TYPES

# What is placed cannot be taken back, so a much larger number is asked for twice.
# So is a much larger count, which would stop the item's orders and raise no hold.
_SURPRISING_FACTOR, _SURPRISING_CASES, _SURPRISING_UNITS = 3, 10, 50
_CONTRACTS = {kind: TypeAdapter[Any](EVENT_TYPES[kind]) for kind in ("decision", "inventory")}


class BadForm(ShelfcastError):
    pass


def event_of(form: Mapping[str, str], user: str) -> dict[str, Any]:
    """The same form, sent twice, gives the same `event_id`."""
    about = {"store_id": form.get("store"), "item_id": form.get("item"), "user": user}
    stated = _count(form) if form.get("action") == "count" else _decision(form)
    event: dict[str, Any] = {**about, **stated}
    content = json.dumps([form.get("nonce"), event])
    event["event_id"] = f"page-{hashlib.sha256(content.encode()).hexdigest()[:24]}"
    try:
        valid: dict[str, Any] = _CONTRACTS[event["type"]].validate_python(
            event | {"occurred_at": 0}
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise BadForm(f"{fault['loc'][0]}: {fault['msg']}.") from None
    if valid.get("quantity", 0) < 0:
        raise BadForm("quantity: A count cannot be negative.")
    if valid.get("action") == "approve" and str(valid["cases"]) != form.get("shown"):
        valid["action"] = "change"
    return {name: value for name, value in valid.items() if value is not None}


def is_surprising(form: Mapping[str, str], event: Mapping[str, Any]) -> bool:
    shown = form.get("shown", "")
    is_known = shown.isdecimal() and len(shown) < 10
    before = int(shown) if is_known else 0
    usual = _SURPRISING_FACTOR * before
    if event["type"] == "inventory":
        return is_known and bool(event["quantity"] > max(usual, before + _SURPRISING_UNITS))
    return bool(event.get("cases", 0) > max(usual, before + _SURPRISING_CASES))


def _count(form: Mapping[str, str]) -> dict[str, Any]:
    return {"type": "inventory", "kind": "count", "quantity": form.get("quantity")}


def _decision(form: Mapping[str, str]) -> dict[str, Any]:
    return {
        "type": "decision",
        "delivery_date": form.get("delivery"),
        "action": form.get("action"),
        "cases": None if form.get("action") == "reject" else form.get("cases", ""),
        "revision": form.get("revision"),
        "late": "late" in form or None,
        "reason": form.get("note", "").strip() or None,
    }
