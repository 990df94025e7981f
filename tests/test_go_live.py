"""Follows docs/go-live.md word for word, on a small simulated chain."""

import os
import re
import shlex
import subprocess
import urllib.request
from datetime import date, timedelta
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest

from shelfcast.models.offline.history.folder import write_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.kafka import wait_for
from tests.support.service import COMMAND, Workers, read_json, shelfcast, wait_until_drained

GUIDE = (Path(__file__).parents[1] / "docs" / "go-live.md").read_text()


def export(history, go_live):
    write_history(history, Path("exports"), "csv")
    counts = history.daily_units().filter(date=go_live)
    counts.select("store_id", "item_id", quantity=3 * pl.col("units")).write_csv("counts.csv")


def read_page():
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(
        [*COMMAND, "web", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as web:
        try:
            return direct.open(web.stdout.readline().split()[1]).read().decode()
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
            said[name] = read_page()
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
    assert "36 store-items" in said["web"] and "Expected demand until" in said["web"]
    _, first, second, active = (line.split()[0] for line in said["model list"].splitlines())
    assert first == active != second
    assert read_json(kafka_settings, kafka_settings.topics.final_orders) == []
