"""A history folder as the events that a live feed would have carried, in order of time."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl

from shelfcast.models.core.clock import DAY, DEFAULT_ZONE, HOUR
from shelfcast.models.core.log.events import Events, instant_fields
from shelfcast.models.offline.history.folder import Parts
from shelfcast.models.offline.history.forecasts import forecast_events
from shelfcast.models.offline.history.ids import with_event_ids
from shelfcast.models.offline.history.inventory import inventory_events
from shelfcast.models.offline.history.offers import MIDNIGHT, display_events, price_events
from shelfcast.models.offline.history.pauses import last_sales, split_pauses
from shelfcast.models.offline.history.receipts import receipts, sale_lines
from shelfcast.models.offline.history.spill import Spill
from shelfcast.models.offline.history.zones import wall_to_utc
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import LOCAL_TIME, TABLES, History

CALENDAR_NOTICE = timedelta(days=28)
# Making, pacing and draining a batch costs as much as a small store's day, however few its events.
BATCH_DAYS = 56
_CHUNK_ROWS = 200_000
_SLICE_ROWS, _SLICE_DAYS = 1_000_000, 7
_Frames = dict[str, pl.DataFrame]


def history_events(
    history: History | Parts, start: date | None = None, until: date | None = None
) -> Iterator[Events]:
    """The catalog, then batches of some weeks: what occurred from `start` and before `until`.

    A date is each store's own midnight, and a datetime without a zone is on each store's clock.
    What was announced before `start` for a later day comes at the start.
    """
    parts = Parts.of(history)
    if parts.outline.weekly:
        raise ShelfcastError("Weekly sales serve `shelfcast plan` only. Export one row per day.")
    outline = _from_day(parts.outline, start)
    if outline.store_days.is_empty():
        return
    if not parts.spill:
        outline, paused = _with_pauses(outline, [last_sales(outline)], until)
        yield from _batches(outline, iter([_due(outline, start, until) | paused]))
        return
    # Parts hold store-items, and the events must come in order of time.
    days = outline.store_days["date"].n_unique()
    span = np.clip(days * DAY * _SLICE_ROWS // parts.spill.rows.total(), HOUR, _SLICE_DAYS * DAY)
    with Spill() as spill:
        kinds: _Frames = {}
        sold = []

        def keep(frames: _Frames) -> None:
            for kind, frame in frames.items():
                spill.add(kind, frame, pl.col("occurred_at").dt.epoch("ms") // int(span))
                kinds[kind] = frame.clear()

        for part in parts:
            if kinds:  # Every part has these, and they count once.
                part = replace(part, calendar=pl.DataFrame(), weather=pl.DataFrame())
            keep(_due(part := _from_day(part, start), start, until))
            sold.append(last_sales(part))
        outline, paused = _with_pauses(outline, sold, until)
        keep(paused)
        slices = (
            {k: pl.concat([empty, *spill.read(k, numbers)]) for k, empty in kinds.items()}
            # The catalog comes with the first slice, so there is one even if nothing is due.
            for numbers in [*spill.groups(_SLICE_ROWS)] or [[]]
        )
        yield from _batches(outline, slices)


def _with_pauses(
    history: History, sold: list[pl.DataFrame], until: date | None
) -> tuple[History, _Frames]:
    """Those that follow sales leave its catalog and become events. None is lost to `until`."""
    latest = history.last_day
    if until is not None:
        latest = min(latest, date(until.year, until.month, until.day) - timedelta(days=1))
    items, pauses = split_pauses(history.items, sold, max(latest, history.first_day))
    if pauses.is_empty():
        return history, {}
    pauses = with_event_ids(pauses.with_columns(occurred_at=MIDNIGHT), "field", "item_id")
    if _is_zoned(history):
        ends = pauses["unavailable_until"]  # It stays on each store's own clock.
        pauses = _in_utc("item", pauses, history.stores).with_columns(ends)
    return replace(history, items=items), {"item": pauses}


def _is_zoned(history: History) -> bool:
    """With no zone anywhere, times stay on the wall clock for the receiver's catalog to place."""
    return history.stores["time_zone"].count() > 0 or "ts_utc" in history.lines.columns


def _due(history: History, start: date | None, until: date | None) -> _Frames:
    frames = {}
    for kind, frame in _timed(history, _opening(history)).items():
        frame = frame.with_columns(wall="occurred_at", repeated_hour=False)
        if _is_zoned(history):
            frame = _in_utc(kind, frame, history.stores)
        if until is not None:
            frame = frame.filter(_is_before(until))
        if start is not None and kind == "sale":
            frame = frame.filter(~_is_before(start))
        if start is not None and kind == "inventory":
            frame = frame.filter(~_is_before(start) | pl.col("kind").is_in(["stockout", "order"]))
        frames[kind] = frame.drop("ts_utc", strict=False)
    return frames


