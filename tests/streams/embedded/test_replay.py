import json
import signal
import subprocess
import sys
import threading
import time

import pytest

from shelfcast.models.offline import events_file
from shelfcast.models.offline.history.folder import write_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.embedded import runner
from shelfcast.streams.embedded.replay import replay
from shelfcast.streams.embedded.state_folder import StateFolder
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.events import at, event, in_order, sale, trade, write_events

FEED = [
    event("item", at(0), item_id="A", case_size=6, lead_time_days=1, order_cutoff="14:00"),
    event("inventory", at(0), store_id="s", item_id="A", kind="count", quantity=40),
    *in_order(trade(range(33), hours=[9, 15], A=4, B=1), trade(range(33), "t", [11], A=2)),
]
FEED[50:50] = [b'{"cut off', sale("2099-01-01T00:00:00Z", A=1), sale(at(3, 12), A=7)]


def contents(directory):
    queries = [
        "SELECT * EXCEPT version FROM latest_recommendations ORDER BY store_id, item_id",
        "SELECT * EXCEPT version FROM final_orders ORDER BY order_id",
        "SELECT store_id, item_id, day, units FROM daily_sales ORDER BY ALL",
        "SELECT reason FROM dead_letters ORDER BY ALL",
    ]
    with Warehouse.embedded(directory) as warehouse:
        return [warehouse.rows(query) for query in queries]


@pytest.fixture(scope="module")
def one_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    replay(write_events(folder / "all.jsonl", FEED), folder / "out")
    return contents(folder / "out")


def test_one_run_fills_every_table(one_run):
    latest, finals, sales, letters = one_run
    assert [(row["store_id"], row["item_id"]) for row in latest] == [
        ("s", "A"),
        ("s", "B"),
        ("t", "A"),
    ]
    assert len([row for row in finals if (row["store_id"], row["item_id"]) == ("s", "A")]) == 33
    assert sum(row["units"] for row in sales) == 33 * 12 + 7
    assert len(letters) == 2


def test_overlapping_files_end_where_one_run_does(one_run, tmp_path):
    for name, part in [("first", FEED[:70]), ("second", FEED[40:]), ("whole again", FEED)]:
        replay(write_events(tmp_path / name, part), tmp_path / "out")
    assert contents(tmp_path / "out") == one_run


@pytest.mark.parametrize("saves", [3, 6])
def test_a_run_that_dies_before_a_checkpoint_ends_where_one_run_does(
    one_run, tmp_path, monkeypatch, saves
):
    monkeypatch.setattr(events_file, "_BATCH_BYTES", 3000)
    monkeypatch.setattr(runner, "_CHECKPOINT_SECONDS", 0)
    source, real_save, calls = write_events(tmp_path / "all.jsonl", FEED), StateFolder.save, []

    def dying_save(*arguments):
        calls.append(None)
        if len(calls) == saves:
            raise KeyboardInterrupt
        real_save(*arguments)

    monkeypatch.setattr(StateFolder, "save", dying_save)
    with pytest.raises(KeyboardInterrupt):
        replay(source, tmp_path / "out")
    replay(source, tmp_path / "out")
    assert contents(tmp_path / "out") == one_run


def test_a_history_folder_fills_the_ledger_and_issues_no_orders(tmp_path):
    chain = simulate_chain(ChainSpec(stores=2, items=4, days=10))
    write_history(chain.history(), tmp_path / "history", "csv")
    replay(tmp_path / "history", tmp_path / "out")
    latest, finals, sales, letters = contents(tmp_path / "out")
    assert (len(latest), finals, letters) == (8, [], [])
    assert sum(row["units"] for row in sales) == chain.demand.sum()


def test_the_command_reads_a_file_saved_on_windows_without_torch(tmp_path):
    text = "\r\n\r\n".join(json.dumps(one) for one in trade([0], A=1))
    (tmp_path / "events.jsonl").write_bytes(text.encode("utf-8-sig"))
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "shelfcast.streams",
        "replay",
        "events.jsonl",
        "--out",
        "out",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Read 12 new events" in done.stdout
    assert "Refused" not in done.stdout
    assert " torch\n" not in done.stderr


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("sales.csv", b"date,units\n", "Put it in a folder"),
        ("list.json", b'[{"type": "sale"}]', "not JSON Lines"),
        ("wide.jsonl", '{"type": "sale"}'.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_of_another_kind_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ShelfcastError, match=cause):
        replay(tmp_path / name, tmp_path / "out")


def test_ctrl_c_does_not_wait_for_a_large_history_to_be_sorted(tmp_path, monkeypatch, request):
    # A run in a shell's background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    write_history(simulate_chain(ChainSpec(1, 2, 3)).history(), tmp_path / "history")
    sorted_all = []

    def slow_sort(parts):
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(2)
        sorted_all.append(True)
        yield from ()

    monkeypatch.setattr("shelfcast.streams.embedded.replay.history_events", slow_sort)
    with pytest.raises(KeyboardInterrupt):
        replay(tmp_path / "history", tmp_path / "out")
    assert not sorted_all


def test_no_checkpoint_covers_rows_that_could_not_be_stored(one_run, tmp_path, monkeypatch):
    source, insert = write_events(tmp_path / "all.jsonl", FEED), Warehouse.insert

    def failing(warehouse, table, rows):
        if table == "dead_letters":
            time.sleep(0.3)
            raise OSError("No space left on device")
        insert(warehouse, table, rows)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Warehouse, "insert", failing)
        replay(source, tmp_path / "out")
    assert replay(source, tmp_path / "out").repeated == 0
    assert contents(tmp_path / "out") == one_run
