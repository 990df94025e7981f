"""Raw messages to events. A bad message becomes a dead letter and costs no other its place."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any

import numpy as np
import polars as pl
import pyarrow as pa
from pydantic import Discriminator, TypeAdapter, ValidationError
from pydantic_core import CoreConfig, SchemaValidator

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.log.events import Events, event_keys, field_schema, instant_fields
from shelfcast.models.core.log.letters import dead_letters, no_letters, refuse
from shelfcast.models.core.log.scan_rules import scanner_of
from shelfcast.models.core.log.scanner import SCAN_FROM, Scanner
from shelfcast.schemas.events import EVENT_TYPES
from shelfcast.schemas.fields import FIRST_DAY, LAST_DAY, MAX_MESSAGE_BYTES

ALL_TYPES = tuple(EVENT_TYPES)
_FIRST, _LAST = (int(np.datetime64(day, "ms").astype(np.int64)) for day in (FIRST_DAY, LAST_DAY))
# This many messages' dicts stay in the processor's cache until Arrow has read them.
_BLOCK_MESSAGES = 256
_NO_TYPE = "type: Input should be one of "


def _not_milliseconds(name: str) -> tuple[str, pl.Expr]:
    """Dates far off may stand for "always", but not those that another unit would give."""
    days_or_seconds = pl.col(name).is_between(_FIRST // DAY, _LAST // 1000)
    digits = pl.col(name).is_between(FIRST_DAY.year * 10**10, LAST_DAY.year * 10**10)
    reason = f"{name}: A number should be epoch milliseconds, not seconds, days or a date's digits"
    return reason, days_or_seconds | digits


_NOT_MILLISECONDS = [_not_milliseconds("valid_from"), _not_milliseconds("valid_to")]
_BACKWARDS = (
    "valid_to: Input should not be before valid_from",
    pl.col("valid_to")
    # A local time and a UTC one can be up to a day apart and still be in order.
    + (pl.col("valid_to_local") != pl.col("valid_from_local")) * DAY
    < pl.col("valid_from"),
)
_MAX_BELOW_MIN = (
    "max_cases: Input should not be less than min_cases",
    pl.col("max_cases") < pl.col("min_cases"),
)
_TWO_ON_A_DAY = (
    "schedule: Input should name each order_day once, or with different lead times",
    pl.col("schedule")
    .list.eval(
        pl.concat_str(pl.element().struct.field("order_day", "lead_time_days")).is_duplicated()
    )
    .list.any(),
)
_RULES: dict[str, list[tuple[str, pl.Expr]]] = {
    "price": [
        *_NOT_MILLISECONDS,
        _BACKWARDS,
        (
            "pay_quantity: Input should not be more than buy_quantity",
            pl.col("pay_quantity") > pl.col("buy_quantity"),
        ),
    ],
    "display": [*_NOT_MILLISECONDS, _BACKWARDS],
    "uplift": [*_NOT_MILLISECONDS, _BACKWARDS],
    "supplier": [_MAX_BELOW_MIN, _TWO_ON_A_DAY],
    "inventory": [
        _not_milliseconds("until"),
        (
            "delivery_date: Field required for an order",
            (pl.col("kind") == "order") & pl.col("delivery_date").is_null(),
        ),
        (
            "quantity: Input should not be negative for a count or an order",
            pl.col("kind").is_in(["count", "order"]) & (pl.col("quantity") < 0),
        ),
    ],
    "decision": [
        (
            "cases: Field required, unless the action is reject",
            (pl.col("action") != "reject") & pl.col("cases").is_null(),
        ),
        (
            "cases: Input should be 0 or absent where the action is reject",
            (pl.col("action") == "reject") & (pl.col("cases") > 0),
        ),
    ],
    "item": [
        *map(_not_milliseconds, ("valid_from", "unavailable_until")),
        _MAX_BELOW_MIN,
        _TWO_ON_A_DAY,
        (
            "listed_to: Input should not be before listed_from",
            pl.col("listed_to") < pl.col("listed_from"),
        ),
    ],
}
# A line with no item, such as a coupon, is left out. A receipt of only those has misnamed a field.
_HAS_ITEM = pl.element().struct.field("item_id").is_not_null()
_LINE_RULES = [
    (
        "lines.item_id: Field required in at least one line",
        ~pl.col("lines").list.eval(_HAS_ITEM).list.any() & (pl.col("lines").list.len() > 0),
    ),
    (
        "lines.quantity: Field required",
        pl.col("lines")
        .list.eval(_HAS_ITEM & pl.element().struct.field("quantity").is_null())
        .list.any(),
    ),
]
_OUT_OF_TIME = (
    f"occurred_at: Input should be between {FIRST_DAY} and {LAST_DAY}; a number is milliseconds",
    ~pl.col("occurred_at").is_between(_FIRST, _LAST),
)


def rules_of(kind: str) -> list[tuple[str, pl.Expr]]:
    """What no single field can say, as (reason, fault)."""
    return [_OUT_OF_TIME, *_RULES.get(kind, ())]


def parse(
    messages: Sequence[bytes],
    origin: str | Sequence[str] | pl.Series,
    positions: Sequence[int] | Array,
    types: tuple[str, ...] = ALL_TYPES,
) -> tuple[Events, pl.DataFrame]:
    """Validate messages that may be of `types`. An event's `seq` is its message's index."""
    envelopes = pl.DataFrame(
        {
            "seq": np.arange(len(messages)),
            "origin": origin if isinstance(origin, str) else pl.Series(origin, dtype=pl.String),
            "position": np.asarray(positions, np.int64),
        }
    )

    def enveloped(kind: str, frame: pl.DataFrame, indexes: Array, raw: pl.Series) -> pl.DataFrame:
        whole = frame.height == envelopes.height
        seq, *rest = (envelopes if whole else envelopes[indexes]).get_columns()
        return frame.hstack([seq, event_keys(kind, frame), *rest, raw.alias("raw")])

    def raw_of(indexes: Iterable[int]) -> pl.Series:
        return pl.Series([messages[index] for index in indexes], dtype=pl.Binary)

    # Plain receipts are read in columns, and pydantic judges all other messages.
    frames, doubted = {}, np.ones(len(messages), bool)
    if "sale" in types and len(messages) >= SCAN_FROM:
        plain = sales_scanner(typed=len(types) > 1).read(messages, MAX_MESSAGE_BYTES)
        doubted[plain.taken] = False
        plain.frame.drop_in_place("type")
        frames["sale"] = enveloped("sale", plain.frame, plain.taken, plain.raw)

    reasons: dict[int, str] = {}
    found: dict[str, _Found] = defaultdict(_Found)
    left = np.flatnonzero(doubted).tolist()
    for start in range(0, len(left), _BLOCK_MESSAGES):
        block = left[start : start + _BLOCK_MESSAGES]
        for kind, (indexes, events) in _validate(messages, block, types, reasons).items():
            found[kind].add(kind, indexes, events)
    for kind, valid in found.items():
        frame = enveloped(kind, valid.frame(kind), np.array(valid.indexes), raw_of(valid.indexes))
        scanned = frames.get(kind, frame.clear())
        frames[kind] = pl.concat([scanned, frame]).sort("seq") if scanned.height else frame

    letters = []
    if reasons:
        only_type = pl.lit(types[0] if len(types) == 1 else None)
        told = {"payload": raw_of(reasons), "reason": pl.Series(list(reasons.values()))}
        letters.append(dead_letters(envelopes[list(reasons)].with_columns(type=only_type, **told)))
    tables = {}
    for kind in sorted(Events.of(frames).tables, key=lambda kind: frames[kind]["seq"][0]):
        frame = frames[kind]
        partial = kind == "sale" and _has_partial_lines(frame)
        rules = rules_of(kind) + _LINE_RULES * partial
        if frame.select(pl.any_horizontal(fault for _, fault in rules)).to_series().any():
            for cause, fault in rules:
                faulty = frame.select(fault.fill_null(False)).to_series()
                if faulty.any():
                    letters.append(refuse(kind, frame.filter(faulty), cause))
                    frame = frame.filter(~faulty)
        tables[kind] = (
            frame.with_columns(pl.col("lines").list.filter(_HAS_ITEM)) if partial else frame
        )
    return Events.of(tables), pl.concat(letters) if letters else no_letters()


def sales_scanner(typed: bool) -> Scanner:
    return scanner_of(EVENT_TYPES["sale"], *["type"] * typed)


def _has_partial_lines(sales: pl.DataFrame) -> bool:
    lines = sales["lines"].explode(empty_as_null=False).struct.unnest()
    return lines["item_id"].has_nulls() or lines["quantity"].has_nulls()


def _validate(
    messages: Sequence[bytes], block: list[int], types: tuple[str, ...], reasons: dict[int, str]
) -> dict[str, tuple[list[int], list[dict[str, Any]]]]:
    """By type, the valid messages' indexes and contents. The others' faults go into `reasons`."""
    validate = _validator(types)
    indexes, events = [], []
    for index in block:
        message = messages[index]
        if len(message) > MAX_MESSAGE_BYTES:
            reasons[index] = f"message: Longer than {MAX_MESSAGE_BYTES:,} bytes"
            continue
        try:
            events.append(validate(message))
            indexes.append(index)
        except ValidationError as error:
            reasons[index] = _reason(error, types)
    if len(types) == 1:
        return {types[0]: (indexes, events)} if events else {}
    by_type: dict[str, tuple[list[int], list[dict[str, Any]]]] = defaultdict(lambda: ([], []))
    for index, event in zip(indexes, events, strict=True):
        own_indexes, own_events = by_type[event["type"]]
        own_indexes.append(index)
        own_events.append(event)
    return by_type


@cache
def _validator(types: tuple[str, ...]) -> Callable[[bytes], Any]:
    contract: Any = reduce(or_, (EVENT_TYPES[kind] for kind in types))
    if len(types) > 1:
        contract = Annotated[contract, Discriminator("type")]
    # Ids are many and short-lived, so looking them up in the string cache only costs time.
    config = CoreConfig(cache_strings="keys")
    return SchemaValidator(TypeAdapter(contract).core_schema, config).validate_json


def _reason(error: ValidationError, types: tuple[str, ...]) -> str:
    first = error.errors(include_url=False, include_input=False)[0]
    if first["type"].startswith("union_tag"):
        return _NO_TYPE + ", ".join(types)
    path = first["loc"][1:] if len(types) > 1 else first["loc"]
    # List positions are left out, so that letters group by reason.
    field = ".".join(part for part in path if isinstance(part, str)) or "message"
    if first["type"] == "date_from_datetime_inexact":
        return f"{field}: Input should be a date such as 2025-10-02, not a number or a time"
    return f"{field}: {first['msg']}"


@cache
def _arrow_type(kind: str) -> pa.StructType:
    schema = pl.DataFrame(schema=field_schema(kind)).to_arrow().schema
    return pa.struct(
        (field.name, pa.timestamp("ms") if field.name in instant_fields(kind) else field.type)
        for field in schema
        if not field.name.endswith("_local")
    )


class _Found:
    """The valid events of one type, gathered as Arrow blocks."""

    def __init__(self) -> None:
        self.indexes: list[int] = []
        self._blocks: list[pa.StructArray] = []
        self._local: dict[str, list[bool]] = defaultdict(list)

    def add(self, kind: str, indexes: list[int], events: list[dict[str, Any]]) -> None:
        self.indexes += indexes
        self._blocks.append(pa.array(events, _arrow_type(kind)))
        for name in instant_fields(kind):
            times = (event.get(name) for event in events)
            self._local[name] += [time is not None and not time.tzinfo for time in times]

    def frame(self, kind: str) -> pl.DataFrame:
        frame = pl.Series(pa.concat_arrays(self._blocks)).struct.unnest()
        for name in instant_fields(kind):
            frame.replace_column(frame.get_column_index(name), frame[name].to_physical())
            frame.hstack([pl.Series(f"{name}_local", self._local[name], pl.Boolean)], in_place=True)
        return frame
