"""Throughput: the service drains a backlog, and the sink then stores what it published."""

import time

import polars as pl

from benchmarks.streaming.load import Load, produce
from benchmarks.streaming.service import Service, cpu_seconds, stop
from benchmarks.streaming.verify import ends_of, require_ledger, require_recommendations
from shelfcast.streams.kafka.clients import Writer

_TRANSACTION_MS = 600_000


def drain(service: Service, load: Load, earlier: list[Load]) -> dict[str, float]:
    """Counts until every row is scored and checkpointed, which leaves the updaters stopped.

    `earlier` holds what the service was given before, for the check of its totals.
    """
    topics = service.settings.topics
    service.settle()
    # The commit shows the whole backlog at once, so neither start-up nor sending is in the count.
    transaction = {
        "transactional.id": topics.group("load"),
        "transaction.timeout.ms": _TRANSACTION_MS,
    }
    writer = Writer(service.settings, **transaction)
    writer.producer.init_transactions()
    writer.producer.begin_transaction()
    for part in load.messages.iter_slices(100_000):
        produce(writer, topics, part)
    writer.confirm()
    since = ends_of(service, topics.recommendations)
    roles = {"ingest": [service.ingest], "pool": [service.pool], "updater": service.updaters}
    before = {role: sum(map(cpu_seconds, workers)) for role, workers in roles.items()}
    started = time.monotonic()
    writer.producer.commit_transaction()

    seconds = service.settle() - started
    resident = sum(each.metric("process_resident_memory_bytes") for each in service.updaters)
    cpu = {
        role: sum(map(stop if role == "updater" else cpu_seconds, workers)) - before[role]
        for role, workers in roles.items()
    }
    service.updaters = []
    every_line = pl.concat(each.lines for each in [*earlier, load])
    require_ledger(service, Load(load.messages, every_line).totals())
    lines = load.lines.height
    return {
        "lines": lines,
        "lines_per_cpu_second": lines / sum(cpu.values()),
        "lines_per_second": lines / seconds,
        **{f"{role}_cpu_seconds": spent for role, spent in cpu.items()},
        "recommendations": require_recommendations(service, since, load.totals()),
        "resident_bytes": resident,
    }


def sink(service: Service) -> dict[str, float]:
    """Into embedded ClickHouse, so the database's own work and the start-up are in the count."""
    started = time.monotonic()
    worker = service.workers.start("sink").wait_ready()
    topics = service.settings.topics
    outputs = service.cluster.partitions([*topics.json_outputs.values(), topics.tables])
    worker.wait(lambda: not service.cluster.lag("sink", outputs), "the sink to catch up")
    rows, seconds = worker.metric("shelfcast_sink_rows_total"), time.monotonic() - started
    return {
        "rows": rows,
        "rows_per_cpu_second": rows / stop(worker),
        "rows_per_second": rows / seconds,
    }
