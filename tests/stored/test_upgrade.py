"""A live service is upgraded from commit b1a1c8c to this code, on Apache Kafka."""

import signal
from datetime import timedelta

import pytest

from shelfcast.streams.kafka.checkpoints import last_checkpoint
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.kafka import wait_for
from tests.support.released import TRAINED, Release, unpack
from tests.support.service import read_json, shelfcast, wait_until_drained
from tests.support.verifier import Feed, produce, verify

pytestmark = pytest.mark.kafka

ROLES = ("ingest", "updater", "pool", "sink")


def test_an_upgrade_loses_and_repeats_no_sale_and_no_final_order(
    kafka_settings, workers, tmp_path, monkeypatch
):
    release, (sample, _) = Release(tmp_path / "release"), unpack("bundle", tmp_path)
    monkeypatch.setenv("SHELFCAST_CLICKHOUSE_URL", f"chdb://{tmp_path / 'db'}")
    cluster, topics = Cluster(kafka_settings), kafka_settings.topics
    feed = Feed(seed=11, days=5, receipts=800, items=15)
    live, stopped, upgraded = (feed.end - timedelta(hours=hours) for hours in (78, 48, 24))

    def between(first, last):
        return [m for m in feed.messages if first < m.at <= last]

    def finals():
        return read_json(kafka_settings, topics.final_orders)

    def ends(topic):
        return [end for _, end in sorted(cluster.ends(cluster.partitions([topic])).items())]

    # The release catches up, goes live, and issues a day's final orders with its own bundle.
    release.set_wall_clock(stopped)
    with release.installed():
        # This also creates the topics, with the release's settings.
        shelfcast("model", "activate", sample / "bundle", "--force")
        produce(kafka_settings, [m for m in feed.messages if m.at <= live])
        ingest, updater, pool, sink = (workers.start(role) for role in ROLES)
    updater.wait(lambda: any(ends(topics.final_orders)), "the release's final orders")
    produce(kafka_settings, between(live, stopped))
    wait_until_drained(kafka_settings, lambda: [updater])
    assert [role.end() for role in (updater, pool, sink)] == [0, 0, 0]
    released = finals()

    # Its ingest logs another day, which no checkpoint covers, and dies.
    release.set_wall_clock(upgraded)
    produce(kafka_settings, between(stopped, upgraded))
    wait_for(lambda: not cluster.lag("ingest", cluster.partitions(topics.feeds)), "ingest")
    ingest.end(signal.SIGKILL)
    for shard, end in enumerate(ends(topics.store_log)):
        assert 0 < last_checkpoint(cluster, shard).next_offset < end

    # The tills send two days again: one that is in the checkpoints, and one only in the log.
    resent = between(stopped - timedelta(1), upgraded)
    produce(kafka_settings, [m for m in resent if m.value.startswith(b"{")])
    produce(kafka_settings, [m for m in feed.messages if m.at > upgraded])
    roles = [workers.start(role) for role in ROLES]
    updater = roles[1].wait_ready()

    def clocks_are_current():
        clocks = updater.metric("shelfcast_clock_timestamp_seconds") or 0
        return clocks >= kafka_settings.shards * feed.end.timestamp()

    updater.wait(clocks_are_current, "a tick by the wall clock")
    wait_until_drained(kafka_settings, lambda: [updater])
    assert all(entry["store_items"] for entry in updater.entries("Restored"))
    # A cutoff may pass at any moment, so the sink stops last, once it has everything.
    assert [role.end() for role in roles[:3]] == [0, 0, 0]
    wait_until_drained(kafka_settings, list)
    assert roles[3].end() == 0

    with Warehouse.embedded(tmp_path / "db") as warehouse:
        verify(feed, kafka_settings, warehouse, live)
    orders = finals()
    assert len({order["order_id"] for order in orders}) == len(orders) > len(released) > 0
    assert {order["model"] for order in orders} == {TRAINED}
