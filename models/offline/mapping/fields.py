"""Words, flags and lists as people write them, and the contracts' verdict on any field."""

import json
import re
from functools import cache
from types import GenericAlias
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError

from shelfcast.models.offline.mapping.values import Source, as_text
from shelfcast.schemas.fields import MAX_ID_LENGTH

NO_VALUE = ["na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-"]
_FIXED_WORDS = ("promo_type", "status", "kind")
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0", "x"), True),
    **dict.fromkeys(("wahr", "ja", "vrai", "oui", "verdadero", "waar"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0,0"), False),
    **dict.fromkeys(("falsch", "nein", "faux", "non", "falso", "onwaar"), False),
}


def is_id(name: str) -> bool:
    return name.endswith("_id") or name == "sells_as"


def read_words(
    source: Source, key: str, cells: pl.Series, dtype: pl.DataType, hint: Any
) -> pl.Series:
    """Any field but a number or a time, within its contract."""
    name = key.rpartition(".")[2]
    if cells.dtype == dtype == pl.Boolean:
        return cells
    if isinstance(dtype, pl.List):
        return _read_lists(source, key, cells, dtype, hint)
    text = as_text(cells)
    if dtype == pl.Boolean or name in _FIXED_WORDS:
        text = text.str.to_lowercase()
        text = text.set(text.is_in(NO_VALUE).fill_null(False), None)
    if dtype == pl.Boolean:
        flags = text.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
        unread = text.is_not_null() & flags.is_null()
        if name == "holiday":  # It may be given by its name.
            return flags.set(unread, True)
        source.refuse(key, cells, unread, "is not true or false, yes or no, 1 or 0")
        return flags
    if name in _FIXED_WORDS:
        text = text.str.replace_all(r"[ -]+", "_").replace("multi_buy", "multibuy")
    if is_id(name) and not (text.str.len_bytes() > MAX_ID_LENGTH).any():
        return text
    distinct = text.drop_nulls().unique(maintain_order=True)
    valid = _validate(source, key, cells, text, distinct, distinct.to_list(), hint)
    return text.replace_strict(distinct, pl.Series(valid, dtype=pl.String), default=None)


def check_bounds(source: Source, key: str, cells: pl.Series, values: pl.Series, hint: Any) -> None:
    """Numbers and dates. `hint` is the contract's own type, so no reader lets more through."""
    if values.null_count() == len(values):
        return
    try:
        # Whole numbers are few, and any of them may be a fraction.
        if values.dtype == pl.Float64 and isinstance(_validator(hint)([values.min()])[0], float):
            _validator(hint)(
                [values.max(), float("nan")] if values.is_nan().any() else [values.max()]
            )
            return
    except ValidationError:
        pass
    distinct = values.drop_nulls().unique(maintain_order=True)
    _validate(source, key, cells, values, distinct, distinct.to_list(), hint)


@cache
def _validator(hint: Any) -> Any:
    many: Any = GenericAlias(list, hint)
    return TypeAdapter(many).validate_python


def _validate(
    source: Source,
    key: str,
    cells: pl.Series,
    values: pl.Series,
    distinct: pl.Series,
    samples: list[Any],
    hint: Any,
) -> list[Any]:
    """What the contract makes of each distinct value's sample; None where it refuses."""
    try:
        return list(_validator(hint)(samples))
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False)
    refused: dict[str, list[int]] = {}
    for fault in faults:
        place, *inner = fault["loc"]
        why = fault["msg"].removeprefix("Value error, ")
        member = "".join(f"{part}: " for part in inner if isinstance(part, str))
        refused.setdefault(f"{member}{why[0].lower()}{why[1:]}", []).append(int(place))
    for why, places in refused.items():
        bad = values.is_in(distinct.gather(places).implode())
        source.refuse(key, cells, bad, f"is refused: {why}")
    failed = {place for places in refused.values() for place in places}
    others = iter(_validator(hint)([s for n, s in enumerate(samples) if n not in failed]))
    return [None if place in failed else next(others) for place in range(len(samples))]


def lists_as_text(lists: pl.Series) -> pl.Series:
    """As JSON, which one cell can hold."""
    wrapped = lists.to_frame("v").select(pl.struct("v").struct.json_encode()).to_series()
    return (
        wrapped.str.strip_prefix('{"v":')
        .str.strip_suffix("}")
        .replace("null", None)
        .alias(lists.name)
    )


def _read_lists(source: Source, key: str, cells: pl.Series, dtype: pl.List, hint: Any) -> pl.Series:
    text = lists_as_text(cells) if isinstance(cells.dtype, pl.List) else as_text(cells)
    members = [field.name for field in getattr(dtype.inner, "fields", ())]
    # An empty list of records takes earlier ones away. Other lists cannot be empty.
    empty = NO_VALUE if members else [*NO_VALUE, "[]"]
    text = text.set(text.str.to_lowercase().is_in(empty).fill_null(False), None)
    distinct = text.drop_nulls().unique(maintain_order=True)
    samples = [_records(each, members) if members else _entries(each) for each in distinct]
    valid = pl.Series(_validate(source, key, text, text, distinct, samples, hint), dtype=dtype)
    places = text.replace_strict(distinct, range(len(valid)), default=None, return_dtype=pl.UInt32)
    return (
        valid.gather(places) if len(valid) else pl.repeat(None, len(text), dtype=dtype, eager=True)
    )


def _entries(text: str) -> list[str]:
    return [_short_day(word) for word in re.findall(r"""[^\s,;|/\[\]"']+""", text)]


def _records(text: str, members: list[str]) -> Any:
    """JSON, or such as `sat 11:00 2; mon 14:00 1`, with the members in their order."""
    if text.startswith("["):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text
    rows = [each.strip().rsplit(None, len(members) - 1) for each in re.split("[;|]", text)]
    records = [dict(zip(members, row, strict=False)) for row in rows if row]
    for record in records:
        if "order_day" in record:
            record["order_day"] = _short_day(record["order_day"])
    return records


def _short_day(word: str) -> str:
    return re.sub(r"^([a-z]{3})[a-z]*day$", r"\1", word.lower())
