"""The retailer's own past forecasts as events."""

from datetime import datetime

import polars as pl

from shelfcast.models.offline.history.ids import with_event_ids
from shelfcast.schemas.events import MAX_FORECAST_DAYS
from shelfcast.schemas.history import STORE_ITEM, History


def forecast_events(history: History, opening: datetime) -> pl.DataFrame:
    """One event for each unbroken run of days that were forecast together."""
    made = [*STORE_ITEM, "occurred_at"]
    days = (
        history.forecasts.filter(pl.col("date") >= opening.date())
        .with_columns(occurred_at=pl.col("made_at").clip(lower_bound=opening))
        # All that is older than the history becomes known at once, so only its latest is sent.
        .sort(*made, "date", "made_at")
        .unique([*made, "date"], keep="last", maintain_order=True)
    )
    day = pl.col("date").cast(pl.Int64)
    days = days.with_columns(run=day - pl.int_range(pl.len()))
    piece = (day - day.min().over(*made, "run")) // MAX_FORECAST_DAYS
    events = days.group_by(*made, "run", piece.alias("piece"), maintain_order=True).agg(
        "units", start=pl.col("date").first()
    )
    return with_event_ids(events, "start", "item_id")
