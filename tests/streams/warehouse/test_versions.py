"""Every migration and view on older ClickHouse engines, with only the documented grants."""

import html
import re
import subprocess
import urllib.request
from datetime import UTC, date, datetime
from pathlib import Path
from unittest import mock
from urllib.error import HTTPError

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.outputs import OUTPUT_TABLES
from shelfcast.streams.warehouse import client, migrations
from shelfcast.streams.warehouse.client import OLDEST_VERSION, Warehouse
from shelfcast.streams.warehouse.errors import SINK_GRANTS
from shelfcast.streams.warehouse.history import read_history
from shelfcast.streams.warehouse.settings import WarehouseSettings
from tests.support.clickhouse_http import ClickHouseServer
from tests.support.events import Shop, at, event, in_order, trade
from tests.support.servers import fetched
from tests.support.service import COMMAND, shelfcast
from tests.support.warehouse import frame_of

DOCS = Path(__file__).parents[3] / "docs"
CHDB = {OLDEST_VERSION: "3.3.0", "25.8": "4.0.0"}
PLAIN = {"String": "A", "Date": at(10)[:10], "Float64": 12, "Int64": 1, "UInt32": 1}


def documented_grant(user):
    return re.search(rf"(?m)^(GRANT .*) TO {user};", (DOCS / "deploy.md").read_text())[1]


def serve(folder, version, grant):
    engine = fetched("chdb", CHDB[version]) if version in CHDB else None
    return ClickHouseServer(folder, engine=engine, grant=grant)


def connect(server, read_only=False):
    return Warehouse.connect(WarehouseSettings(url=f"{server.url}/shelfcast"), read_only=read_only)


@pytest.fixture(scope="module")
def rows():
    """Of each table: what a shop with a promotion, counts and an override gives, or a plain row."""
    about = {"store_id": "s", "item_id": "A"}
    terms = {"case_size": 6, "unit_cost": 1, "shelf_life_days": 3, "name": "Äpfel"}
    feed = in_order(
        [event("item", at(0), item_id="A", **terms), event("price", at(0), item_id="A", price=3)],
        [event("price", at(9), item_id="A", price=2, promo_type="discount", valid_to=at(11))],
        [event("inventory", at(day, 7), **about, kind="count", quantity=40) for day in range(12)],
        [event("override", at(7, 9), **about, delivery_date=at(8)[:10], cases=9)],
        trade(range(12), hours=(9, 12, 17), A=9, B=1),
    )
    shop = Shop(*feed, mode="replay", model=True)
    made = {table: pl.concat(frames) for table, frames in shop.outputs.items()}
    made["recommendations"] = pl.concat([made["recommendations"], shop.shard.recommend()])
    ones = pl.selectors.float() + 1
    return {table: frame_of(table, {}).with_columns(ones) for table in OUTPUT_TABLES} | made


def fill(warehouse, rows):
    warehouse.migrate()
    for table, frame in rows.items():
        warehouse.insert(table, frame)


def every_view(warehouse):
    listed = warehouse.rows(
        "SELECT name, as_select FROM system.tables "
        "WHERE database = currentDatabase() AND engine = 'View' ORDER BY name"
    )
    views = {}
    for name, definition in (row.values() for row in listed):
        asked = dict(re.findall(r"\{(\w+):(\w+)\}", definition))
        arguments = ", ".join(f"{key} = {PLAIN[kind]!r}" for key, kind in asked.items())
        frame = warehouse.frame(f"SELECT * FROM {name}{f'({arguments})' if asked else ''}")
        frame = frame.drop("stored_at", strict=False)
        views[name] = frame.sort(pl.selectors.exclude(pl.selectors.float() | pl.selectors.nested()))
    return views


@pytest.fixture(scope="module")
def expected(rows, tmp_path_factory):
    """From the newest engine, which the other tests check."""
    with (
        serve(tmp_path_factory.mktemp("newest"), "newest", documented_grant("sink")) as server,
        connect(server) as warehouse,
    ):
        fill(warehouse, rows)
        return every_view(warehouse), read_history(warehouse)


@pytest.fixture(scope="module", params=CHDB)
def reader(request, rows, tmp_path_factory):
    """A server that a sink has filled, now with a reader's grant."""
    folder = tmp_path_factory.mktemp("older")
    with serve(folder, request.param, documented_grant("sink")) as server, connect(server) as sink:
        assert sink.version.startswith(f"{request.param}.")
        fill(sink, rows)
        sink.execute("INSERT INTO shelfcast_migrations SELECT * FROM shelfcast_migrations")
        for migration in migrations.packaged_migrations():  # As after a runner was killed.
            for statement in migration.statements():
                sink.execute(statement)
    with serve(folder, request.param, documented_grant("reader")) as server:
        yield server


