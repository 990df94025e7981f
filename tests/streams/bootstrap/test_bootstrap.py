"""Bootstrap, a live feed that overlaps it, model swaps, and a change of the shard count."""

import multiprocessing
import tempfile
from datetime import UTC, datetime, time, timedelta

import polars as pl
import pytest

from shelfcast.models.core.forecasting.bundle import NETWORK, Bundle
from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.offline.history.folder import write_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.bootstrap import issued
from shelfcast.streams.bootstrap.seeding import Request, bootstrap
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.models import Activation, ModelStore, activate_at_start, standing
from shelfcast.streams.kafka.outputs import to_json
from shelfcast.streams.kafka.topics import planned_topics, prepare_cluster
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.bundles import scaled_starter
from tests.support.events import starter
from tests.support.service import read_json, shelfcast, wait_until_drained
from tests.support.verifier import restore_shards

HISTORY = simulate_chain(ChainSpec(stores=4, items=6, days=30, seed=2)).history(lines=True)
CUT = HISTORY.last_day - timedelta(3)
KEYS = ["store_id", "item_id"]


@pytest.fixture
def folder(tmp_path):
    write_history(HISTORY, tmp_path / "history")
    return tmp_path / "history"


def drafts(settings):
    rows = pl.DataFrame(
        read_json(settings, settings.topics.recommendations), infer_schema_length=None
    )
    return rows.sort("version").unique(KEYS, keep="last").sort(KEYS)


def assert_whole_ledger(database):
    with Warehouse.embedded(database, wait_seconds=60) as warehouse:
        stored = warehouse.frame("SELECT day, store_id, item_id, units FROM daily_sales")
        reasons = warehouse.frame("SELECT DISTINCT reason FROM dead_letters")["reason"]
    expected = HISTORY.daily_units().select("date", *KEYS, "units")
    assert sorted(stored.filter(pl.col("units") != 0).rows()) == sorted(
        expected.filter(pl.col("units") != 0).rows()
    )
    assert reasons.str.contains("bootstrap").all()


@pytest.mark.kafka
def test_from_history_to_live_through_model_swaps_to_more_shards(
    kafka_settings, workers, folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHELFCAST_CLICKHOUSE_URL", f"chdb://{tmp_path / 'db'}")
    counts, orders = tmp_path / "counts.csv", tmp_path / "orders.csv"
    counts.write_text("store_id;item_id;quantity\nS001;I001;12,5\n")
    orders.write_text(
        f"store_id,item_id,delivery_date,quantity\nS001,I001,{CUT + timedelta(1)},24\n"
    )
    seeded = shelfcast("bootstrap", folder, "--until", CUT, "--counts", counts, "--orders", orders)
    assert "24 store-items in 4 stores" in seeded.stdout

    def drained(settings):
        wait_until_drained(settings, lambda: [service], role="updater")
        return drafts(settings)

    service = workers.start().wait_ready("updater")
    first = drained(kafka_settings)
    assert first.height == 24 and (first["baseline"] > 0).all()
    assert first["on_hand", "on_order"].row(0) == (12.5, 24)
    with pytest.raises(ShelfcastError, match="service is running"):
        bootstrap(kafka_settings, Request(folder, datetime(2025, 1, 1), replace=True), print)

    shelfcast("send", folder, "--from", CUT - timedelta(2))
    live = drained(kafka_settings)
    assert_whole_ledger(tmp_path / "db")
    assert not any(
        row["final"] for row in read_json(kafka_settings, kafka_settings.topics.recommendations)
    )

    worse, similar = scaled_starter(3), scaled_starter(1.001)
    for name, bundle in {"worse": worse, "similar": similar, "corrupt": similar}.items():
        bundle.write(tmp_path / name)
    (tmp_path / "corrupt" / NETWORK).write_bytes(b"cut short")
    for name, fault in {"worse": "Refused as worse", "corrupt": "damaged"}.items():
        assert fault in shelfcast("model", "activate", tmp_path / name, check=False).stderr
    shelfcast("model", "activate", tmp_path / "similar", "--history", folder)
    swapped = drained(kafka_settings)
    assert set(swapped["model"]) == {similar.name} and swapped["baseline"].equals(live["baseline"])
    assert service.end() == 0 and len(service.entries("Starting", "updater")) == 1

    end = HISTORY.last_day + timedelta(1)
    assert "--replace" in shelfcast("bootstrap", folder, "--until", end, check=False).stderr
    monkeypatch.setenv("SHELFCAST_SHARDS", "3")
    shelfcast("bootstrap", folder, "--until", end, "--replace")
    resharded = kafka_settings.model_copy(update={"shards": 3})
    service = workers.start().wait_ready("updater")
    after = drained(resharded)
    assert after["version"].min() > swapped["version"].max() and after["version"].max() < 2**53
    assert set(after["model"]) == {similar.name}
    assert_whole_ledger(tmp_path / "db")

    shelfcast("model", "rollback")
    assert set(drained(resharded)["model"]) == {Bundle.read(None).name}
    listed = shelfcast("model", "list").stdout.splitlines()
    assert listed[1].startswith(similar.name) and listed[2].endswith("starter, active")
    assert service.end() == 0


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("until", "fault"),
    [("2099-01-01", "in the future"), ("2020-01-01", "no sales"), ("2026-01-01", "no sales")],
)
def test_an_end_that_does_not_fit_the_history_is_refused(kafka_settings, folder, until, fault):
    with pytest.raises(ShelfcastError, match=fault):
        bootstrap(kafka_settings, Request(folder, datetime.fromisoformat(until)), print)


