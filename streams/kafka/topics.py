"""Creates the service's topics, and refuses existing ones that would lose its state."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    ConfigResource,
    NewTopic,
    ResourceType,
)

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import MAX_MESSAGE_BYTES, KafkaUnavailableError
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.settings import Settings

_DAY_MS = 86_400_000
# The pool rebuilds itself from this topic, and the forecast looks back 8 days.
_EVIDENCE_DAYS = 9
START_AGAIN = "Stop the service and run `shelfcast bootstrap HISTORY --until T --replace`."


@dataclass(frozen=True)
class TopicPlan:
    partitions: int
    config: dict[str, str]


def planned_topics(settings: Settings) -> dict[str, TopicPlan]:
    topics = settings.topics
    large = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
    kept = {"cleanup.policy": "delete", "retention.ms": str(settings.retention_days * _DAY_MS)}
    # Only closed segments are compacted, so they are kept short.
    compacted = {"cleanup.policy": "compact", "segment.bytes": str(128 * 2**20)} | large
    evidence = kept | large | {"retention.ms": str(_EVIDENCE_DAYS * _DAY_MS)}
    return {name: TopicPlan(1, kept) for name in topics.feeds} | {
        topics.sales: TopicPlan(settings.partitions, kept),
        topics.catalog: TopicPlan(1, kept | {"retention.ms": "-1"}),
        topics.recommendations: TopicPlan(settings.partitions, kept),
        topics.final_orders: TopicPlan(settings.partitions, kept),
        topics.dead_letters: TopicPlan(1, kept | large),
        topics.alerts: TopicPlan(1, kept),
        topics.store_log: TopicPlan(settings.shards, kept | large),
        topics.checkpoints: TopicPlan(settings.shards, compacted),
        topics.evidence: TopicPlan(1, evidence),
        topics.tables: TopicPlan(settings.shards, kept | large),
        topics.models: TopicPlan(1, compacted),
        topics.pacer: TopicPlan(1, compacted | {"segment.ms": str(_DAY_MS)}),
    }


def create_topics(cluster: Cluster, names: Collection[str]) -> None:
    """Creates those that are missing and waits until they have leaders. Alters none."""
    plans, existing = planned_topics(cluster.settings), cluster.partition_counts()
    replicas = cluster.settings.replication_factor or -1
    missing = [
        NewTopic(name, plans[name].partitions, replicas, config=plans[name].config)
        for name in names
        if name not in existing
    ]
    if not missing:
        return
    for name, reply in cluster.admin.create_topics(missing).items():
        try:
            reply.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise ShelfcastError(
                    f"Cannot create topic {name}: {error.args[0].str()}. Create it with "
                    f"{plans[name].partitions} partitions and {plans[name].config}."
                ) from None
    _wait_until(cluster, lambda: _have_leaders(cluster, names))


def delete_topics(cluster: Cluster, names: list[str]) -> None:
    for reply in cluster.admin.delete_topics(names).values() if names else []:
        reply.result()
    _wait_until(cluster, lambda: not cluster.partitions(names))


def _wait_until(cluster: Cluster, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 4 * cluster.timeout
    while not done():
        if time.monotonic() > deadline:
            raise KafkaUnavailableError("Kafka is slow to change its topics. Try again.")
        time.sleep(0.1)


def _have_leaders(cluster: Cluster, names: Collection[str]) -> bool:
    partitions = cluster.partitions(names)
    try:
        return {topic for topic, _ in partitions} == set(names) and bool(cluster.ends(partitions))
    except KafkaException:
        return False


def check_shard_count(cluster: Cluster) -> None:
    settings, counts = cluster.settings, cluster.partition_counts()
    topics = settings.topics
    for name in (topics.store_log, topics.checkpoints):
        if counts.get(name, settings.shards) != settings.shards:
            raise ShelfcastError(
                f"Topic {name} has {counts[name]} partitions, but SHELFCAST_SHARDS is "
                f"{settings.shards}, and a store cannot move to another shard. Set it to the "
                f"count that the service began with, or change the count: {START_AGAIN}"
            )


def check_topics(cluster: Cluster) -> None:
    """Raises if the existing topics do not fit the settings."""
    check_shard_count(cluster)
    plans, counts = planned_topics(cluster.settings), cluster.partition_counts()
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in plans if name in counts]
    for resource, reply in (cluster.admin.describe_configs(resources) if resources else {}).items():
        planned = plans[resource.name].config
        if "max.message.bytes" in planned:  # The others may be the retailer's own.
            actual = {name: entry.value for name, entry in reply.result().items()}
            _check_config(resource.name, planned, actual)


def _check_config(topic: str, planned: dict[str, str], actual: dict[str, str]) -> None:
    if actual["cleanup.policy"] != planned["cleanup.policy"]:
        raise ShelfcastError(
            f"Topic {topic} would lose data with cleanup.policy={actual['cleanup.policy']}. "
            f"Set it to {planned['cleanup.policy']}."
        )
    if int(actual["max.message.bytes"]) < MAX_MESSAGE_BYTES:
        raise ShelfcastError(
            f"Topic {topic} would refuse large messages. "
            f"Set its max.message.bytes to {MAX_MESSAGE_BYTES}."
        )


def prepare_cluster(settings: Settings) -> Cluster:
    """Connects, and leaves every topic in place."""
    cluster = Cluster(settings)
    check_topics(cluster)
    create_topics(cluster, planned_topics(settings))
    return cluster