def _batches(history: History, slices: Iterator[_Frames]) -> Iterator[Events]:
    """Each slice holds all the events of a stretch of time."""
    for number, unsorted in enumerate(slices):
        frames = {
            kind: frame.sort("occurred_at", *([] if kind == "sale" else ["store_id", "event_id"]))
            for kind, frame in unsorted.items()
        }
        if not number:
            starts = pl.concat(frame["occurred_at"].head(1) for frame in frames.values())
            first = pl.lit(starts.min() if len(starts) else _opening(history))
            catalog = _catalog(history, _opening(history))
            yield Events.from_frames(
                {k: f.with_columns(occurred_at=first) for k, f in catalog.items()}
            )
        for chunk in _chunks(frames):
            yield Events.from_frames(chunk | {"sale": receipts(chunk["sale"])})


def _opening(history: History) -> datetime:
    return datetime.combine(history.first_day, time())


def share_of_history(history: History, events: Events) -> float:
    """How far through the history a batch of its events lies."""
    first, last = np.array([history.first_day, history.last_day], "datetime64[ms]").astype(int)
    reached = max((frame["occurred_at"][-1] for frame in events.tables.values()), default=first)
    return float((reached - first) / (last + DAY - first))


def _from_day(history: History, start: date | None) -> History:
    if start is None:
        return history
    if isinstance(start, datetime):
        start = (start - timedelta(days=1) if start.tzinfo else start).date()
    return replace(
        history,
        sales=history.sales.filter(pl.col("date") >= start),
        lines=history.lines.filter(pl.col("ts").dt.date() >= start),
        whole=None if history.whole is None else history.whole.filter(pl.col("date") >= start),
    )


def _is_before(moment: date) -> pl.Expr:
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    if moment.tzinfo is None:
        return pl.col("wall") < moment
    return pl.col("occurred_at").dt.epoch("ms") < round(moment.timestamp() * 1000)


def _catalog(history: History, opening: datetime) -> _Frames:
    # A store event needs a zone; a store with only a country gets the default one.
    stores = history.stores.filter(pl.coalesce("time_zone", "country").is_not_null())
    stores = stores.select("store_id", "country", pl.col("time_zone").fill_null(DEFAULT_ZONE))
    items = history.items.select(list(TABLES["items"].schema))
    day = pl.lit(opening.date())
    return {
        "store": with_event_ids(stores, day, "store_id"),
        "supplier": with_event_ids(history.suppliers, day, "supplier_id"),
        "item": with_event_ids(items, day, "item_id"),
    }


def _timed(history: History, opening: datetime) -> _Frames:
    """All but the catalog, on wall clocks. What was known before the first day comes on it."""
    in_history = pl.col("date").is_between(history.first_day, history.last_day)
    last_midnight = datetime.combine(history.last_day, time())
    calendar = history.calendar.filter(pl.col("date") >= history.first_day).with_columns(
        occurred_at=(MIDNIGHT - CALENDAR_NOTICE).clip(upper_bound=last_midnight)
    )
    weather = history.weather.filter(in_history).with_columns(occurred_at=MIDNIGHT)
    frames = {
        "calendar": with_event_ids(calendar, "date"),
        "weather": with_event_ids(weather, "date"),
        "price": price_events(history),
        "display": display_events(history),
        "forecast": forecast_events(history, opening),
    }
    known = pl.col("occurred_at").cast(LOCAL_TIME).clip(lower_bound=opening)
    frames = {kind: frame.with_columns(occurred_at=known) for kind, frame in frames.items()}
    return frames | {"inventory": inventory_events(history, opening), "sale": sale_lines(history)}


def _in_utc(kind: str, frame: pl.DataFrame, stores: pl.DataFrame) -> pl.DataFrame:
    """So that stores in different zones interleave as they did."""
    # An event for every store is placed by the first store's zone.
    store_ids = frame["store_id"].fill_null(stores["store_id"].min() or "")
    frame = frame.with_columns(
        wall_to_utc(frame[name], store_ids, stores).alias(name)
        for name in instant_fields(kind)
        if name in frame.columns
    )
    if "ts_utc" not in frame.columns:
        return frame
    return frame.with_columns(
        occurred_at=pl.coalesce("ts_utc", "occurred_at"),
        repeated_hour=(pl.col("ts_utc") != pl.col("occurred_at")).fill_null(False),
    )


def _chunks(frames: _Frames) -> Iterator[_Frames]:
    """Sorted frames cut at the same instants: after some weeks, or sooner in a large chain."""
    times = {kind: frame["occurred_at"].dt.epoch("ms").to_numpy() for kind, frame in frames.items()}
    done = dict.fromkeys(frames, 0)
    while pending := [at[done[kind] :] for kind, at in times.items() if done[kind] < len(at)]:
        full = [at[_CHUNK_ROWS] for at in pending if len(at) > _CHUNK_ROWS]
        last = min([min(at[0] for at in pending) + BATCH_DAYS * DAY - 1, *full])
        ends = {kind: int(np.searchsorted(at, last, "right")) for kind, at in times.items()}
        yield {kind: frame[done[kind] : ends[kind]] for kind, frame in frames.items()}
        done = ends
