"""Follows docs/go-live.md word for word, on a small simulated chain."""

import json
import os
import re
import shlex
import shutil
import subprocess
import urllib.request
from datetime import date, timedelta
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlencode, urljoin

import openpyxl
import polars as pl
import pytest
from typer.testing import CliRunner

from shelfcast.models.offline.history.folder import write_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.streams.cli import build_app
from shelfcast.streams.settings import Settings
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.kafka import wait_for
from tests.support.mapped import change, item, price_row, receipt, write_lines
from tests.support.service import COMMAND, Workers, read_json, shelfcast, wait_until_drained

ROOT = Path(__file__).parents[1]
FITTING, GUIDE = (ROOT / "docs" / "go-live.md").read_text().split("## Settings")
STORE_ITEMS = "SELECT DISTINCT store_id, item_id FROM latest_recommendations"


def export(history, go_live):
    write_history(history, Path("exports"), "csv")
    counts = history.daily_units().filter(date=go_live)
    counts.select("store_id", "item_id", quantity=3 * pl.col("units")).write_csv("counts.csv")


def read_pages():
    """The first page, and that of each store-item's order."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(
        [*COMMAND, "web", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as web:
        try:
            address = web.stdout.readline().split()[1]
            paths = [
                f"/order?{urlencode({'store': store, 'item': item_id})}"
                for store, item_id in map(
                    str.split, shelfcast("query", STORE_ITEMS).stdout.splitlines()
                )
            ]
            return [direct.open(urljoin(address, path)).read().decode() for path in ["/", *paths]]
        finally:
            web.terminate()


def follow_guide(settings, go_live, workers):
    """Each command's output, by its first two words. The reader waits where the guide says to."""
    said = {}
    for line in re.findall(r"(?m)^shelfcast (.*)", GUIDE.replace("$GO_LIVE", str(go_live))):
        arguments = shlex.split(line)
        name = " ".join(arguments[:2]) if arguments[0] == "model" else arguments[0]
        if name == "run":
            workers.start(*arguments[1:]).wait_ready("updater")
        elif name == "web":
            said[name] = read_pages()
        else:
            said[name] = shelfcast(*arguments).stdout
        if name == "send":
            wait_until_drained(settings, lambda: workers.started, role="updater")
        elif name in ("model activate", "model rollback"):
            wait_until_serving(re.findall(r"\b[0-9a-f]{12}\b", said[name])[-1])
    assert workers.started[0].end() == 0
    return said


def wait_until_serving(model):
    def serves():
        with Warehouse.open(None, wait_seconds=120) as warehouse:
            models = warehouse.query("SELECT DISTINCT model FROM latest_recommendations")
        return models.decode().split() == [model]

    wait_for(serves, f"model {model} to serve")


