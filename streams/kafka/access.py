"""What each role may have to do, and which of that the brokers would deny."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import closing
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import ACL_LIST, committed_offsets, denied, new_consumer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.settings import Settings, Topics

_GROUP_SECONDS = 3


def needed_operations(topics: Topics) -> dict[str, dict[str, list[str]]]:
    """By role and operation, the topics."""
    outputs = [*topics.json_outputs.values(), topics.tables]
    return {
        "ingest": {
            "Read": [*topics.feeds, topics.pacer, topics.store_log],
            "Write": [topics.store_log, topics.pacer, topics.dead_letters, topics.alerts],
        },
        "updater": {
            "Read": [topics.store_log, topics.checkpoints, topics.models, topics.final_orders],
            "Write": [
                *outputs,
                topics.final_orders,
                topics.checkpoints,
                topics.evidence,
                topics.store_log,
            ],
        },
        "pool": {"Read": [topics.evidence], "Write": [topics.store_log]},
        "sink": {"Read": outputs},
    }


def check_access(cluster: Cluster, roles: Collection[str]) -> None:
    """Raises now for what would otherwise fail at its first use, such as the first final order."""
    for role in roles:
        _check_group(cluster.settings, role)
    by_role, existing = needed_operations(cluster.settings.topics), cluster.partition_counts()
    needed = {
        (operation, topic)
        for role in roles
        for operation, topics in by_role[role].items()
        for topic in topics
        if topic in existing
    }
    if not needed:
        return
    describe = partial(cluster.admin.describe_topics, include_authorized_operations=True)
    described = cluster.ask(describe, TopicCollection(sorted({topic for _, topic in needed})))
    lacking = defaultdict(list)
    for operation, topic in sorted(needed):
        if _lacks(described[topic], operation):
            lacking[operation].append(topic)
    if lacking:
        listed = "; ".join(f"{name} on {', '.join(topics)}" for name, topics in lacking.items())
        raise ShelfcastError(f"Kafka denies this account {listed}. {ACL_LIST}")


def _check_group(settings: Settings, role: str) -> None:
    """Without this right both clients would go on trying to join, and say nothing.

    A consumer asks, because an AdminClient aborts the process if the coordinator is dead.
    """
    with closing(new_consumer(settings, role)) as onlooker:
        try:
            committed_offsets(onlooker, [(settings.topics.store_log, 0)], _GROUP_SECONDS)
        except KafkaException as error:
            # A refusal to name the coordinator comes as a message. If that broker is merely away,
            # joining copes.
            faults = [error.args[0], *(message.error() for message in onlooker.consume(100, 0))]
            if KafkaError.GROUP_AUTHORIZATION_FAILED in [fault.code() for fault in faults if fault]:
                raise denied("GROUP", f"group {settings.topics.group(role)}") from None


def _lacks(description: Any, operation: str) -> bool:
    allowed = {each.name for each in description.authorized_operations or ()}
    # A service that does not say what is allowed leaves out even what it has just done.
    return "DESCRIBE" in allowed and operation.upper() not in allowed
