"""Dead letters as frames, with ids that are the same on every repeat."""

import polars as pl

from shelfcast.models.core.hashing import content_ids, stable_hashes
from shelfcast.models.core.log.events import wire_form
from shelfcast.schemas.columnar import columns_of
from shelfcast.schemas.outputs import DeadLetter


def dead_letters(refused: pl.DataFrame) -> pl.DataFrame:
    """From a frame with `origin`, `position`, `type`, `reason` and `payload`."""
    content = pl.lit(pl.Series(stable_hashes(refused["payload"])))
    ids = content_ids(refused, pl.col("origin"), pl.col("position"), content)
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