@pytest.mark.kafka
def test_a_killed_worker_leaves_nothing_behind(kafka_settings, folder, tmp_path, monkeypatch):
    def kill_the_workers(step):
        for process in multiprocessing.active_children() if step.startswith("Filling") else ():
            process.kill()

    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    request = Request(folder, datetime.combine(HISTORY.first_day + timedelta(3), time()), workers=1)
    with pytest.raises(ShelfcastError, match=r"was killed.*Nothing was installed"):
        bootstrap(kafka_settings, request, print, kill_the_workers)
    cluster = Cluster(kafka_settings)
    assert not any(cluster.ends(cluster.partitions(planned_topics(kafka_settings))).values())
    assert not list(scratch.glob("shelfcast-*"))


@pytest.mark.kafka
def test_a_restart_with_the_same_model_flag_does_not_undo_a_rollback(kafka_settings, tmp_path):
    bundle = scaled_starter(1.01)
    bundle.write(tmp_path)
    activate_at_start(kafka_settings, tmp_path)
    store = ModelStore(Cluster(kafka_settings))
    assert store.active().name == bundle.name
    store.rollback()
    activate_at_start(kafka_settings, tmp_path)
    assert store.active().name == Bundle.read(None).name
    with pytest.raises(ShelfcastError, match="none before it"):
        store.rollback()


def test_each_rollback_goes_one_model_further_back():
    steps = [
        ("a", "run"),
        ("b", "activate"),
        ("b", "activate"),
        ("c", "activate"),
        ("b", "rollback"),
    ]
    assert standing([Activation(name, "", how) for name, how in steps]) == ["a", "b"]


@pytest.mark.kafka
def test_a_new_state_issues_the_final_orders_that_the_old_one_did_not(kafka_settings, folder):
    """The old one stopped in the second day's last freeze, and never gave S004 an order."""
    prepare_cluster(kafka_settings)
    day, writer = datetime.combine(CUT, time(), UTC), Writer(kafka_settings)

    def finals_after_bootstrap():
        bootstrap(kafka_settings, Request(folder, day, replace=True), lambda share: None)
        now, finals = int((day + timedelta(hours=71)).timestamp() * 1000), []
        for shard in restore_shards(kafka_settings):
            shard.scoring.forecaster = starter()
            shard.apply(Record(tick=Tick(now, now, simulated=True)))
            finals += shard.drain().get("recommendations", pl.DataFrame()).to_dicts()
        return pl.DataFrame(finals).select("store_id", "order_id", "as_of").sort("order_id")

    every, store, frozen = finals_after_bootstrap(), pl.col("store_id"), pl.col("as_of")
    stop = every.filter(frozen < day + timedelta(2))["as_of"].max()
    was_issued = (frozen < stop) & (store != "S004") | (frozen == stop) & (store == "S001")
    for message in [*to_json("recommendations", every.filter(was_issued)), b"not ours"]:
        writer.write(kafka_settings.topics.final_orders, message)
    writer.confirm()
    owed = every.filter(~was_issued, frozen > stop - timedelta(1))
    assert owed.filter(frozen == stop).height and finals_after_bootstrap().equals(owed)


@pytest.mark.kafka
def test_late_orders_of_one_shard_do_not_hide_the_newer_ones_of_another(
    kafka_settings, monkeypatch
):
    monkeypatch.setattr(issued, "_FINALS_READ", 2)
    cluster, writer = prepare_cluster(kafka_settings), Writer(kafka_settings)
    noon = datetime.combine(CUT, time(12), UTC)
    stores, frozen = ["on time", "late", "late"], [noon, *[noon - timedelta(hours=2)] * 2]
    for message in to_json("recommendations", pl.DataFrame({"store_id": stores, "as_of": frozen})):
        writer.write(kafka_settings.topics.final_orders, message, partition=0)
    writer.confirm()
    found, instants = issued.Issued(cluster), [each.timestamp() * 1000 for each in frozen]
    assert found.latest == instants[0] and found.of(pl.Series(stores)).to_list() == instants
