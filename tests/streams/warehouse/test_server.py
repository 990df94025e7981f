"""The HTTP client path, against the front in tests/support."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.client import Warehouse, WarehouseUnavailable
from shelfcast.streams.warehouse.migrations import packaged_migrations
from shelfcast.streams.warehouse.settings import WarehouseSettings
from tests.support.clickhouse_http import ClickHouseServer
from tests.support.warehouse import select, store


def connect(url, read_only=False, **settings):
    return Warehouse.connect(WarehouseSettings(url=url, **settings), read_only=read_only)


def test_runners_at_once_and_again_reach_one_schema(server):
    def migrate(_):
        with connect(f"{server.url}/raced") as warehouse:
            warehouse.migrate()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(migrate, range(3)))
    with connect(f"{server.url}/raced") as warehouse:
        assert warehouse.migrate() == []
        store(warehouse, "recommendations", {"final": True})
        assert select(warehouse, "SELECT count() FROM raced.final_orders") == [(1,)]


def test_an_interrupted_migration_is_finished_without_losing_rows(server):
    with connect(f"{server.url}/interrupted") as warehouse:
        warehouse.migrate()
        store(warehouse, "daily_sales", {"units": 2})
        warehouse.execute("TRUNCATE TABLE shelfcast_migrations")
        warehouse.execute("DROP VIEW daily_sales")
        assert warehouse.migrate() == [migration.name for migration in packaged_migrations()]
        assert select(warehouse, "SELECT units FROM daily_sales") == [(2,)]

        warehouse.execute("INSERT INTO shelfcast_migrations (version) SELECT 999")
        with pytest.raises(ShelfcastError, match="schema version 999"):
            warehouse.migrate()


def test_a_lost_reply_and_an_outage_can_be_retried(server):
    with connect(server.url) as warehouse:
        warehouse.migrate()
        server.lose_insert_replies(100)
        with pytest.raises(WarehouseUnavailable):
            store(warehouse, "daily_sales", {"units": 5})
        server.stop()
        with pytest.raises(WarehouseUnavailable, match="does not answer"):
            store(warehouse, "daily_sales", {"units": 5})
        server.start()
        assert select(warehouse, "SELECT sum(units) FROM daily_sales") == [(5,)]
        store(warehouse, "daily_sales", {"units": 5})
        assert select(warehouse, "SELECT sum(units) FROM daily_sales") == [(5,)]


def test_a_reader_cannot_write_and_is_not_told_to_retry(server):
    with connect(server.url, read_only=True) as warehouse:
        assert warehouse.rows("SELECT {text:String} AS t", {"text": "'\\\n"}) == [{"t": "'\\\n"}]
        with pytest.raises(ShelfcastError, match="--write") as refusal:
            warehouse.query("CREATE TABLE t (a Int8) ENGINE = Memory")
    assert not isinstance(refusal.value, WarehouseUnavailable)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_credentials_over_tls(tmp_path):
    pem = tmp_path / "server.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = ["-keyout", pem, "-out", pem]
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    with ClickHouseServer(tmp_path / "db", credentials="ann:p@ss/1", certificate=pem) as server:
        inline = server.url.replace("://", "://ann:p%40ss%2F1@")
        apart = {"user": "ann", "password": "p@ss/1"}
        for url, settings in [(inline, {}), (server.url, apart), (inline, {"cert_file": pem})]:
            with connect(url, ca_file=pem, **settings) as warehouse:
                assert select(warehouse, "SELECT 1") == [(1,)]
        with pytest.raises(ShelfcastError, match="CERTIFICATE_VERIFY_FAILED") as untrusted:
            connect(inline)
        with pytest.raises(ShelfcastError, match="SHELFCAST_CLICKHOUSE_PASSWORD") as wrong:
            connect(inline, ca_file=pem, password="hunter2")
    for secret in ("hunter2", "p@ss", "p%40ss"):
        assert secret not in f"{untrusted.value}{wrong.value}"


@pytest.mark.parametrize(
    "url",
    [
        "clickhouse://ann:hunter2@db:9000",
        "ann:hunter2@db",
        "http://ann:hunter2/x@db",
        "http://db/?password=hunter2",
        "http://ann:hunter2@db/a`b",
    ],
)
def test_a_bad_url_is_refused_without_being_shown(url):
    settings = WarehouseSettings(url=url)
    with pytest.raises(ShelfcastError, match="must look like") as refusal:
        settings.location()
    assert "hunter2" not in f"{refusal.value}{settings!r}"


def test_certificates_with_an_unencrypted_url_are_refused(tmp_path):
    with pytest.raises(ShelfcastError, match="not encrypted"):
        WarehouseSettings(url="http://db", ca_file=tmp_path).location()
