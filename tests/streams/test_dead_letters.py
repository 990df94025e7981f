import json

import pytest
from typer.testing import CliRunner

from shelfcast.models.core.log.parsing import parse
from shelfcast.streams.cli import build_app
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.outputs import publish
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.events import at

BINARY = b"\xff\x1b[2J"
UNPRICED = [
    json.dumps({"event_id": n, "occurred_at": at(0), "item_id": "A"}, indent=1).encode()
    for n in range(2)
]


def refused(origin):
    messages = [BINARY, *UNPRICED, UNPRICED[0]]
    return parse(messages, origin, range(len(messages)), ("price",))[1]


def run(*arguments):
    arguments = ["dead-letters", *map(str, arguments)]
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False)


def test_a_replays_letters_are_listed_and_can_be_exported_and_mended(tmp_path):
    with Warehouse.embedded(tmp_path) as warehouse:
        warehouse.migrate()
        warehouse.insert("dead_letters", refused("events.jsonl"))
    commonest, _, _, binary = run("--db", tmp_path).stdout.splitlines()
    assert commonest.split() == ["2", "events.jsonl", "price:", "Field", "required"]
    assert binary.strip() == r"\xff\x1b[2J"
    assert run("--db", tmp_path, "--reason", "other").stdout == "No dead letters.\n"

    file = tmp_path / "to mend.jsonl"
    run("--db", tmp_path, "--reason", "price", "--export", file)
    mended = file.read_bytes().replace(b'"item_id"', b'"price": 1, "item_id"').splitlines()
    events, letters = parse(mended, "mended", range(len(mended)))
    assert (len(events), letters.height) == (2, 0)
    assert run("--db", tmp_path, "--export", file).exit_code == 2 and file.stat().st_size


@pytest.mark.kafka
def test_resending_returns_the_same_bytes_to_the_same_topic_once(kafka_settings):
    assert run().stdout == "No dead letters.\n"
    cluster, topics = prepare_cluster(kafka_settings), kafka_settings.topics
    writer = Writer(kafka_settings)
    for origin in (f"{topics.prices}:0", "history"):
        publish(writer, topics, "dead_letters", refused(origin))
    writer.confirm()
    assert f"2  {topics.prices}  price: Field required" in run().stdout

    assert run("--resend", "--reason", "JSON").stdout.startswith("Resent 1 event.\n1 did not")
    run("--resend", "--reason", "price")
    with PartitionReader(cluster, topics.prices) as reader:
        assert [message.value() for message in reader.read(0, reader.end)] == [BINARY, *UNPRICED]
