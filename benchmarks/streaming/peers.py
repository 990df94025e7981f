"""Runs a peer over the same receipts, and checks its totals from its own topic."""

import json
import subprocess
import sys
import uuid
from importlib.resources import files
from pathlib import Path

import polars as pl
from confluent_kafka.admin import NewTopic

from benchmarks.streaming.load import Load
from benchmarks.streaming.verify import require_totals
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.topics import delete_topics
from shelfcast.streams.settings import Settings
from tests.support.service import read_topic

PEERS = Path(__file__).parents[1] / "peers"
_PATIENCE_SECONDS = 1_800


def has_quix(python: str) -> bool:
    return not subprocess.run([python, "-c", "import quixstreams"], capture_output=True).returncode


def quix_counter(address: str, folder: Path, load: Load, python: str) -> dict[str, float]:
    return _run("quix_counter", python, address, folder, load)


def faust_per_event(address: str, folder: Path, load: Load) -> dict[str, float]:
    network = files("shelfcast.models.core.forecasting") / "starter" / "model.onnx"
    return _run("faust_per_event", sys.executable, address, folder, load, str(network))


def _run(
    peer: str, python: str, address: str, folder: Path, load: Load, *more: str
) -> dict[str, float]:
    """A peer prints the time it took from its first receipt until its last write was confirmed."""
    settings = Settings.load(kafka_bootstrap=address, kafka_timeout_seconds=60)
    cluster, name = Cluster(settings), f"{peer}-{uuid.uuid4().hex[:8]}"
    topics = [NewTopic(f"{name}-{each}", settings.partitions) for each in ("sales", "orders")]
    for reply in cluster.admin.create_topics(topics).values():
        reply.result()
    receipts, writer = load.messages.filter(kind="sale"), Writer(settings)
    writer.write_all(f"{name}-sales", receipts["value"].to_list(), receipts["key"].to_list())
    writer.confirm()

    command = [
        python,
        PEERS / f"{peer}.py",
        address,
        name,
        str(receipts.height),
        folder / name,
        *more,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_SECONDS)
    if done.returncode:
        raise RuntimeError(f"{peer} failed:\n{done.stderr[-3000:]}")
    spent = json.loads(done.stdout[done.stdout.rindex("{") :])

    latest = {each.key(): each.value() for each in read_topic(settings, spent["totals_topic"])}
    rows = [
        (*key.decode().replace('"', "").split("|"), json.loads(value))
        for key, value in latest.items()
    ]
    totals = [
        (store, item, total["units"] if isinstance(total, dict) else total)
        for store, item, total in rows
    ]
    schema = {"store_id": pl.String, "item_id": pl.String, "units": pl.Float64}
    require_totals(peer, pl.DataFrame(totals, schema, orient="row"), load.totals())
    delete_topics(cluster, [topic for topic in cluster.partition_counts() if name in topic])
    lines = load.lines.height
    return {
        "lines": lines,
        "lines_per_cpu_second": lines / spent["cpu_seconds"],
        "lines_per_second": lines / spent["seconds"],
    }
