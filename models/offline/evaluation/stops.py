"""Stops a replay of history at given times on each store's own clock."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, DEFAULT_ZONE, HISTORY_DAYS, HOUR, utc_offsets
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.history.events import history_events
from shelfcast.schemas.history import STORE_ITEM, History

_EPOCH = date(1970, 1, 1)
_MOST_DAYS, _MOST_STORE_ITEM_DAYS = 1_100, 50_000_000
# A day since 1970-01-01, and hours into it.
Stop = tuple[int, float]


def day_number(day: date) -> int:
    return (day - _EPOCH).days


def wall_clock(stop: Stop) -> int:
    return stop[0] * DAY + round(stop[1] * HOUR)


def last_seen(history: History, before: date) -> pl.Series:
    """For each store-item that appears before that day, the last day on which it does."""
    days = (
        history.sales.select(*STORE_ITEM, "date"),
        history.lines.select(*STORE_ITEM, date=pl.col("ts").dt.date()),
    )
    earlier = pl.concat(days).filter(pl.col("date") < before)
    return earlier.group_by(STORE_ITEM).agg(pl.col("date").max())["date"]


def first_useful_day(history: History, until: date) -> date:
    """Where a replay up to that day starts: three years back, or less in a large chain."""
    affordable = _MOST_STORE_ITEM_DAYS // max(len(last_seen(history, until)), 1)
    return max(history.first_day, until - timedelta(min(_MOST_DAYS, max(affordable, HISTORY_DAYS))))


def replay_to_stops(
    shard: Shard,
    history: History,
    stops: Sequence[Stop],
    start: date | None = None,
    until: date | None = None,
) -> Iterator[tuple[Stop, Array]]:
    """Yield each stop with the rows whose stores are there; once per offset from UTC.

    The shard has then seen only events from before that instant.
    """
    zones = sorted({DEFAULT_ZONE, *history.stores["time_zone"].drop_nulls()})
    local = np.array([wall_clock(stop) for stop in stops], np.int64)[:, None].repeat(len(zones), 1)
    numbers = np.broadcast_to(np.arange(len(zones)), local.shape)
    instants = local - utc_offsets(zones, numbers, local, on_wall_clock=True)
    world = shard.world
    events = history_events(history, start, until)
    for instant in Playback(shard).play(events, np.unique(instants).tolist()):
        places, due = np.nonzero(instants == instant)
        for place in np.unique(places):
            names = {zones[zone] for zone in due[places == place]}
            stores = np.flatnonzero(world.stores.zone_names().is_in(list(names)))
            if len(stores):
                yield stops[place], world.ordered(world.rows.of_stores(stores))
