"""Creates the service's topics, and refuses existing ones that would lose its state."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import compress, product

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    ConfigResource,
    NewTopic,
    ResourceType,
)

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import ACL_LIST, MAX_MESSAGE_BYTES, KafkaUnavailableError
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.settings import Settings

logger = logging.getLogger(__name__)

_DAY_MS = 86_400_000
# The pool rebuilds itself from this topic, and the forecast looks back 8 days.
_EVIDENCE_DAYS = 9
_REFUSED_SETTING = (
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
)
_PASSING = (
    KafkaError._TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.NOT_CONTROLLER,
    KafkaError.THROTTLING_QUOTA_EXCEEDED,
)
START_AGAIN = "Stop the service and run `shelfcast bootstrap HISTORY --until T --replace`."


@dataclass(frozen=True)
class TopicPlan:
    """`config` lists the most important first. The retailer may set up a topic that is not `own`
    in any way."""

    partitions: int
    config: dict[str, str]
    own: bool = False

    def choices(self) -> Iterator[dict[str, str]]:
        """The whole config, then ever less of it. State cannot do without compaction."""
        for kept in product((True, False), repeat=len(self.config)):
            if kept[0] or self.config["cleanup.policy"] != "compact":
                yield dict(compress(self.config.items(), kept))


def planned_topics(settings: Settings) -> dict[str, TopicPlan]:
    topics = settings.topics
    sized = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
    kept = {"cleanup.policy": "delete", "retention.ms": str(settings.retention_days * _DAY_MS)}
    # Only closed segments are compacted, so they are kept short.
    compacted = {"cleanup.policy": "compact"} | sized | {"segment.bytes": str(128 * 2**20)}
    evidence = kept | sized | {"retention.ms": str(_EVIDENCE_DAYS * _DAY_MS)}
    return {name: TopicPlan(1, kept) for name in (*topics.feeds, *topics.json_outputs.values())} | {
        topics.sales: TopicPlan(settings.partitions, kept),
        topics.catalog: TopicPlan(1, kept | {"retention.ms": "-1"}),
        topics.recommendations: TopicPlan(settings.partitions, kept),
        topics.final_orders: TopicPlan(settings.partitions, kept),
        topics.dead_letters: TopicPlan(1, kept | sized, own=True),
        topics.store_log: TopicPlan(settings.shards, kept | sized, own=True),
        topics.checkpoints: TopicPlan(settings.shards, compacted, own=True),
        topics.evidence: TopicPlan(1, evidence, own=True),
        topics.tables: TopicPlan(settings.shards, kept | sized, own=True),
        topics.models: TopicPlan(1, compacted, own=True),
        topics.pacer: TopicPlan(1, compacted | {"segment.ms": str(_DAY_MS)}, own=True),
    }


def create_topics(cluster: Cluster, names: Collection[str]) -> None:
    """Creates those that are missing and waits until they have leaders. Alters none."""
    plans, existing = planned_topics(cluster.settings), cluster.partition_counts()
    missing = {name: plans[name] for name in names if name not in existing}
    if not missing:
        return
    faults = []
    for name, plan in missing.items():
        if refusal := _create(cluster, name, plan):
            settings = ", ".join(f"{key}={value}" for key, value in plan.config.items())
            faults.append((refusal, f"{name} (partitions: {plan.partitions}, {settings})"))
    if faults:
        raise ShelfcastError(_not_created(faults))
    _wait_until(cluster, lambda: _have_leaders(cluster, names))


def _create(cluster: Cluster, name: str, plan: TopicPlan) -> KafkaError | None:
    """Hosted services refuse some settings, each in its own words. So it tries with fewer."""
    replicas, refusal = cluster.settings.replication_factor or -1, None
    for config in plan.choices():
        new = NewTopic(name, plan.partitions, replicas, config=config)
        try:
            cluster.admin.create_topics([new], request_timeout=4 * cluster.timeout)[name].result()
        except KafkaException as error:
            refusal = error.args[0]
            if refusal.code() == KafkaError.TOPIC_ALREADY_EXISTS:
                return None
            if refusal.code() in _PASSING:
                raise
            if refusal.code() not in _REFUSED_SETTING:
                break
        else:
            if left_out := [key for key in plan.config if key not in config]:
                text = "Kafka refused %s for topic %s, so its own default holds"
                logger.warning(text, ", ".join(left_out), name)
            return None
    return refusal


def _not_created(faults: list[tuple[KafkaError, str]]) -> str:
    refusal, listed = faults[0][0], "; ".join(topic for _, topic in faults)
    if "AUTHORIZATION_FAILED" not in refusal.name():
        return f"Cannot create topics: {refusal.str()}. Create them yourself: {listed}."
    # Kafka hides a topic from an account with no right to it, so the two cannot be told apart.
    return (
        f"These topics are missing or hidden from this account, which may not create them: "
        f"{listed}. A new release can add topics. Create them, and give the account access. "
        + ACL_LIST
    )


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
    own = [name for name, plan in plans.items() if plan.own and name in counts]
    for topic in own:
        try:
            resource = ConfigResource(ResourceType.TOPIC, topic)
            (entries,) = cluster.ask(cluster.admin.describe_configs, [resource]).values()
        except KafkaException as error:
            if "AUTHORIZATION_FAILED" not in error.args[0].name():
                raise
            raise ShelfcastError(
                f"Kafka denies this account DescribeConfigs on {topic}. Every role needs "
                f"it on {', '.join(own)}, to check that they keep its data. {ACL_LIST}"
            ) from None
        # A hosted service may not show every setting.
        shown = {name: entry.value for name, entry in entries.items() if entry.value}
        _check_config(topic, plans[topic].config, plans[topic].config | shown)


def _check_config(topic: str, planned: dict[str, str], actual: dict[str, str]) -> None:
    if actual["cleanup.policy"].lower() != planned["cleanup.policy"]:
        raise ShelfcastError(
            f"Topic {topic} would lose data with cleanup.policy={actual['cleanup.policy']}. "
            f"Set it to {planned['cleanup.policy']}."
        )
    if int(actual["max.message.bytes"]) < MAX_MESSAGE_BYTES:
        raise ShelfcastError(
            f"Topic {topic} would refuse large messages. "
            f"Set its max.message.bytes to {MAX_MESSAGE_BYTES} or more."
        )


def prepare_cluster(settings: Settings) -> Cluster:
    """Connects, and leaves every topic in place."""
    cluster = Cluster(settings)
    check_shard_count(cluster)
    create_topics(cluster, planned_topics(settings))
    check_topics(cluster)
    return cluster
