"""What commit b1a1c8c stored opens and carries on. tests/samples/README.md describes the samples.

Only facts are compared. No test here may fail because a forecast or the order rule got better.
"""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from typer.testing import CliRunner

from shelfcast.streams.cli import build_app
from shelfcast.streams.kafka.store_log import pacer_from_bytes
from shelfcast.streams.kafka.topics import prepare_cluster
from tests.support.clock import WallClock
from tests.support.released import (
    STARTER,
    TRAINED,
    for_log,
    read_messages,
    read_tables,
    unpack,
    write_messages,
)
from tests.support.service import read_json, shelfcast, wait_until_drained

TABLES = ("daily_sales", "latest_recommendations", "final_orders", "items", "overrides")
STORE_ITEM = ("store_id", "item_id")
TERMS = ("case_size", "unit_cost", "price", "override_cases")
SCHEDULE = ("order_id", "order_by", "delivery_date", "next_delivery_date")
# It has no delivery feed and fell silent, so its stock follows from orders and forecasts.
ESTIMATED_STORE = "S003"
# On the samples' last days these have an unnamed cut and an ad alone, which are of no promo_type.
UNNAMED_OFFERS = ("I005", "I006")


def run(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def keyed(rows, key, fields):
    return {tuple(row[k] for k in key): {name: row[name] for name in fields} for row in rows}


def by_store_item(tables, *fields, where=lambda row: True):
    return keyed(filter(where, tables["latest_recommendations"]), STORE_ITEM, fields)


def assert_same_facts(found, expected):
    for table, key, fields in [
        ("daily_sales", (*STORE_ITEM, "day"), ["units"]),
        ("items", ["item_id"], ["name", "department", "category"]),
        ("overrides", (*STORE_ITEM, "delivery_date"), ["cases", "reason"]),
    ]:
        assert keyed(found[table], key, fields) == keyed(expected[table], key, fields)
    for fields, where in [
        ((*TERMS, *SCHEDULE), lambda row: True),
        (["on_hand"], lambda row: row["store_id"] != ESTIMATED_STORE),
        (["promo_type"], lambda row: row["item_id"] not in UNNAMED_OFFERS),
    ]:
        wanted = by_store_item(expected, *fields, where=where)
        assert by_store_item(found, *fields, where=where) == wanted


def final_cases(tables):
    return {order["order_id"]: order["cases"] for order in tables["final_orders"]}


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """Per stage: the tables that this code gives, those that the release gave, and the output."""
    sample, expected = unpack("replay", tmp_path_factory.mktemp("replay"))
    folder = sample / "folder"
    stages = {"opened": (read_tables(folder, *TABLES), expected["events"], "")}
    for stage in ("events", "soon", "later"):
        said = run("replay", sample / f"{stage}.jsonl", "--out", folder)
        stages[stage] = read_tables(folder, *TABLES), expected[stage], said
    return stages


@pytest.mark.parametrize("stage", ["opened", "events", "soon", "later"])
def test_a_replay_folder_keeps_its_sales_stock_terms_and_prices(replayed, stage):
    found, expected, _ = replayed[stage]
    assert_same_facts(found, expected)


def test_a_replay_folder_recognises_what_it_has_read(replayed):
    assert "Read 0 new events" in replayed["events"][2]
    assert "Read 19 new events and skipped 16 repeats" in replayed["soon"][2]


def test_a_replay_folder_keeps_its_open_orders(replayed):
    """No cutoff passes in `soon`, so all of them are the release's finals or were sent in."""
    found, expected, _ = replayed["soon"]
    assert by_store_item(found, "on_order") == by_store_item(expected, "on_order")
    assert sum(row["on_order"] > 0 for row in found["latest_recommendations"]) > 10


def test_a_replay_folder_neither_loses_nor_repeats_a_final_order(replayed):
    (opened, at_first, _), (found, expected, _) = replayed["opened"], replayed["later"]
    assert final_cases(opened) == at_first["final_orders"]
    assert sorted(o["order_id"] for o in found["final_orders"]) == sorted(expected["final_orders"])
    # A repeat would have replaced its row with a higher version.
    fields = list(opened["final_orders"][0])
    released = keyed(opened["final_orders"], ["order_id"], fields)
    now = keyed(found["final_orders"], ["order_id"], fields)
    assert {key: now[key] for key in released} == released
    assert len(now) > len(released)


def test_overrides_and_statuses_in_a_replay_folder_still_decide_orders(replayed):
    found, _, _ = replayed["later"]
    finals, drafts = final_cases(found), by_store_item(found, "cases")
    assert finals["S001:I001:2025-04-24"] == 17
    for blocked_or_delisted in [("S001", "I009"), ("S001", "I010"), ("S002", "I010")]:
        assert drafts[blocked_or_delisted] == {"cases": 0}
    assert "4006381333931" not in {item for _, item in drafts}


def test_drafts_of_a_continued_replay_folder_outrank_the_released_ones(replayed):
    before, after = (by_store_item(replayed[stage][0], "version") for stage in ("opened", "soon"))
    assert all(after[key]["version"] > before[key]["version"] for key in before)


def test_a_released_bundle_serves_under_its_name(tmp_path):
    sample, expected = unpack("bundle", tmp_path)
    run("replay", sample / "events.jsonl", "--out", tmp_path / "out", "--model", sample / "bundle")
    found = read_tables(tmp_path / "out", "latest_recommendations")
    assert {row["model"] for row in found["latest_recommendations"]} == {TRAINED}

    # Baselines and corrections may improve, so this only says that the inputs are not scrambled.
    now, then = (by_store_item(tables, "demand_p80") for tables in (found, expected))
    assert now.keys() == then.keys()
    errors = [np.log((now[k]["demand_p80"] + 1) / (then[k]["demand_p80"] + 1)) for k in then]
    assert np.isfinite(errors).all()
    assert np.median(np.abs(errors)) < 0.25


def test_ingest_reads_the_released_clock_and_zones(tmp_path):
    sample, _ = unpack("kafka", tmp_path)
    saved = read_messages(sample, "shelfcast.pacer")[-1].value
    pacer, stated = pacer_from_bytes(saved), json.loads(saved)["pacer"]
    assert (pacer.clock, pacer.sales_clock) == (stated["clock"], stated["sales_clock"])
    assert pacer.live
    assert (len(pacer.zones), pacer.zones["S002"]) == (5, "America/New_York")


@pytest.mark.kafka
def test_the_service_goes_on_from_released_checkpoints_and_log(
    kafka_settings, workers, tmp_path, monkeypatch
):
    """Outputs are put back as far as the checkpoints cover them; the log must give the rest.

    Ingest does not run, since it would move the stores' clocks to today.
    """
    sample, expected = unpack("kafka", tmp_path)
    # The sample's own last day: no order is issued for a delivery day that is over.
    WallClock(tmp_path / "clock", monkeypatch, datetime(2025, 4, 23, 16, 20, tzinfo=UTC))
    cluster, topics = prepare_cluster(kafka_settings), kafka_settings.topics
    log_id = cluster.topic_id(topics.store_log)
    checkpoints = [for_log(m, log_id) for m in read_messages(sample, "shelfcast.checkpoints")]
    write_messages(kafka_settings, topics.checkpoints, checkpoints)
    for name in ("shelfcast.store-log", "shelfcast.models", "shelfcast.evidence"):
        write_messages(kafka_settings, topics.prefix + name, read_messages(sample, name))
    ends = expected["ends_at_checkpoint"]["shelfcast.tables"]
    rows = [m for m in read_messages(sample, "shelfcast.tables") if m.offset < ends[m.partition]]
    write_messages(kafka_settings, topics.tables, rows)

    url = f"chdb://{tmp_path / 'db'}"
    roles = [workers.start(role, clickhouse_url=url) for role in ("updater", "pool", "sink")]
    listed = shelfcast("model", "list").stdout.splitlines()
    assert [line.split()[:2] for line in listed[1:]] == [
        [TRAINED, "bootstrap"],
        [STARTER, "rollback"],
    ]
    for role in roles:
        role.wait_ready()
    wait_until_drained(kafka_settings, lambda: roles[:1])
    assert all(entry["store_items"] for entry in roles[0].entries("Restored"))
    assert [role.end() for role in roles] == [0, 0, 0]

    found = read_tables(tmp_path / "db", *TABLES, "closed_days")
    assert_same_facts(found, expected["end"])
    due = expected["end"]["final_orders"].keys() - expected["checkpoint"]["final_orders"].keys()
    issued = [order["order_id"] for order in read_json(kafka_settings, topics.final_orders)]
    assert due and sorted(issued) == sorted(due)
    assert TRAINED in {day["model"] for day in found["closed_days"]}
    assert {row["model"] for row in found["latest_recommendations"]} == {STARTER}
