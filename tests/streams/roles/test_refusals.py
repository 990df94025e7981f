"""What cannot be recovered stops the service, with the cause and the way out."""

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from shelfcast.models.core.log.record import Record, Tick
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka import store_log
from shelfcast.streams.kafka.clients import KafkaUnavailableError, Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.kafka.topics import delete_topics, prepare_cluster
from shelfcast.streams.roles.agent import Delivery
from shelfcast.streams.roles.health import Health
from shelfcast.streams.roles.process import EXIT_NEEDS_OPERATOR
from shelfcast.streams.roles.updater import Updater
from tests.support.events import ms
from tests.support.kafka import free_ports, wait_for
from tests.support.service import shelfcast

pytestmark = pytest.mark.kafka


@pytest.fixture
def cluster(kafka_settings, monkeypatch):
    # The watcher's thread would end the test run; the last test here covers it in a real worker.
    monkeypatch.setattr(
        "shelfcast.streams.roles.topic_watcher.TopicWatcher._watch", lambda self: None
    )
    return prepare_cluster(kafka_settings)


def write(cluster, *records, key=None):
    writer = Writer(cluster.settings)
    for record in records or [Record(tick=Tick(ms(0, hour))) for hour in range(3)]:
        store_log.append(writer, cluster.settings, record, key)
    writer.confirm()


def start(cluster):
    updater = Updater(cluster, Health("updater", 60))
    updater.keep_only({0})
    updater.take(0)
    return updater


def catch_up(cluster, updater):
    with PartitionReader(cluster, cluster.settings.topics.store_log) as log:
        for message in log.read(log.start, log.end):
            updater.handle(Delivery(0, message.offset(), message.key(), message.value(), 0))
    updater.save()


def test_retention_past_the_checkpoint_stops_a_restore_and_a_running_shard(cluster):
    write(cluster)
    running = start(cluster)
    catch_up(cluster, running)
    write(cluster)
    (reply,) = cluster.admin.delete_records(
        [TopicPartition(cluster.settings.topics.store_log, 0, 5)]
    ).values()
    reply.result()
    for attempt in (lambda: catch_up(cluster, running), lambda: start(cluster)):
        with pytest.raises(ShelfcastError, match=r"Retention .* offsets 3 to 4 .* bootstrap"):
            attempt()


def test_a_skipped_offset_that_still_exists_asks_for_a_restart(cluster):
    write(cluster)
    with pytest.raises(KafkaUnavailableError, match="missed offset 0"):
        start(cluster).handle(Delivery(0, 2, None, Record().to_bytes(), 0))


def test_a_recreated_log_is_not_taken_for_the_old_one(cluster):
    write(cluster)
    catch_up(cluster, start(cluster))
    delete_topics(cluster, [cluster.settings.topics.store_log])
    cluster = prepare_cluster(cluster.settings)
    write(cluster)
    with pytest.raises(ShelfcastError, match=r"deleted and created again .* bootstrap"):
        start(cluster)


def test_more_partitions_are_refused_even_when_the_setting_follows_them(cluster):
    write(cluster)
    catch_up(cluster, start(cluster))
    topics = [cluster.settings.topics.store_log, cluster.settings.topics.checkpoints]
    cluster.admin.create_partitions([NewPartitions(topic, 3) for topic in topics])
    wait_for(lambda: len(cluster.partitions(topics)) == 6, "the new partitions")
    with pytest.raises(ShelfcastError, match="3 partitions, but SHELFCAST_SHARDS is 2"):
        prepare_cluster(cluster.settings)
    with pytest.raises(ShelfcastError, match=r"written for 2 shards.* bootstrap"):
        start(prepare_cluster(cluster.settings.model_copy(update={"shards": 3})))


def test_a_bootstrapped_log_without_its_checkpoint_is_refused(cluster):
    write(cluster, key=store_log.BOOTSTRAPPED)
    with pytest.raises(ShelfcastError, match="a bootstrap did not finish"):
        catch_up(cluster, start(cluster))


@pytest.mark.parametrize(("stored", "fault"), [(None, "missing"), (b"garbage", "damaged")])
def test_a_missing_or_corrupt_model_is_named(cluster, stored, fault):
    writer, topic = Writer(cluster.settings), cluster.settings.topics.models
    if stored:
        writer.write(topic, stored, b"abc/0")
        writer.write(topic, b"[0]", b"abc")
        writer.confirm()
    write(cluster, Record(model="abc"))
    with pytest.raises(ShelfcastError, match=f"Model abc .*{fault}.*model activate"):
        catch_up(cluster, start(cluster))


def test_a_checkpoints_topic_that_expires_its_messages_is_refused(kafka_settings):
    cluster, topic = Cluster(kafka_settings), kafka_settings.topics.checkpoints
    cluster.admin.create_topics([NewTopic(topic, 2)])[topic].result()
    wait_for(lambda: cluster.partitions([topic]), "the topic")
    with pytest.raises(ShelfcastError, match="Set it to compact"):
        prepare_cluster(kafka_settings)


def test_a_bad_setup_fails_in_one_plain_line(kafka_settings, tmp_path):
    nobody = {"kafka_bootstrap": f"127.0.0.1:{free_ports(1)[0]}", "kafka_timeout_seconds": 1}
    for arguments, variables, named in [
        ([], {}, "SHELFCAST_CLICKHOUSE_URL"),
        (["ingest", "pool"], nobody, "SHELFCAST_KAFKA_BOOTSTRAP"),
        (["updater", "--shadow"], {}, "ingest"),
        (["updater", "--model", tmp_path], {}, "not a model bundle"),
    ]:
        done = shelfcast("run", *arguments, check=False, **variables)
        assert done.returncode == 1 and named in done.stderr and done.stderr.count("\n") == 1


def test_deleting_the_log_under_a_running_service_stops_every_role(kafka_settings, workers):
    service = workers.start("ingest", "updater").wait_ready("updater")
    delete_topics(Cluster(kafka_settings), [kafka_settings.topics.store_log])
    assert service.process.wait(120) == EXIT_NEEDS_OPERATOR
    assert "was deleted while the service ran" in service.log_file.read_text()
    assert service.entries("Stopped", "ingest")
