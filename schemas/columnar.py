"""Column types derived from the contracts, so that each field is declared once."""

from datetime import date, datetime
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import polars as pl
from typing_extensions import is_typeddict

INSTANT = pl.Datetime("ms", "UTC")
_SCALARS: dict[Any, pl.DataType] = {
    str: pl.String(),
    bytes: pl.Binary(),
    bool: pl.Boolean(),
    int: pl.Int64(),
    float: pl.Float64(),
    date: pl.Date(),
    datetime: INSTANT,
}


def _column_type(hint: Any) -> pl.DataType:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return _column_type(arguments[0])
    if origin is Literal:
        return pl.String()
    if origin is list:
        return pl.List(_column_type(arguments[0]))
    return pl.Struct(columns_of(hint)) if is_typeddict(hint) else _SCALARS[hint]


@cache
def columns_of(contract: type) -> pl.Schema:
    return pl.Schema({name: _column_type(hint) for name, hint in get_type_hints(contract).items()})
