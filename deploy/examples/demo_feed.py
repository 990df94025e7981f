"""Plays a simulated chain into the input topics: the last four weeks at once, then as it happens.

    SHELFCAST_KAFKA_BOOTSTRAP=127.0.0.1:9092 python demo_feed.py

Its sales do not react to the orders: every morning's count simply finds enough for the day.
"""

import argparse
import time
from contextlib import suppress
from datetime import date, timedelta

import numpy as np
import polars as pl

from shelfcast.models.core.log.events import Events
from shelfcast.models.offline.history.events import history_events
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.sending import Sender
from shelfcast.streams.settings import Settings

DAYS_AHEAD = 60


def chain_events(first_day: date, days: int, stores: int, items: int) -> tuple[Events, np.ndarray]:
    """The events in order of time, and those times."""
    spec = ChainSpec(stores=stores, items=items, days=days, start=first_day, time_zone="UTC")
    history = simulate_chain(spec).history()
    counts = history.sales.select(
        "store_id",
        "item_id",
        event_id=pl.format("count-{}-{}", "date", "item_id"),
        occurred_at=pl.col("date").cast(pl.Datetime("ms", "UTC")) + timedelta(hours=6),
        kind=pl.lit("count"),
        quantity=(1.3 * pl.col("units") + 2).round(),
    )
    events = Events.concat([*history_events(history), Events.from_frames({"inventory": counts})])
    times = np.concatenate([frame["occurred_at"] for frame in events.tables.values()])
    return events.sorted_by(times), np.sort(times)


def main() -> None:
    parser = argparse.ArgumentParser(description="Plays a simulated chain into the input topics.")
    parser.add_argument("--stores", type=int, default=6)
    parser.add_argument("--items", type=int, default=40)
    parser.add_argument("--days", type=int, default=28, help="days of history to send first")
    parser.add_argument("--once", action="store_true", help="stop on reaching the present")
    options = parser.parse_args()

    cluster = Cluster(Settings.load())
    sender = Sender(cluster)
    first_day = date.today() - timedelta(options.days)
    days = options.days + DAYS_AHEAD
    events, times = chain_events(first_day, days, options.stores, options.items)
    # After a restart, the past has been told already.
    restarted = any(cluster.ends(cluster.partitions([cluster.settings.topics.sales])).values())
    sent = np.searchsorted(times, time.time() * 1000) if restarted else 0
    while sent < len(times):
        due = np.searchsorted(times, time.time() * 1000)
        sender.send(events.split_at(np.array([sent, due]))[1])
        sent = due
        if options.once:
            break
        time.sleep(1)
    print(f"Sent {sender.sent.total():,} events.")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
