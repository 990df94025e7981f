"""Alerts as frames, with ids that are the same on every repeat."""

import polars as pl

from shelfcast.models.core.hashing import content_ids
from shelfcast.schemas.columnar import INSTANT, columns_of
from shelfcast.schemas.outputs import Alert


def alerts(kind: str, subjects: pl.DataFrame) -> pl.DataFrame:
    """From a frame with `at` (epoch milliseconds), `message`, and any of `store_id`, `item_id`."""
    schema = columns_of(Alert)
    absent = [name for name in ("store_id", "item_id") if name not in subjects.columns]
    frame = subjects.with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in absent),
        kind=pl.lit(kind),
        at=pl.col("at").cast(INSTANT),
    )
    ids = content_ids(frame, *map(pl.col, ("kind", "at", "store_id", "item_id", "message")))
    return frame.with_columns(alert_id=ids).select(schema.names()).cast(schema)