@pytest.mark.kafka
@pytest.mark.skipif(
    not (find_spec("torch") or os.environ.get("CI")), reason="needs the train extra"
)
def test_from_exports_to_the_page_a_swap_and_a_rollback(kafka_settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHELFCAST_CLICKHOUSE_URL", "chdb://rehearsal")
    history = simulate_chain(ChainSpec(stores=3, items=12, days=42, seed=11)).history()
    go_live = history.last_day - timedelta(2)
    export(history, go_live)
    with Workers(tmp_path) as workers:
        said = follow_guide(kafka_settings, go_live, workers)

    totals = (
        history.daily_units()
        .filter(pl.col("date") >= go_live)
        .group_by("date")
        .agg(pl.col("units").sum())
    )
    stored = [line.split() for line in said["query"].splitlines()]
    assert [(date.fromisoformat(day), float(units)) for day, units in stored] == sorted(
        totals.select("date", "units").rows()
    )
    assert said["dead-letters"] == "No dead letters.\n"
    assert "Not running" not in said["doctor"]
    first_page, *orders = said["web"]
    assert "Orders that need a look" in first_page
    assert ["Expected demand until" in page for page in orders] == 36 * [True]
    _, first, second, active = (line.split()[0] for line in said["model list"].splitlines())
    assert first == active != second
    assert read_json(kafka_settings, kafka_settings.topics.final_orders) == []


@pytest.fixture
def own_files(tmp_path, monkeypatch):
    """As the guide describes them, with its examples copied in. The sales end on Sunday 5 May."""
    monkeypatch.chdir(tmp_path)
    Path("exports").mkdir()
    rows = ["Umsätze", "", "Betrieb;Artikel;Kalendertag;Menge;ME;Umsatz;Aktion"]
    for day in range(112):
        for number in (1, 2, 3, 4):
            promoted = (day // 7 + number) % 2
            units, cents = (30, 80) if promoted else (10, 100)
            cells = f"{number:018};{date(2024, 1, 15) + timedelta(day):%d.%m.%Y};{units},000;ST"
            rows.append(f"0107;{cells};{units * cents // 100},00;{'W1' * promoted}")
    Path("exports/umsatz.csv").write_text("\n".join(rows), "cp1252")
    articles = ["MATNR;MAKTX;UMREZ;MHDRZ;PLIFZ;MSTAE;LIFNR;BESTTAGE;UZEIT"]
    articles += [f"{n:018};Gemüse;4;9;1;{'01' * (n == 4)};55;0100100;093000" for n in (1, 2, 3, 4)]
    Path("exports/mara.csv").write_text("\n".join(articles), "cp1252")
    book = openpyxl.Workbook()
    book.active.append(["Artikel", "von", "bis", "Aktionspreis", "Mechanik", "Filialen"])
    book.active.append([2, date(2024, 7, 1), date(2024, 7, 7), 0.8, "Preis", "alle"])
    book.save("promotions.xlsx")
    offer = price_row(2, "00042", 500, date(2024, 5, 6), date(2024, 5, 6), "AKTION")
    changes = [change("r", None, price_row(1, "00042", 800)), change("c", None, offer, 1)]
    write_lines(Path("prices.jsonl"), [*changes, change("d", offer, None, 2), None])
    labels = [item("2300042006001"), item("2800043012501"), item("PFAND", kind="DEPOSIT")]
    sold = [receipt(1, item("7", 3), *labels), receipt(2, item("7", 1, kind="RETURN"))]
    write_lines(Path("pos.jsonl"), [*sold, receipt(3, item("7", 9), training=True)])
    for source, target in re.findall(r"(?m)^cp -n (\S+) (\S+)", FITTING):
        for file in ROOT.glob(source):
            shutil.copy(file, target)


SOLD = [("00042", 0.75), ("00043", 1.25), ("7", 2)]


def test_from_a_retailers_own_files_to_orders(own_files):
    results = [
        CliRunner().invoke(build_app(), shlex.split(line), catch_exceptions=False)
        for line in re.findall(r"(?m)^shelfcast (.*)", FITTING)
    ]
    assert [each.exit_code for each in results] == [0] * 8
    assert not any("Refused" in each.output for each in results)
    orders = [line.split("\t") for line in results[1].output.splitlines()]
    # Tuesday at 09:30 in Berlin.
    assert {(by[:16], day) for _, _, by, day, _ in orders} == {("2024-05-07 07:30", "2024-05-08")}
    assert [int(cases) > 0 for *_, cases in orders] == [True, True, True, False]
    (plan,) = pl.read_csv("plan.csv", infer_schema=False).rows(named=True)
    assert (plan["store_id"], plan["item_id"], plan["end"]) == ("0107", f"{2:018}", "2024-07-08")
    assert float(plan["p50"]) == pytest.approx(210, rel=0.2)
    assert "2 gave 2 events, 1 were left out" in results[4].output
    assert [
        (i, float(units)) for i, units in map(str.split, results[7].output.splitlines())
    ] == SOLD


@pytest.mark.kafka
def test_own_feeds_on_kafka(own_files, kafka_settings, tmp_path, monkeypatch):
    monkeypatch.setenv("SHELFCAST_CLICKHOUSE_URL", "chdb://rehearsal")
    monkeypatch.setenv("SHELFCAST_MAPPING", "mapping.toml")
    settings, broken = Settings.load(), receipt(4, item("7", "many"))
    with Path("pos.jsonl").open("a") as file:
        file.write("\n" + json.dumps(broken))

    def said(*arguments):
        return CliRunner().invoke(build_app(), arguments, catch_exceptions=False).output

    said("bootstrap", "exports", "--until", "2024-05-06")
    said("send", "pos.jsonl")
    said("send", "prices.jsonl")
    assert "lines.quantity: Input is not a number" in said("map", "mapping.toml", "--topic", "pos")
    assert "(mapping.toml, feeds.pos). Its value is 'many'" in said("doctor")
    with Workers(tmp_path) as workers:
        workers.start("--shadow").wait_ready("updater")
        wait_until_drained(settings, lambda: workers.started, role="updater")
    sql = "SELECT item_id, round(units, 3) FROM daily_sales WHERE day = '2024-05-06' AND units != 0"
    assert sorted((i, float(u)) for i, u in map(str.split, said("query", sql).splitlines())) == SOLD
    (letter,) = read_json(settings, settings.topics.dead_letters)
    assert letter["origin"] == f"{settings.topics.prefix}till.transactions:0"
