"""`send` and `run`, as a user runs them."""

import os
import signal
from datetime import timedelta

import pytest

from shelfcast.models.offline.history.folder import write_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.streams.embedded.replay import replay
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.events import at, encoded, event, sale, write_events
from tests.support.kafka import wait_for
from tests.support.service import read_json, read_topic, shelfcast, wait_until_drained
from tests.support.verifier import Feed, produce, verify_ledger

pytestmark = pytest.mark.kafka

LEDGER = "SELECT store_id, item_id, day, units FROM daily_sales WHERE units != 0 ORDER BY ALL"
REASONS = "SELECT reason, payload FROM dead_letters ORDER BY ALL"


def query(folder, *statements):
    with Warehouse.embedded(folder, wait_seconds=60) as warehouse:
        return [warehouse.query(sql) for sql in statements]


def test_history_sent_through_kafka_gives_the_embedded_ledger_across_restarts(
    kafka_settings, workers, tmp_path
):
    history = simulate_chain(ChainSpec(stores=4, items=8, days=50, seed=1)).history(lines=True)
    folder, cut = tmp_path / "history", history.first_day + timedelta(10)
    write_history(history, folder)
    url, topics = f"chdb://{tmp_path / 'service'}", kafka_settings.topics

    shelfcast("send", folder, "--until", cut)
    service = workers.start(clickhouse_url=url).wait_ready("updater")
    wait_until_drained(kafka_settings, lambda: [service], role="updater")
    # The roles die with their supervisor.
    service.end(signal.SIGKILL)
    wait_for(
        lambda: not any(service.get("/healthz", e["role"]) for e in service.entries("Starting")),
        "the orphans to end",
    )

    service = workers.start(clickhouse_url=url).wait_ready("updater")
    os.kill(service.entries("Starting", "updater")[0]["pid"], signal.SIGKILL)
    shelfcast("send", folder, "--from", cut - timedelta(2))  # Two days come twice.
    wait_until_drained(kafka_settings, lambda: [service], role="updater")
    assert len(service.entries("Starting", "updater")) == 2
    assert service.metric("shelfcast_ingest_messages_total", "ingest") > 0
    # An embedded database can be read beside the running sink.
    on_kafka = query(tmp_path / "service", LEDGER, REASONS)
    assert service.end() == 0

    replay(folder, tmp_path / "embedded")
    assert on_kafka == query(tmp_path / "embedded", LEDGER, REASONS) and on_kafka[0]
    drafts = read_json(kafka_settings, topics.recommendations)
    assert len({(draft["store_id"], draft["item_id"]) for draft in drafts}) == 4 * 8
    assert not any(draft["final"] for draft in drafts)
    chain_records = [
        m for m in read_topic(kafka_settings, topics.store_log) if b'"chain"' in m.value()[:200]
    ]
    assert {message.partition() for message in chain_records} == {0, 1}


def test_a_dirty_file_is_refused_as_the_replay_refuses_it(kafka_settings, workers, tmp_path):
    untyped = sale(at(0, 11), A=1)
    del untyped["type"]
    events = [
        event("store", at(0), store_id="s", time_zone="Asia/Tokyo"),
        *[sale(at(0, 20) + "Z", A=1.5) | {"event_id": "twice"}] * 2,
        sale(at(1, 9), A=2, B=-1),
        sale("2099-01-01T00:00Z", A=7),
        event("price", at(1), item_id="A", price=-1),
        untyped,
        b"\xff\xfe not JSON",
        *[sale(at(1, 10), A="many") for _ in range(25)],
    ]
    source = write_events(tmp_path / "events.jsonl", events)
    assert "28 of them are invalid" in shelfcast("send", source).stdout
    service = workers.start(clickhouse_url=f"chdb://{tmp_path / 'service'}").wait_ready("updater")
    wait_until_drained(kafka_settings, lambda: [service], role="updater")
    assert service.end() == 0

    replay(source, tmp_path / "embedded")
    payloads = "SELECT hex(payload) FROM dead_letters ORDER BY ALL"
    assert query(tmp_path / "service", LEDGER, payloads) == query(
        tmp_path / "embedded", LEDGER, payloads
    )
    assert query(tmp_path / "service", "SELECT kind FROM alerts") == [b"dead_letters\n"]


def test_shadow_mode_publishes_drafts_and_no_final_orders(kafka_settings, workers, tmp_path):
    feed = Feed(seed=4, days=4, receipts=600)
    service = workers.start("--shadow", clickhouse_url=f"chdb://{tmp_path / 'db'}")
    service.wait_ready("ingest")
    # With a gap of over a day before the rest, cutoffs pass on a live feed.
    early = [m for m in feed.messages if m.at < feed.end - timedelta(hours=30)]
    produce(kafka_settings, early)
    # A feed that writes in transactions: what it aborts is not a sale, and blocks nothing.
    till = Writer(kafka_settings, **{"transactional.id": "till", "message.timeout.ms": 60_000})
    till.producer.init_transactions(60)
    till.producer.begin_transaction()
    till.write(kafka_settings.topics.sales, *encoded([sale(feed.end.isoformat(), "S0", A=5)]))
    till.confirm()
    till.producer.abort_transaction(60)

    def clocks_are_current():
        clocks = service.metric("shelfcast_clock_timestamp_seconds", "updater") or 0
        return clocks >= kafka_settings.shards * feed.end.timestamp()

    service.wait(clocks_are_current, "a tick by the wall clock")
    produce(kafka_settings, feed.messages[len(early) :])
    wait_until_drained(kafka_settings, lambda: [service], role="updater")
    assert service.end() == 0
    cluster, topics = Cluster(kafka_settings), kafka_settings.topics
    assert not any(cluster.ends(cluster.partitions([topics.final_orders])).values())
    assert read_json(kafka_settings, topics.recommendations)
    with Warehouse.embedded(tmp_path / "db") as warehouse:
        verify_ledger(feed, warehouse)
