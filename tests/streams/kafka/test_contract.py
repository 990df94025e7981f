"""What the roles rely on from Kafka holds for Apache Kafka and for the one in memory."""

import pytest
from confluent_kafka import KafkaException, TopicPartition

from shelfcast.streams.kafka.clients import Writer, new_consumer, next_offsets
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.settings import Settings
from tests.support.kafka import wait_for
from tests.support.memory_kafka import MemoryKafka


@pytest.fixture(params=["memory", pytest.param("apache", marks=pytest.mark.kafka)])
def cluster(request, monkeypatch):
    if request.param == "apache":
        return prepare_cluster(request.getfixturevalue("kafka_settings"))
    MemoryKafka().install(monkeypatch)
    return prepare_cluster(Settings())


def stored(cluster, topic):
    with PartitionReader(cluster, topic) as reader:
        return [(m.offset(), m.value()) for m in reader.read(reader.start, reader.end)]


def test_a_group_goes_on_from_its_commit_and_not_from_what_it_read(cluster):
    settings, topic = cluster.settings, cluster.settings.topics.alerts
    writer = Writer.keeping_offsets(settings)
    writer.write_all(topic, [b"a", b"b", b"c"], [b"x", b"y", b"x"])
    writer.confirm()
    assert writer.offsets == {b"x": 2, b"y": 1}
    assert stored(cluster, topic) == [(0, b"a"), (1, b"b"), (2, b"c")]
    assert cluster.first_since([(topic, 0)], 0) == {(topic, 0): 0}
    assert cluster.first_since([(topic, 0)], 2**43) == {}

    def member(reads):
        consumer = new_consumer(settings, "sink")
        consumer.subscribe([topic])
        return consumer, [
            wait_for(lambda: consumer.consume(1, 0.2), "one")[0] for _ in range(reads)
        ]

    first, read = member(3)
    assert next_offsets(read) == {(topic, 0): 3}
    assert first.committed([TopicPartition(topic, 0)], 60)[0].offset < 0
    first.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)
    first.close()
    assert cluster.lag("sink", [(topic, 0)]) == 2
    second, read = member(2)
    second.close()
    assert [message.value() for message in read] == [b"b", b"c"]


def test_a_transaction_shows_once_committed_and_a_successor_aborts_and_fences(cluster):
    settings, topic = cluster.settings, cluster.settings.topics.checkpoints

    def begin(value):
        name = settings.topics.group("contract")
        writer = Writer(settings, **{"transactional.id": name, "transaction.timeout.ms": 600_000})
        writer.producer.init_transactions(60)
        writer.producer.begin_transaction()
        writer.write(topic, value, b"key", partition=0)
        writer.confirm()
        return writer.producer

    earlier = begin(b"abandoned")
    assert cluster.ends([(topic, 0)]) == {(topic, 0): 0}
    assert cluster.written_ends([(topic, 0)]) == {(topic, 0): 1}
    later = begin(b"kept")
    assert stored(cluster, topic) == []
    with pytest.raises(KafkaException):
        earlier.commit_transaction(60)
    later.commit_transaction(60)
    # Each transaction's marker takes an offset.
    wait_for(lambda: cluster.ends([(topic, 0)]) == {(topic, 0): 4}, "the marker")
    assert stored(cluster, topic) == [(2, b"kept")]
