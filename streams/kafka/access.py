"""What each role may have to do, and which of that the brokers would deny."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import ACL_LIST, denied
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.settings import Topics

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
            "Write": [*outputs, topics.final_orders, topics.checkpoints, topics.evidence],
        },
        "pool": {"Read": [topics.evidence], "Write": [topics.store_log]},
        "sink": {"Read": outputs},
    }


def check_access(cluster: Cluster, roles: Collection[str]) -> None:
    """Raises now for what would otherwise fail at its first use, such as the first final order."""
    for role in roles:
        _check_group(cluster, cluster.settings.topics.group(role))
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


def _check_group(cluster: Cluster, group: str) -> None:
    """Without this right both clients would go on trying to join, and say nothing."""
    replies = cluster.admin.describe_consumer_groups(
        [group], include_authorized_operations=True, request_timeout=_GROUP_SECONDS
    )
    try:
        refused = _lacks(replies[group].result(), "Read")
    except KafkaException as error:
        # The group may be new, or its coordinator away. Joining copes with either.
        refused = error.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED
    if refused:
        raise denied("GROUP", f"group {group}")


def _lacks(description: Any, operation: str) -> bool:
    allowed = {each.name for each in description.authorized_operations or ()}
    # A service that does not say what is allowed leaves out even what it has just done.
    return "DESCRIBE" in allowed and operation.upper() not in allowed
