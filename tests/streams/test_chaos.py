"""Real processes on Apache Kafka, killed and frozen, then checked against the input's totals."""

import signal
from datetime import timedelta

import pytest

from shelfcast.streams.kafka.cluster import Cluster
from tests.support.chaos import ROLES, Chaos
from tests.support.clickhouse_http import ClickHouseServer
from tests.support.clock import WallClock
from tests.support.kafka import ThreeBrokers, require_kafka, settings_for, wait_for
from tests.support.live_chaos import FIRST_FREEZE, GO_LIVE, STEP, LiveChaos
from tests.support.service import read_json
from tests.support.verifier import Feed

pytestmark = [pytest.mark.kafka, pytest.mark.chaos]


@pytest.fixture
def clickhouse(tmp_path):
    with ClickHouseServer(tmp_path / "clickhouse") as server:
        yield server


def test_kills_during_a_skewed_backlog_and_around_final_orders(kafka_settings, workers, clickhouse):
    feed = Feed(seed=1, days=42, receipts=20_000)
    chaos = Chaos(kafka_settings, workers, clickhouse.url, feed, seed=1)
    chaos.send(0.7)  # Over four weeks wait: more than a late sale may be behind.
    for role in ROLES:
        chaos.start(role)
    chaos.running["ingest"][0].wait_ready()
    chaos.kill_at_random("ingest", 0.02)
    chaos.kill_in_checkpoint(0.05)
    for role in ("pool", "sink", "ingest", "updater"):
        chaos.running[role][0].wait_ready()
        chaos.kill_at_random(role, 0.03)
    chaos.drain(sink=False)

    # Final orders go out, and the checkpoint that would cover them never comes.
    chaos.go_live()
    chaos.kill("updater")
    chaos.kill("ingest")
    chaos.finish()


def test_scaling_freezes_and_a_rolling_restart(kafka_settings, workers, clickhouse):
    feed = Feed(seed=2, days=10, receipts=8_000)
    chaos = Chaos(kafka_settings, workers, clickhouse.url, feed, seed=2)
    ingest, first, *_ = [chaos.start(role) for role in ROLES]
    chaos.send(0.1)
    first.wait_ready()

    def holders():
        chaos.revive()
        return [
            w
            for w in chaos.running["updater"]
            if w.metric("shelfcast_checkpoint_age_seconds") is not None
        ]

    def while_sending(condition, what):
        wait_for(lambda: chaos.send(0.0003) or condition(), what)

    added = [chaos.start("updater"), chaos.start("updater"), chaos.start("ingest")]
    while_sending(lambda: all(w.get("/readyz") for w in added) and len(holders()) == 2, "3 workers")

    # Frozen past their sessions, with unsaved changes, and woken when others have taken over.
    ingest = next(w for w in chaos.running["ingest"] if w.metric("shelfcast_ingest_active"))
    frozen = [holders()[0], ingest]
    chaos.send(0.05)
    for worker in frozen:
        worker.tell(signal.SIGSTOP)
    cluster = Cluster(kafka_settings)
    while_sending(
        lambda: (cluster.members("updater"), cluster.members("ingest")) == (2, 1), "expiry"
    )
    chaos.send(0.1)
    log = cluster.partitions([kafka_settings.topics.store_log])
    feeds = cluster.partitions(kafka_settings.topics.feeds)
    wait_for(lambda: not cluster.lag("ingest", feeds) + cluster.lag("updater", log), "the takeover")
    for worker in frozen:
        worker.tell(signal.SIGCONT)
    while_sending(lambda: chaos.revive() or cluster.members("updater") == 3, "the woken to rejoin")

    for worker in [*chaos.running["updater"], *chaos.running["ingest"]]:
        chaos.send(0.03)
        assert chaos.stop(worker.wait_ready()) == 0
        if not chaos.running[role := worker.arguments[0]]:
            chaos.start(role)
    chaos.drain()
    chaos.go_live()
    chaos.finish()


def test_outages_of_clickhouse_and_the_broker(kafka_settings, workers, clickhouse, broker):
    feed = Feed(seed=3, days=6, receipts=4_000)
    chaos = Chaos(kafka_settings, workers, clickhouse.url, feed, seed=3)
    *_, sink = [chaos.start(role) for role in ROLES]
    chaos.send(0.2)
    chaos.drain()

    clickhouse.stop()
    for _ in range(2):
        before = chaos.published(kafka_settings.topics.recommendations)
        chaos.send(0.1)
        chaos.drain(sink=False)
        assert chaos.published(kafka_settings.topics.recommendations) > before
    sink.wait(lambda: sink.metric("shelfcast_sink_failures_total"), "a failed insert")
    assert sink.get("/healthz") and not sink.get("/readyz")
    clickhouse.start()
    clickhouse.lose_insert_replies(3)
    chaos.send(0.1)
    wait_for(lambda: not clickhouse.replies_left_to_lose(), "replies to be lost")

    chaos.send(0.2)
    broker.kill()
    broker.start()
    chaos.go_live()
    chaos.finish()


def test_each_of_three_brokers_dies_around_a_live_freeze(
    workers, clickhouse, tmp_path, monkeypatch
):
    require_kafka()
    end = FIRST_FREEZE + 10 * STEP + timedelta(minutes=2)
    feed = Feed(seed=4, days=2, receipts=2_000, items=96, live_until=end)
    clock = WallClock(tmp_path / "clock", monkeypatch, GO_LIVE)
    with ThreeBrokers(tmp_path / "kafka") as brokers:
        settings = settings_for(brokers, monkeypatch)
        chaos = LiveChaos(settings, workers, clickhouse.url, feed, 4, brokers, clock)
        chaos.send(1)
        for role in (*ROLES, "ingest"):
            chaos.start(role)
        chaos.go_live()

        # A partition keeps its leader until that dies, so each fault meets every leader's death.
        for companion in ("ingest", None, "updater"):
            for number in range(3):
                brokers.heal()
                chaos.approach_freeze(seconds=[2, 0, -1][number])
                chaos.kill_broker(number)
                if companion == "ingest":
                    chaos.kill_active_ingest()
                elif companion:
                    chaos.kill("updater")
                chaos.wait_for_finals()
        chaos.kill_updater_over_a_cutoff()
        chaos.wait_for_finals()
        compared = chaos.finish()
        alerts = read_json(settings, settings.topics.alerts)
    assert compared["held_late"] == len(feed.zones)
    missed = {(a["store_id"], a["at"]) for a in alerts if a["kind"] == "missed_cutoffs"}
    assert len(missed) == len(feed.zones)
