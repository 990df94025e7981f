import pytest
from typer.testing import CliRunner

from shelfcast.streams.cli import build_app
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.clickhouse_http import ClickHouseServer
from tests.support.events import at, encoded, event, sale
from tests.support.warehouse import store

pytestmark = pytest.mark.kafka


def doctor(**variables):
    environment = {f"SHELFCAST_{name}": value for name, value in variables.items()}
    result = CliRunner().invoke(build_app(), ["doctor"], env=environment, catch_exceptions=False)
    return result.exit_code, [" ".join(line.split()) for line in result.stdout.splitlines()]


def said(lines, start, advice=""):
    return any(line.startswith(start) and advice in line for line in lines)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ClickHouseServer(tmp_path_factory.mktemp("server"), credentials="ann:right") as running:
        yield running.url.replace("://", "://ann:right@")


def test_a_fresh_setup_is_told_what_comes_next_and_is_left_unchanged(kafka_settings, server):
    for _ in range(2):
        code, lines = doctor(CLICKHOUSE_URL=f"{server}/fresh")
        assert code == 0, lines
        assert said(lines, "warn Topics Missing: all", "shelfcast run")
        assert said(lines, "warn Tables", "0001_tables")
    assert said(lines, "warn Role updater Not running")
    assert said(lines, "ok Model", "starter")


def test_each_fault_is_named_with_its_remedy(kafka_settings, server, tmp_path):
    prepare_cluster(kafka_settings)
    topics, writer = kafka_settings.topics, Writer(kafka_settings)
    feeds = {
        topics.sales: [sale(at(0), A="two"), sale(at(0), A=1)],
        topics.prices: [b"\0\0\0\0\1avro"],
        topics.displays: [event("display", "2099-01-01T00:00Z", item_id="A", capacity=1)],
        topics.catalog: [event("item", at(0), item_id="A")],
    }
    for topic, events in feeds.items():
        writer.write_all(topic, encoded(events), [None] * len(events))
    writer.confirm()
    code, lines = doctor(
        CLICKHOUSE_URL=server, CLICKHOUSE_PASSWORD="hunter2", SHARDS="3", MODEL=str(tmp_path)
    )
    assert code == 1 and "hunter2" not in str(lines)
    assert said(lines, "fail Topics", "SHELFCAST_SHARDS")
    assert said(lines, "fail SHELFCAST_MODEL")
    assert said(lines, f"fail {topics.sales} 1 of the newest 2", "lines.quantity")
    assert said(lines, f"fail {topics.prices}", "SHELFCAST_SCHEMA_REGISTRY_URL")
    assert said(lines, f"fail {topics.displays}", "in the future")
    assert said(lines, f"warn {topics.inventory} Empty")
    assert said(lines, f"ok {topics.catalog}", "valid, up to 2025-03-03")
    assert said(lines, "fail ClickHouse", "SHELFCAST_CLICKHOUSE_PASSWORD")


def test_clickhouse_is_checked_even_when_kafka_is_misconfigured(
    kafka_settings, server, monkeypatch
):
    monkeypatch.setenv("SHELFCAST_CLICKHOUSE_URL", server)
    with Warehouse.open(None, read_only=False) as warehouse:
        warehouse.migrate()
        store(warehouse, "store_health", {"store_id": "s7", "status": "silent", "time_zone": "UTC"})
    code, lines = doctor(KAFKA_USERNAME="ann")
    assert code == 1 and said(lines, "fail Kafka Bad settings")
    assert said(lines, "ok Stores 1 in UTC") and said(lines, "warn Stores", "s7 (silent)")
