"""Hashes that may be stored."""

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from shelfcast.models.core.arrays import Array


def stable_hashes(texts: pl.Series) -> Array:
    """64-bit hashes that stay the same across releases and machines, which polars' do not."""
    encoded = (texts.fill_null("") if texts.has_nulls() else texts).cast(pl.Binary).to_list()
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(encoded))


def content_ids(frame: pl.DataFrame, *parts: pl.Expr) -> pl.Series:
    """An id for each row that is the same on every repeat."""
    joined = frame.select(pl.concat_str(parts, separator=":", ignore_nulls=True)).to_series()
    return pl.Series(stable_hashes(joined)).cast(pl.String)
