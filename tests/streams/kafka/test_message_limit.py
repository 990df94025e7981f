"""No message is longer than Kafka allows by default, and none loses anything for that."""

import json
import random

import polars as pl
import pytest
from confluent_kafka.admin import NewTopic

from shelfcast.models.core.log.letters import dead_letters
from shelfcast.models.core.log.parsing import parse
from shelfcast.models.core.log.record import Record
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.fields import MAX_MESSAGE_BYTES, MAX_RECEIPT_LINES
from shelfcast.streams.kafka.clients import MAX_VALUE_BYTES, Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.letters import MAX_PAYLOAD_BYTES, whole_letters
from shelfcast.streams.kafka.outputs import from_json, publish
from shelfcast.streams.kafka.topics import planned_topics, prepare_cluster
from shelfcast.streams.settings import Settings
from tests.support.events import at, sale
from tests.support.kafka import wait_for
from tests.support.service import read_json

PAYLOADS = [
    b"short",
    b"\x01" * MAX_MESSAGE_BYTES,
    b"a" * 800_000,
    b'"' * 700_000,
    random.Random(0).randbytes(MAX_PAYLOAD_BYTES),
]


@pytest.fixture
def published(kafka):
    cluster = prepare_cluster(Settings())
    topics, writer = cluster.settings.topics, Writer(cluster.settings)
    fields = {"origin": "t:0", "position": 1, "type": None, "reason": "r", "payload": PAYLOADS}
    publish(writer, topics, "dead_letters", dead_letters(pl.DataFrame(fields)))
    writer.confirm()
    return cluster, kafka.messages(topics.dead_letters)


def test_dead_letters_keep_their_bytes_wherever_a_reader_stops_and_resumes(published):
    cluster, messages = published
    assert max(len(message.value()) for message in messages) <= MAX_VALUE_BYTES
    assert [json.loads(m.value()).get("part") for m in messages] == [None] * 3 + [1, 2, 1, 2]
    for cut in range(len(messages)):
        values = whole_letters(cluster, messages[:cut]) + whole_letters(cluster, messages[cut:])
        assert from_json("dead_letters", values)["payload"].to_list() == PAYLOADS


def test_the_end_of_a_letter_whose_start_has_expired_does_not_pass_for_it(published, monkeypatch):
    cluster, messages = published
    monkeypatch.setattr(cluster, "starts", lambda keys: dict.fromkeys(keys, len(messages) - 1))
    letters = from_json("dead_letters", whole_letters(cluster, messages[-1:]))
    assert letters.select("reason", "payload").rows() == [("r", b"")]


def test_the_longest_receipts_fit_in_the_store_log():
    lines = [{"item_id": f"{n:04}" + "é" * 100, "quantity": 1} for n in range(MAX_RECEIPT_LINES)]
    receipt = json.dumps(sale(at(0), lines=lines), ensure_ascii=False).encode()
    events, letters = parse([receipt.ljust(MAX_MESSAGE_BYTES)] * 5, "pos.sales", range(5))
    messages = Record(events).to_messages(MAX_VALUE_BYTES)
    assert letters.is_empty() and max(map(len, messages)) <= MAX_VALUE_BYTES
    assert sum(len(Record.from_bytes(message).events) for message in messages) == 5


@pytest.mark.kafka
def test_the_first_releases_topics_and_its_long_messages_still_work(kafka_settings, workers):
    cluster, topics = Cluster(kafka_settings), kafka_settings.topics
    large = {"max.message.bytes": str(8 * 2**20)}
    plans = {name: plan for name, plan in planned_topics(kafka_settings).items() if plan.own}
    made = [NewTopic(name, p.partitions, config=p.config | large) for name, p in plans.items()]
    for reply in cluster.admin.create_topics(made).values():
        reply.result()
    wait_for(lambda: plans.keys() <= cluster.partition_counts().keys(), "the topics")
    prepare_cluster(kafka_settings)

    padding = random.Random(0)
    receipts = [sale(at(0, 9), A=1) | {"note": padding.randbytes(100_000).hex()} for _ in range(18)]
    events, _ = parse([json.dumps(each).encode() for each in receipts], "pos.sales", range(18))
    (message,) = Record(events).to_messages(4 * 2**20)
    assert len(message) > 3 * 2**20
    writer = Writer(kafka_settings, **{"message.max.bytes": 8 * 2**20})
    writer.write(topics.store_log, message, partition=0)
    writer.confirm()
    workers.start("updater").wait(
        lambda: read_json(kafka_settings, topics.recommendations), "a draft"
    )


def test_a_topic_with_a_lower_limit_is_refused_and_one_that_hides_its_settings_is_not(kafka):
    topic = prepare_cluster(Settings()).settings.topics.store_log
    kafka.configs[topic] = {"max.message.bytes": "500000"}
    with pytest.raises(ShelfcastError, match=r"max\.message\.bytes to 1000000"):
        prepare_cluster(Settings())
    kafka.configs[topic] = {}
    prepare_cluster(Settings())
