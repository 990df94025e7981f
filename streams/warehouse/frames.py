"""A Parquet result as a frame with the same types from every ClickHouse.

By its version and its `compatibility` setting, ClickHouse writes dates and times as bare numbers
and text as bytes. An account may be unable to change that, so the query's own types decide.
"""

import io
import re
from collections.abc import Callable

import polars as pl

_WRAPPERS = re.compile(r"(Array|Nullable|LowCardinality)\(")


def read_frame(parquet: bytes, describe: Callable[[], list[str]]) -> pl.DataFrame:
    """`describe` gives ClickHouse's type of each column. It costs a query, so it is called only
    if a column could be one of those."""
    frame = pl.read_parquet(io.BytesIO(parquet))
    if not any(map(_in_doubt, frame.dtypes)):
        return frame
    return frame.select(
        _restored(pl.nth(place), sent, _WRAPPERS.sub("", meant))
        for place, (sent, meant) in enumerate(zip(frame.dtypes, describe(), strict=True))
    )


def _in_doubt(sent: object) -> bool:
    if isinstance(sent, pl.List):
        return _in_doubt(sent.inner)
    return sent in (pl.UInt16, pl.UInt32, pl.Binary)


def _restored(values: pl.Expr, sent: object, meant: str) -> pl.Expr:
    if isinstance(sent, pl.List):
        return values.list.eval(_restored(pl.element(), sent.inner, meant))
    if sent == pl.UInt32 and meant.startswith("DateTime"):
        return (values.cast(pl.Int64) * 1000).cast(pl.Datetime("ms", "UTC"))
    if sent == pl.UInt16 and meant.startswith("Date"):
        return values.cast(pl.Int32).cast(pl.Date)
    if sent == pl.Binary and meant.startswith("String"):
        return values.cast(pl.String)
    return values
