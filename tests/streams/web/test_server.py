from datetime import timedelta
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.web.page import dashboard
from shelfcast.streams.web.results import Results
from shelfcast.streams.web.selection import Selection
from shelfcast.streams.web.server import PageServer
from tests.support.warehouse import TODAY, store


def request(url, target="/", method="GET", **headers):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request(method, target, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_the_page_and_a_writer_take_turns(url, folder):
    assert url.startswith("http://127.0.0.1:")
    assert request(url)[0] == 200
    with Warehouse.embedded(folder, wait_seconds=0):
        status, page = request(url)
        assert status == 503 and "Another process is using" in page
    assert request(url)[0] == 200


def test_only_reading_and_only_under_a_known_name(url):
    assert request(url, Host="localhost:8460")[0] == 200
    assert request(url, Host="elsewhere.example")[0] == 403
    assert request(url, method="POST")[0] == 501
    assert request(url, "/clickhouse/uuid")[0] == 404


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("store=nowhere", "No recommendations for store nowhere"),
        ("item=%27%5C%00%FF", "No item has the id or name"),
        ("at=s&item=MILK", "has no recommendation for item"),
        ("item=BERRY&delivery=0001-01-01", "has no order of item"),
        ("item=BERRY&delivery=soon&more=x&reason=y", "Strawberries in store s"),
    ],
)
def test_an_odd_address_gets_a_plain_answer(url, query, expected):
    status, page = request(url, f"/?{query}")
    assert status == 200 and expected in page


def test_a_database_that_is_still_filling(tmp_path):
    results = Results()
    with Warehouse.embedded(tmp_path) as warehouse:
        assert "No tables yet" in dashboard(warehouse, Selection(), results)
        warehouse.migrate()
        assert "No recommendations" in dashboard(warehouse, Selection(), results)
        store(warehouse, "recommendations", {})
        assert "No day has closed yet" in dashboard(warehouse, Selection(), results)
        days = [
            {"item_id": item, "units": units}
            for item, units in {"a": 1, "b": 2, "c": 3, "d": 9}.items()
        ]
        forecast = {"day": TODAY - timedelta(1), "exposure": 1, "p80": 5, "uncorrected_p80": 5}
        store(warehouse, "closed_days", *(day | forecast for day in days))
        assert "<dt>Within the P80</dt><dd>75%</dd>" in dashboard(warehouse, Selection(), results)


def test_a_wrong_folder_or_a_taken_port_is_refused_at_the_start(url, folder, tmp_path):
    with pytest.raises(ShelfcastError, match="holds no database"):
        PageServer(tmp_path, "127.0.0.1", 0, [])
    with pytest.raises(ShelfcastError, match="another --port"):
        PageServer(folder, "127.0.0.1", urlsplit(url).port, [])