def test_every_view_and_the_history_are_as_on_the_newest_engine(reader, expected):
    views, history = expected
    with connect(reader, read_only=True) as warehouse:
        found, read = every_view(warehouse), read_history(warehouse)
        with pytest.raises(ShelfcastError, match=SINK_GRANTS):
            warehouse.insert("alerts", frame_of("alerts", {}))
    assert found.keys() == views.keys() and views["final_orders"].height
    for name, frame in views.items():
        assert frame.columns == found[name].columns, name
        assert_frame_equal(found[name], frame, check_dtypes=False)
    assert (read.first_day, read.last_day) == (history.first_day, history.last_day)
    assert read.first_day.isoformat() == at(0)[:10]
    assert_frame_equal(read.sales, history.sales)
    assert_frame_equal(read.lines, history.lines)


def test_the_page_explain_and_the_export_work_for_a_reader(reader, monkeypatch):
    monkeypatch.setenv("SHELFCAST_CLICKHOUSE_URL", f"{reader.url}/shelfcast")
    assert "Äpfel" in shelfcast("explain", "s", "A").stdout
    assert shelfcast("orders", "--delivery", at(10)[:10]).stdout.count("\n") > 1
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([*COMMAND, "web", "--port", "0"], stdout=subprocess.PIPE) as web:
        try:
            site, paths, kinds = web.stdout.readline().split()[1].decode().rstrip("/"), ["/"], set()
            for path in paths:  # One of each kind of link.
                try:
                    page = direct.open(site + path).read().decode(errors="replace")
                except HTTPError as error:
                    pytest.fail(f"{path}: {error.read().decode().partition('<main')[2]}")
                for link in map(html.unescape, re.findall(r'href="([/?][^"#]*)', page)):
                    link = link if link[0] == "/" else path.partition("?")[0] + link
                    if (kind := re.sub(r"=[^&]*", "", link)) not in kinds:
                        kinds.add(kind)
                        paths.append(link)
        finally:
            web.kill()
    assert len(paths) > 1


@pytest.mark.parametrize("compatibility", ["23.8", "24.8", "25.8"])
def test_dates_times_and_text_keep_their_types_under_a_compatibility_setting(
    warehouse, compatibility
):
    frame = warehouse.frame(
        "SELECT toDate('2024-03-05') AS day, [toNullable(day), NULL] AS days, toUInt16(7) AS n, "
        f"toDateTime(day, 'UTC') AS at, 'é' AS text SETTINGS compatibility = '{compatibility}'"
    )
    day = date(2024, 3, 5)
    assert frame.rows() == [(day, [day, None], 7, datetime(2024, 3, 5, tzinfo=UTC), "é")]


def test_an_older_server_is_refused_by_name(server, monkeypatch):
    guide = (DOCS / "deploy.md").read_text()
    assert f"ClickHouse {OLDEST_VERSION} or later" in guide and f"GRANT {SINK_GRANTS} ON" in guide
    monkeypatch.setattr(client, "OLDEST_VERSION", "99.1")
    with pytest.raises(ShelfcastError, match=r"is version \d+\..*needs 99.1 or later"):
        connect(server)


def test_a_replicated_database_gets_replicated_tables_and_inserts_by_quorum(warehouse):
    """Keeper cannot run here, so this checks only what would be sent, and that it parses."""
    driver = mock.Mock()
    driver.query.return_value.result_rows = []
    answers = [[{"engine": "Replicated"}], [{"name": name} for name in frame_of("alerts").columns]]
    driver.query.return_value.named_results.side_effect = answers
    replicated = Warehouse(driver, Path("cluster"), read_only=False)
    replicated.migrate()
    replicated.insert("alerts", frame_of("alerts", {}))

    sent = [call.args[0].strip() for call in driver.command.call_args_list if not call.kwargs]
    tables = [statement for statement in sent if re.match(r"CREATE (OR REPLACE )?TABLE", statement)]
    assert len(tables) > len(OUTPUT_TABLES)
    for statement in tables:
        assert re.search(r"ENGINE = Replicated\w*MergeTree\b", statement), statement
        assert b"Replicated" in warehouse.query(f"EXPLAIN AST {statement}", "TSV")
    # A Replicated database refuses these, or would leave their rows on one replica.
    refused = r"POPULATE|MATERIALIZED VIEW (?!.* TO )|CREATE TABLE[^;]* AS\s+SELECT"
    assert not [statement for statement in sent if re.search(refused, statement)]
    assert driver.raw_insert.call_args.kwargs["settings"]["insert_quorum"] == "auto"
