"""Nothing that befalls the sink stops orders, and little stops the sink."""

import subprocess
import sys
from pathlib import Path

import pytest

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.outputs import publish
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.roles import supervisor
from shelfcast.streams.roles.health import Health
from shelfcast.streams.roles.process import EXIT_NEEDS_OPERATOR
from shelfcast.streams.roles.sink import Sink
from shelfcast.streams.settings import Settings
from shelfcast.streams.warehouse.client import Warehouse, WarehouseUnavailable
from shelfcast.streams.warehouse.errors import PASSING
from shelfcast.streams.warehouse.settings import WarehouseSettings
from tests.support.clickhouse_http import ClickHouseServer
from tests.support.warehouse import frame_of, select, store

# In a process of its own, since the fault is a crash.
LAG_WHILE_THE_COORDINATOR_MOVES = """
from confluent_kafka import KafkaError
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.settings import Settings
from tests.support.mock_kafka import OFFSET_FETCH, MockKafka

Cluster._connect = lambda self: None  # The mock has no controller to describe it.
with MockKafka() as kafka:
    kafka.create_topic("alerts")
    cluster = Cluster(Settings(kafka_bootstrap=kafka.address, kafka_timeout_seconds=30))
    kafka.fail_next(OFFSET_FETCH, KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_NOT_AVAILABLE)
    print(cluster.lag("sink", [("alerts", 0)]))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ClickHouseServer(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="module")
def warehouse(server):
    with Warehouse.connect(WarehouseSettings(url=server.url)) as connected:
        connected.migrate()
        yield connected


@pytest.mark.parametrize(
    ("status", "code"),
    [(500, None), (502, None), (522, None), *[(500, c) for c in (201, 225, 439, 745)]],
)
def test_a_passing_failure_is_known_as_one(server, warehouse, status, code):
    server.fail_inserts(status, code)
    with pytest.raises(WarehouseUnavailable):
        store(warehouse, "alerts", {})


def test_the_passing_codes_mean_what_we_take_them_to(warehouse):
    names = select(warehouse, f"SELECT errorCodeToName(arrayJoin({list(PASSING)}))")
    assert [name for (name,) in names] == list(PASSING.values())


def test_the_sink_waits_out_any_failure_but_one_that_needs_a_person(
    kafka, server, warehouse, monkeypatch
):
    monkeypatch.setenv("SHELFCAST_CLICKHOUSE_URL", server.url)
    cluster = prepare_cluster(Settings())

    def run_sink_on(alert_id):
        writer, health = Writer(cluster.settings), Health("sink", 100)
        publish(
            writer, cluster.settings.topics, "alerts", frame_of("alerts", {"alert_id": alert_id})
        )
        writer.confirm()
        kafka.when_idle = health.stopping.set
        health.stopping.wait = lambda _seconds: False
        Sink(cluster, health).run()

    for status, code in [(502, None), (404, None), (500, 201), (500, 49), (500, 12345)]:
        server.fail_inserts(status, code)
    run_sink_on("kept")
    assert select(warehouse, "SELECT alert_id FROM alerts") == [("kept",)]
    server.fail_inserts(403, 497)
    with pytest.raises(ShelfcastError, match="the sink needs CREATE"):
        run_sink_on("denied")


def test_rows_of_releases_with_other_columns_are_stored_from_one_batch(
    kafka, server, warehouse, monkeypatch
):
    monkeypatch.setenv("SHELFCAST_CLICKHOUSE_URL", server.url)
    cluster, health = prepare_cluster(Settings()), Health("sink", 100)
    writer = Writer(cluster.settings)
    older, own, newer = (frame_of("closed_days", {"item_id": item, "uplift": 2}) for item in "ABC")
    for frame in (older.drop("uplift"), own, newer.with_columns(novel=1)):
        publish(writer, cluster.settings.topics, "closed_days", frame)
    writer.confirm()
    kafka.when_idle = health.stopping.set
    Sink(cluster, health).run()
    stored = select(warehouse, "SELECT item_id, uplift FROM closed_days ORDER BY item_id")
    assert stored == [("A", 1), ("B", 2), ("C", 2)]


@pytest.mark.parametrize(("failing", "outcome"), [("sink", 0), ("updater", EXIT_NEEDS_OPERATOR)])
def test_only_the_sink_may_need_an_operator_without_stopping_the_rest(
    monkeypatch, failing, outcome
):
    started, signals, popen = [], [], subprocess.Popen

    def start(command, **options):
        started.append(role := command[-2])
        if started.count(failing) == 2:
            signals[0].set()
        script = f"exit {EXIT_NEEDS_OPERATOR}" if role == failing else "exec sleep 100"
        return popen(["sh", "-c", script], **options)

    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(supervisor, "start_logging", lambda *_: None)
    monkeypatch.setattr(supervisor, "stop_on_signals", signals.append)
    assert supervisor.supervise(["updater", "sink"], Settings()) == outcome
    assert started == ["updater", "sink", *(["sink"] if failing == "sink" else [])]


def test_asking_for_lag_while_the_coordinator_moves_does_not_crash_the_process():
    command = [sys.executable, "-c", LAG_WHILE_THE_COORDINATOR_MOVES]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "0\n"), done.stderr
