"""Hashes that may be stored."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from shelfcast.models.core.arrays import Array


def stable_hashes(texts: pl.Series) -> Array:
    """64-bit hashes that stay the same across releases and machines, which polars' do not."""
    encoded = texts.cast(pl.Binary).to_list()
    return hashes_of((text or b"" for text in encoded) if texts.has_nulls() else encoded)


def hashes_of(texts: Iterable[bytes]) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, texts), np.uint64)


def content_ids(frame: pl.DataFrame, *parts: pl.Expr) -> pl.Series:
    """An id for each row that is the same on every repeat."""
    joined = frame.select(pl.concat_str(parts, separator=":", ignore_nulls=True)).to_series()
    return pl.Series(stable_hashes(joined)).cast(pl.String)
