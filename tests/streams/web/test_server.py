import socket
import threading
import time

import httpx2
import pytest

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.web.access import Access
from shelfcast.streams.web.kept import Kept, NotYet
from shelfcast.streams.web.server import PageServer
from shelfcast.streams.web.source import Source
from tests.support.kafka import wait_for
from tests.support.released import unpack
from tests.support.service import shelfcast
from tests.support.web import client, serving, words


def test_the_page_and_a_writer_take_turns(folder):
    with serving("--db", folder) as url, httpx2.Client(trust_env=False, timeout=60) as http:
        assert url.startswith("http://127.0.0.1:")
        assert http.get(url).status_code == 200
        with Warehouse.embedded(folder):
            response = http.get(url)
            assert response.status_code == 503 and "Another process is using" in response.text
        assert http.get(url).status_code == 200


def test_a_lingering_page_steps_out_for_another_process(folder):
    source = Source(folder)
    with source.open():
        source.linger()
    assert shelfcast("query", "--db", folder, "SELECT 7").stdout.split()[-1] == "7"
    wait_for(lambda: not source._lingering.locked(), "the engine to stop")


def test_a_folder_that_the_release_replayed_opens(tmp_path):
    folder = unpack("replay", tmp_path)[0] / "folder"
    with serving("--db", folder):
        assert "Orders that need a look" in words(client(folder).get("/"))


def test_only_reading_and_only_under_a_known_name(folder):
    page = client(folder, names=["orders.example"])
    assert page.get("/", headers={"Host": "Orders.example:8460"}).status_code == 200
    assert page.get("/", headers={"Host": "elsewhere.example"}).status_code == 403
    assert page.post("/enter", data={"a": "b"}).status_code == 403
    assert 'method="post"' not in page.get("/").text
    assert page.get("/clickhouse/uuid").status_code == 404


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("/?store=nowhere", "No recommendations for store nowhere"),
        ("/?item=%27%5C%00%FF", "No item has that id or name"),
        ("/?at=s&item=MILK", "has no recommendation for item"),
        ("/?at=s&item=BERRY&delivery=0001-01-01", "has no order of item"),
        ("/?item=BERRY&delivery=soon&more=x&reason=y", "Strawberries in store s"),
        ("/?page=-3&reason=y&sent=z", "No order is on hold for this reason"),
        ("/find?q=%2B%2B", "No item has that id or name"),
        ("/sheet?store=s&delivery=9999-01-01&group=x&page=9", "Nothing is ordered"),
        ("/stock?show=expiring&store=%3Ct%3E", "Nothing is likely to expire"),
    ],
)
def test_an_odd_address_gets_a_plain_answer(folder, address, expected):
    response = client(folder).get(address)
    assert response.status_code == 200 and expected in words(response)


def test_a_wrong_folder_or_a_taken_port_is_refused_at_the_start(folder, tmp_path):
    with pytest.raises(ShelfcastError, match="holds no database"):
        PageServer(tmp_path, "127.0.0.1", 0, Access.of())
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ShelfcastError, match="another --port"),
    ):
        PageServer(folder, "127.0.0.1", taken.getsockname()[1], Access.of())


def test_no_reader_waits_for_a_kept_sum_and_only_changed_data_renews_it():
    kept, may_finish, runs = Kept(), threading.Semaphore(0), []

    def compute():
        may_finish.acquire()
        runs.append(time.monotonic())
        return len(runs)

    def get(stamp):
        try:
            return kept.get("sum", stamp, compute)[0]
        except NotYet:
            return None

    assert get("old") is None
    may_finish.release()
    assert wait_for(lambda: get("old"), "the first sum") == 1
    assert get("new") == 1
    may_finish.release(5)
    wait_for(lambda: get("new") == 2, "the second sum")
    assert kept.get("sum", "new", compute) == (2, 0)
