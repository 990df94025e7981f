"""Dead letters and alerts as frames, with ids that are the same on every repeat."""

import polars as pl

from shelfcast.models.log.events import stable_hashes, wire_form
from shelfcast.schemas.columnar import INSTANT, columns_of
from shelfcast.schemas.outputs import Alert, DeadLetter


def _ids(frame: pl.DataFrame, *parts: pl.Expr) -> pl.Series:
    joined = frame.select(pl.concat_str(parts, separator=":", ignore_nulls=True)).to_series()
    return pl.Series(stable_hashes(joined)).cast(pl.String)


def dead_letters(refused: pl.DataFrame) -> pl.DataFrame:
    """From a frame with `origin`, `position`, `type`, `reason` and `payload`."""
    content = pl.lit(pl.Series(stable_hashes(refused["payload"])))
    ids = _ids(refused, pl.col("origin"), pl.col("position"), content)
    schema = columns_of(DeadLetter)
    return refused.with_columns(letter_id=ids).select(schema.names()).cast(schema)


def no_letters() -> pl.DataFrame:
    return pl.DataFrame(schema=columns_of(DeadLetter))


def refuse(kind: str, events: pl.DataFrame, reason: str | pl.Series) -> pl.DataFrame:
    """Dead letters for events that passed validation."""
    return dead_letters(
        events.select(
            "origin",
            "position",
            type=pl.lit(kind),
            reason=pl.lit(reason),
            payload=wire_form(kind, events),
        )
    )


def alerts(kind: str, subjects: pl.DataFrame) -> pl.DataFrame:
    """From a frame with `at` (epoch milliseconds), `message`, and any of `store_id`, `item_id`."""
    schema = columns_of(Alert)
    absent = [name for name in ("store_id", "item_id") if name not in subjects.columns]
    frame = subjects.with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in absent),
        kind=pl.lit(kind),
        at=pl.col("at").cast(INSTANT),
    )
    ids = _ids(frame, *map(pl.col, ("kind", "at", "store_id", "item_id", "message")))
    return frame.with_columns(alert_id=ids).select(schema.names()).cast(schema)
