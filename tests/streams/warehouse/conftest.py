import pytest

from shelfcast.streams.warehouse.client import Warehouse
from tests.support.clickhouse_http import ClickHouseServer
from tests.support.warehouse import empty


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    with Warehouse.embedded(tmp_path_factory.mktemp("embedded")) as opened:
        opened.migrate()
        yield opened


@pytest.fixture
def warehouse(migrated):
    empty(migrated)
    return migrated


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ClickHouseServer(tmp_path_factory.mktemp("server")) as running:
        yield running
