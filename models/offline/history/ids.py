"""Event ids for history, which has none of its own."""

import polars as pl

from shelfcast.models.core.hashing import stable_hashes
from shelfcast.schemas.fields import MAX_ID_LENGTH


def with_event_ids(frame: pl.DataFrame, *parts: pl.Expr | str) -> pl.DataFrame:
    """Join `parts` into `event_id`. Only the last may hold a slash, so no two rows collide."""
    texts = [(pl.col(part) if isinstance(part, str) else part).cast(pl.String) for part in parts]
    joined = pl.concat_str([text.fill_null("") for text in texts], separator="/")
    ids = frame.with_columns(event_id=joined)["event_id"]
    too_long = (ids.str.len_chars() > MAX_ID_LENGTH).arg_true()
    if len(too_long):
        long = ids.gather(too_long)
        hashes = pl.Series(stable_hashes(long)).cast(pl.String)
        ids = ids.scatter(too_long, long.str.head(MAX_ID_LENGTH - 21) + "#" + hashes)
    return frame.with_columns(event_id=ids)
