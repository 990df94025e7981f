import pytest
from confluent_kafka import TopicPartition

from shelfcast.streams.kafka.clients import Writer, new_consumer
from shelfcast.streams.kafka.resuming import resume_points
from shelfcast.streams.kafka.topics import prepare_cluster

pytestmark = pytest.mark.kafka


@pytest.mark.parametrize(("committed", "start", "lost"), [(1, 3, ["2"]), (4, 4, []), (99, 3, [])])
def test_a_consumer_resumes_and_names_what_expired(kafka_settings, committed, start, lost):
    cluster, writer = prepare_cluster(kafka_settings), Writer(kafka_settings)
    topic, consumer = kafka_settings.topics.sales, new_consumer(kafka_settings, "sink")
    for _ in range(5):
        writer.write(topic, b"{}", partition=0)
    writer.confirm()
    consumer.commit(offsets=[TopicPartition(topic, 0, committed)], asynchronous=False)
    for reply in cluster.admin.delete_records([TopicPartition(topic, 0, 3)]).values():
        reply.result()
    starts, gaps = resume_points(cluster, consumer, [(topic, 0)], "sink_gap", "")
    consumer.close()
    assert starts == {(topic, 0): start}
    assert [message.split()[0] for message in gaps["message"]] == lost
