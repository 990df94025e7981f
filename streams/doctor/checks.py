"""Kafka, the roles, the model and ClickHouse."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.doctor.feeds import check_feeds
from shelfcast.streams.doctor.findings import Finding, guarded
from shelfcast.streams.kafka.access import check_access, needed_operations
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.models import ModelStore
from shelfcast.streams.kafka.topics import check_topics, planned_topics
from shelfcast.streams.settings import Settings
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.warehouse.embedded import database_in
from shelfcast.streams.warehouse.settings import WarehouseSettings

_CREATES = "`shelfcast run` creates them."


def examine() -> Iterator[Finding]:
    yield from guarded("Kafka", _kafka())
    yield from guarded("ClickHouse", _clickhouse())


def _kafka() -> Iterator[Finding]:
    settings = Settings.load()
    if settings.model is not None:
        yield from guarded("SHELFCAST_MODEL", _bundle(settings.model))
    cluster = Cluster(settings)
    yield Finding("ok", "Kafka", f"{settings.kafka_bootstrap}, {settings.kafka_security_protocol}")
    if settings.kafka_security_protocol == "SASL_PLAINTEXT":
        yield Finding("warn", "Kafka", "Credentials travel without TLS. Use SASL_SSL.")
    yield from guarded("Topics", _topics(cluster))
    yield from guarded("Access", _access(cluster))
    yield from guarded("Roles", _roles(cluster))
    yield from guarded("Model", _active_model(cluster))
    yield from guarded("Feeds", check_feeds(cluster))


def _bundle(path: Path) -> Iterator[Finding]:
    yield Finding("ok", "SHELFCAST_MODEL", f"{path} loads, as {Forecaster.load(path).name}")


def _topics(cluster: Cluster) -> Iterator[Finding]:
    check_topics(cluster)
    planned = planned_topics(cluster.settings)
    metadata = cluster.admin.list_topics(timeout=cluster.timeout)
    if missing := [name for name in planned if name not in metadata.topics]:
        names = "all" if len(missing) == len(planned) else ", ".join(missing)
        yield Finding("warn", "Topics", f"Missing: {names}. {_CREATES} An ACL can also hide one.")
    else:
        yield Finding("ok", "Topics", f"all {len(planned)}, with {cluster.settings.shards} shards")
    unreplicated = [
        name
        for name, topic in metadata.topics.items()
        if name in planned and any(len(part.replicas) == 1 for part in topic.partitions.values())
    ]
    if unreplicated and len(metadata.brokers) > 1:
        text = f"One copy only of {', '.join(unreplicated)}: losing a broker loses them."
        yield Finding("warn", "Topics", f"{text} Add replicas with kafka-reassign-partitions.")


def _access(cluster: Cluster) -> Iterator[Finding]:
    for role in needed_operations(cluster.settings.topics):
        try:
            check_access(cluster, [role])
        except ShelfcastError as error:
            # Not a failure, since the role may have an account of its own.
            yield Finding("warn", f"Access of {role}", str(error))


def _roles(cluster: Cluster) -> Iterator[Finding]:
    topics = cluster.settings.topics
    reads = {
        "ingest": list(topics.feeds),
        "updater": [topics.store_log],
        "sink": [*topics.json_outputs.values(), topics.tables],
    }
    for role, names in reads.items():
        workers, partitions = cluster.members(role), cluster.partitions(names)
        waiting = f"{cluster.lag(role, partitions) if partitions else 0:,} messages waiting"
        if workers:
            yield Finding("ok", f"Role {role}", f"{workers} running, {waiting}")
        else:
            advice = f"Start `shelfcast run {role}`."
            yield Finding("warn", f"Role {role}", f"Not running, {waiting}. {advice}")


def _active_model(cluster: Cluster) -> Iterator[Finding]:
    starter = Forecaster.load(None).name
    has_topic = cluster.partitions([cluster.settings.topics.models])
    name = ModelStore(cluster).active().name if has_topic else starter
    yield Finding("ok", "Model", f"{name}{', the packaged starter' if name == starter else ''}")


def _clickhouse() -> Iterator[Finding]:
    settings = WarehouseSettings()
    if settings.url is None:
        advice = "The sink and the page need SHELFCAST_CLICKHOUSE_URL."
        yield Finding("warn", "ClickHouse", f"Not configured. {advice}")
        return
    if isinstance(location := settings.location(), Path) and not database_in(location).exists():
        yield Finding("warn", "Tables", f"None in {location} yet. {_CREATES}")
        return
    with Warehouse.connect(settings, read_only=True) as warehouse:
        pending = warehouse.pending_migrations()
        yield Finding("ok", "ClickHouse", f"{warehouse.place}, version {warehouse.version}")
        if pending:
            yield Finding("warn", "Tables", f"Not applied: {', '.join(pending)}. {_CREATES}")
            return
        yield Finding(
            "ok", "Tables", f"up to date{', replicated' if warehouse.is_replicated else ''}"
        )
        yield from _stores(warehouse)


def _stores(warehouse: Warehouse) -> Iterator[Finding]:
    stores = warehouse.rows("SELECT store_id, status, time_zone FROM feed_health ORDER BY store_id")
    # Said aloud, because a store that is missing from the catalog lands in UTC without an error.
    if zones := Counter(store["time_zone"] for store in stores):
        counts = ", ".join(f"{count:,} in {zone}" for zone, count in zones.most_common())
        yield Finding("ok", "Stores", counts)
    if odd := [store for store in stores if store["status"] not in ("ok", "closed")]:
        names = ", ".join(f"{store['store_id']} ({store['status']})" for store in odd[:5])
        advice = "Check their tills; the view `feed_health` has the details."
        yield Finding("warn", "Stores", f"{len(odd):,} report oddly, such as {names}. {advice}")
