"""What each role may have to do to the topics, and which of that the brokers would deny."""

from collections import defaultdict
from collections.abc import Iterable

from confluent_kafka import TopicCollection

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import ACL_LIST
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.settings import Topics


def needed_operations(topics: Topics) -> dict[str, dict[str, list[str]]]:
    """By role and operation, the topics."""
    outputs = [*topics.json_outputs.values(), topics.tables]
    return {
        "ingest": {
            "Read": [*topics.feeds, topics.pacer],
            "Write": [topics.store_log, topics.pacer, topics.dead_letters, topics.alerts],
        },
        "updater": {
            "Read": [topics.store_log, topics.checkpoints, topics.models, topics.final_orders],
            "Write": [*outputs, topics.final_orders, topics.checkpoints, topics.evidence],
        },
        "pool": {"Read": [topics.evidence], "Write": [topics.store_log]},
        "sink": {"Read": outputs},
    }


def check_access(cluster: Cluster, roles: Iterable[str]) -> None:
    """Raises now for what would otherwise fail at its first use, such as the first final order."""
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
    replies = cluster.admin.describe_topics(
        TopicCollection(sorted({topic for _, topic in needed})),
        include_authorized_operations=True,
        request_timeout=cluster.timeout,
    )
    denied = defaultdict(list)
    for operation, topic in sorted(needed):
        allowed = {each.name for each in replies[topic].result().authorized_operations or ()}
        # A service that does not say what is allowed leaves out even what it has just done.
        if "DESCRIBE" in allowed and operation.upper() not in allowed:
            denied[operation].append(topic)
    if denied:
        listed = "; ".join(f"{name} on {', '.join(topics)}" for name, topics in denied.items())
        raise ShelfcastError(f"Kafka denies this account {listed}. {ACL_LIST}")
