import numpy as np
import pytest
from confluent_kafka.admin import NewTopic

from shelfcast.models.core.state.chunks import to_chunks
from shelfcast.streams.kafka.checkpoints import (
    Checkpoint,
    CheckpointWriter,
    FencedError,
    read_state,
)
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.kafka.topics import prepare_cluster
from tests.support.kafka import wait_for

pytestmark = pytest.mark.kafka


def save(writer, arrays, offset):
    state, changed = to_chunks(arrays, writer.last and writer.last.state)
    writer.write(Checkpoint("log", 2, offset, state=state), changed)
    return changed


def restored(cluster):
    checkpoint = CheckpointWriter(cluster, 1).last
    return checkpoint.next_offset, read_state(cluster, 1, checkpoint)


def test_a_shard_far_larger_than_a_message_is_restored_after_compaction(kafka_settings):
    cluster, topic = Cluster(kafka_settings), kafka_settings.topics.checkpoints
    eager = {"cleanup.policy": "compact", "segment.ms": "200", "min.cleanable.dirty.ratio": "0.001"}
    cluster.admin.create_topics([NewTopic(topic, 2, config=eager)])[topic].result()
    wait_for(lambda: cluster.partitions([topic]), "the topic")
    random, writer = np.random.default_rng(0), CheckpointWriter(cluster, 1)
    arrays = {"big": random.random(40 * 2**20 // 8), "dropped": np.arange(9)}
    save(writer, arrays, 1)
    del arrays["dropped"]
    offsets = iter(range(2, 10_000))

    def first_chunk_is_compacted_away():
        arrays["big"][[0, -1]] = random.random(2)
        assert len(save(writer, arrays, next(offsets))) == 2
        with PartitionReader(cluster, topic, 1) as reader:
            return not list(reader.at([0]))

    wait_for(first_chunk_is_compacted_away, "compaction")
    offset, state = restored(cluster)
    assert offset == next(offsets) - 1 and list(state) == ["big"]
    assert np.array_equal(state["big"], arrays["big"])


def test_a_fenced_writer_changes_nothing(kafka_settings):
    cluster = prepare_cluster(kafka_settings)
    zombie = CheckpointWriter(cluster, 1)
    save(zombie, {"a": np.arange(5)}, 1)
    save(CheckpointWriter(cluster, 1), {"a": np.arange(6)}, 2)
    with pytest.raises(FencedError):
        save(zombie, {"a": np.arange(7)}, 3)
    offset, state = restored(cluster)
    assert (offset, len(state["a"])) == (2, 6)


def test_a_checkpoint_that_was_never_committed_is_not_seen(kafka_settings):
    cluster, topics = prepare_cluster(kafka_settings), kafka_settings.topics
    save(CheckpointWriter(cluster, 1), {"a": np.arange(5)}, 1)
    owner = {"transactional.id": topics.group("checkpoints-1"), "transaction.timeout.ms": 600_000}
    dying = Writer(kafka_settings, **owner)
    dying.producer.init_transactions(60)
    dying.producer.begin_transaction()
    for key in [b"a/0"] * 50 + [b"manifest"]:
        dying.write(topics.checkpoints, Checkpoint("log", 2, 9).to_bytes(), key, partition=1)
    dying.confirm()
    offset, state = restored(cluster)
    assert (offset, state["a"].tolist()) == (1, [0, 1, 2, 3, 4])
