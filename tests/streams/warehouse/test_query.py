import subprocess
import sys

import pytest
from typer.testing import CliRunner

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.cli import build_app
from shelfcast.streams.warehouse.client import Warehouse, WarehouseUnavailable
from tests.support.warehouse import store

HOLD_OPEN = """
import sys, time
from shelfcast.streams.warehouse.client import Warehouse
with Warehouse.embedded(sys.argv[1]) as warehouse:
    print(warehouse.is_wanted, flush=True)
    sys.stdin.read()
    while not warehouse.is_wanted:
        time.sleep(0.01)
with Warehouse.embedded(sys.argv[1]) as warehouse:
    print(warehouse.query("EXISTS mine_first").decode())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("it's a #1 folder")
    with Warehouse.embedded(path) as warehouse:
        warehouse.migrate()
        store(warehouse, "daily_sales", {"item_id": "0042", "units": 1.5})
    return path


def query(*arguments, **options):
    arguments = ["query", *map(str, arguments)]
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False, **options).stdout


def test_formats(folder):
    sql = "SELECT item_id, units FROM daily_sales"
    assert query(sql, "--db", folder) == "0042\t1.5\n"
    assert query(f"{sql};", "--db", folder, "--format", "JSONEachRow") == (
        '{"item_id":"0042","units":1.5}\n'
    )
    assert query("SELECT '100%s {a}'", "--db", folder) == "100%s {a}\n"
    assert query("-", "--db", folder, input=f"{sql} FORMAT CSV") == '"0042",1.5\n'
    assert query(f"{sql} -- a comment", env={"SHELFCAST_CLICKHOUSE_URL": f"chdb://{folder}"})


def test_changes_need_the_write_flag(folder):
    with pytest.raises(ShelfcastError, match="--write"):
        query("TRUNCATE TABLE stored_daily_sales", "--db", folder)
    query("CREATE VIEW mine AS SELECT count() FROM daily_sales", "--db", folder, "--write")
    assert query("SELECT * FROM mine", "--db", folder) == "1\n"


def test_mistakes_name_the_way_out(folder, tmp_path):
    with pytest.raises(ShelfcastError, match="SHOW TABLES"):
        query("SELECT * FROM sales", "--db", folder)
    with pytest.raises(ShelfcastError, match="holds no database"):
        query("SELECT 1", "--db", tmp_path)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ShelfcastError, match="No ClickHouse is configured"):
        query("SELECT 1", env={"SHELFCAST_CLICKHOUSE_URL": None})


def test_a_holder_can_let_in_one_who_waits_and_cannot_push_back_in(folder):
    command = [sys.executable, "-c", HOLD_OPEN, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"False\n"
        with pytest.raises(WarehouseUnavailable, match="Another process"):
            Warehouse.embedded(folder, wait_seconds=0.1)
        holder.stdin.close()
        query("CREATE VIEW mine_first AS SELECT 1", "--db", folder, "--write")
        assert holder.stdout.readline() == b"1\n"
