"""Raw messages to events. A bad message becomes a dead letter and costs no other its place."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any

import numpy as np
import polars as pl
import pyarrow as pa
from pydantic import Discriminator, TypeAdapter, ValidationError

from shelfcast.models.arrays import Array
from shelfcast.models.clock import DAY
from shelfcast.models.log.events import Events, event_keys, field_schema, instant_fields
from shelfcast.models.log.letters import dead_letters, no_letters, refuse
from shelfcast.schemas.events import EVENT_TYPES
from shelfcast.schemas.fields import FIRST_DAY, LAST_DAY, MAX_MESSAGE_BYTES

ALL_TYPES = tuple(EVENT_TYPES)
_FIRST, _LAST = (int(np.datetime64(day, "ms").astype(np.int64)) for day in (FIRST_DAY, LAST_DAY))
_NO_TYPE = "type: Input should be one of "

# What no single field can say, as (reason, fault).
_BACKWARDS = (
    "valid_to: Input should not be before valid_from",
    pl.col("valid_to")
    # A local time and a UTC one can be up to a day apart and still be in order.
    + (pl.col("valid_to_local") != pl.col("valid_from_local")) * DAY
    < pl.col("valid_from"),
)
_RULES: dict[str, list[tuple[str, pl.Expr]]] = {
    "price": [
        _BACKWARDS,
        (
            "pay_quantity: Input should not be more than buy_quantity",
            pl.col("pay_quantity") > pl.col("buy_quantity"),
        ),
    ],
    "display": [_BACKWARDS],
    "inventory": [
        (
            "delivery_date: Field required for an order",
            (pl.col("kind") == "order") & pl.col("delivery_date").is_null(),
        ),
        (
            "quantity: Input should not be negative for a count or an order",
            pl.col("kind").is_in(["count", "order"]) & (pl.col("quantity") < 0),
        ),
    ],
    "item": [
        (
            "max_cases: Input should not be less than min_cases",
            pl.col("max_cases") < pl.col("min_cases"),
        )
    ],
}
_OUT_OF_TIME = (
    f"occurred_at: Input should be between {FIRST_DAY} and {LAST_DAY}; a number is milliseconds",
    ~pl.col("occurred_at").is_between(_FIRST, _LAST),
)


def parse(
    messages: Sequence[bytes],
    origin: str | Sequence[str] | pl.Series,
    positions: Sequence[int] | Array,
    types: tuple[str, ...] = ALL_TYPES,
) -> tuple[Events, pl.DataFrame]:
    """Validate messages that may be of `types`. An event's `seq` is its message's index."""
    validate = _validator(types)
    parsed: list[Any] = []
    reasons: dict[int, str] = {}
    for message in messages:
        if len(message) > MAX_MESSAGE_BYTES:
            reasons[len(parsed)] = f"message: Longer than {MAX_MESSAGE_BYTES:,} bytes"
            parsed.append(None)
            continue
        try:
            parsed.append(validate(message))
        except ValidationError as error:
            reasons[len(parsed)] = _reason(error, types)
            parsed.append(None)

    envelopes = pl.DataFrame(
        {
            "seq": np.arange(len(messages)),
            "origin": origin if isinstance(origin, str) else pl.Series(origin, dtype=pl.String),
            "position": np.asarray(positions, np.int64),
            "raw": pl.Series(messages, dtype=pl.Binary),
        }
    )
    only_type = types[0] if len(types) == 1 else None
    letters = []
    if reasons:
        failed = envelopes[list(reasons)].rename({"raw": "payload"})
        letters.append(
            dead_letters(
                failed.with_columns(
                    type=pl.lit(only_type), reason=pl.Series(list(reasons.values()))
                )
            )
        )
    indexes: dict[str, Any] = {}
    if only_type and not reasons:
        indexes = {only_type: slice(None)} if parsed else {}
    else:
        for index, event in enumerate(parsed):
            if event is not None:
                indexes.setdefault(only_type or event["type"], []).append(index)
    tables = {}
    for kind, chosen in indexes.items():
        events = parsed if isinstance(chosen, slice) else [parsed[index] for index in chosen]
        frame = _columns(kind, events)
        seq, *rest = envelopes[chosen].get_columns()
        frame = frame.hstack([seq, event_keys(kind, frame), *rest])
        for reason, fault in (_OUT_OF_TIME, *_RULES.get(kind, ())):
            faulty = frame.select(fault.fill_null(False)).to_series()
            if faulty.any():
                letters.append(refuse(kind, frame.filter(faulty), reason))
                frame = frame.filter(~faulty)
        tables[kind] = frame
    return Events.of(tables), pl.concat(letters) if letters else no_letters()


@cache
def _validator(types: tuple[str, ...]) -> Callable[[bytes], Any]:
    contract: Any = reduce(or_, (EVENT_TYPES[kind] for kind in types))
    if len(types) > 1:
        contract = Annotated[contract, Discriminator("type")]
    return TypeAdapter(contract).validator.validate_json


def _reason(error: ValidationError, types: tuple[str, ...]) -> str:
    first = error.errors(include_url=False, include_input=False)[0]
    if first["type"].startswith("union_tag"):
        return _NO_TYPE + ", ".join(types)
    path = first["loc"][1:] if len(types) > 1 else first["loc"]
    # List positions are left out, so that letters group by reason.
    field = ".".join(part for part in path if isinstance(part, str)) or "message"
    return f"{field}: {first['msg']}"


@cache
def _arrow_type(kind: str) -> pa.StructType:
    schema = pl.DataFrame(schema=field_schema(kind)).to_arrow().schema
    return pa.struct(
        (field.name, pa.timestamp("ms") if field.name in instant_fields(kind) else field.type)
        for field in schema
        if not field.name.endswith("_local")
    )


def _columns(kind: str, events: list[dict[str, Any]]) -> pl.DataFrame:
    frame = pl.Series(pa.array(events, _arrow_type(kind))).struct.unnest()
    for name in instant_fields(kind):
        local = [(time := event.get(name)) is not None and not time.tzinfo for event in events]
        frame.replace_column(frame.get_column_index(name), frame[name].to_physical())
        frame.hstack([pl.Series(f"{name}_local", local, pl.Boolean)], in_place=True)
    return frame
