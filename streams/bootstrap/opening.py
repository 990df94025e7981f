"""Opening counts and open orders: two small tables, read as the rows of inventory events."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from shelfcast.models.offline.history.ids import with_event_ids
from shelfcast.models.offline.history.layout import Layout
from shelfcast.models.offline.history.table import read_table
from shelfcast.models.offline.history.zones import utc_to_wall
from shelfcast.schemas.history import COUNTS, LOCAL_TIME, ORDERS


def opening_stock(
    counts: Path | None, orders: Path | None, stores: pl.DataFrame, until: datetime, layout: Layout
) -> pl.DataFrame:
    """Each row holds at `until`, unless a count says when it was made."""
    frames = []
    for kind, table, path in (("count", COUNTS, counts), ("order", ORDERS, orders)):
        if path is None:
            continue
        # These often come from another system, whose spelling is not the history's.
        own = layout if f"{kind}s" in layout.tables else Layout(articles=layout.articles)
        frame, sheet = read_table(path, f"{kind}s", table, own, stores)
        at = _on_store_clocks(until, frame["store_id"], stores)
        if kind == "count":
            sheet.refuse("counted_at", frame["counted_at"] > at, "lies after --until")
            at = frame["counted_at"].fill_null(at)
        frames.append(frame.with_columns(kind=pl.lit(kind), occurred_at=at))
    if not frames:
        return pl.DataFrame(schema={"store_id": pl.String})
    stock = pl.concat(frames, how="diagonal").with_row_index()
    return with_event_ids(stock, pl.lit("opening"), "index")


def _on_store_clocks(moment: datetime, store_ids: pl.Series, stores: pl.DataFrame) -> pl.Series:
    if moment.tzinfo is None:
        return pl.repeat(moment, len(store_ids), dtype=LOCAL_TIME, eager=True)
    instants = pl.repeat(moment.astimezone(UTC), len(store_ids), eager=True)
    return utc_to_wall(instants.dt.cast_time_unit("ms"), store_ids, stores)
