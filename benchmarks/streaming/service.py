"""The real service on the benchmark's broker, one process per role, with topics of its own."""

import os
import resource
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.streaming.load import Chain
from benchmarks.streaming.warm import warm_shards
from shelfcast.streams.bootstrap.install import install
from shelfcast.streams.kafka.cluster import Cluster, Partition
from shelfcast.streams.kafka.topics import delete_topics, planned_topics
from shelfcast.streams.settings import Settings
from tests.support.service import Worker, Workers

# Longer than a message takes from one role to the next.
_QUIET_SECONDS = 1.5
_PATIENCE_SECONDS = 600


class WrongTotalsError(Exception):
    """A contender dropped or repeated work, so its speed means nothing."""


def cpu_seconds(worker: Worker) -> float:
    """User and system time of all its threads so far."""
    return worker.metric("process_cpu_seconds_total")


def stop(worker: Worker) -> float:
    """Ends it as an operator would, so that an updater checkpoints. Returns its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    if worker.end():
        raise RuntimeError(worker.log_file.read_text()[-3000:])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


class Service:
    def __init__(self, chain: Chain, workers: Workers) -> None:
        self.chain, self.workers = chain, workers
        self.settings = Settings.load()
        self.cluster = Cluster(self.settings)
        self.updaters: list[Worker] = []

    def start(self) -> None:
        """Ingest and the pool, which stay for the whole run."""
        self.ingest, self.pool = self.workers.start("ingest"), self.workers.start("pool")
        self.ingest.wait_ready()
        self.pool.wait_ready()

    def start_updaters(self, count: int = 1, **variables: object) -> float:
        """Returns the seconds from starting the processes until they hold every shard."""
        started = time.monotonic()
        self.updaters = [self.workers.start("updater", **variables) for _ in range(count)]

        def shared_out() -> bool:
            assigned = [worker.entries("Assigned")[-1:] for worker in self.updaters]
            held = [len(last[0]["shards"]) if last else 0 for last in assigned]
            return min(held) > 0 and sum(held) == self.settings.shards

        self.updaters[0].wait(shared_out, "the shards to be shared out")
        for worker in self.updaters:
            worker.wait_ready()
        return time.monotonic() - started

    def settle(self) -> float:
        """Until every event is applied and every store-item scored. Returns when that was."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        state, since = None, 0.0
        while state is None or time.monotonic() - since < _QUIET_SECONDS:
            if time.monotonic() > deadline:
                raise TimeoutError(f"The service is still busy after {_PATIENCE_SECONDS} seconds.")
            time.sleep(0.25)
            if (now := self._idle_state()) != state:
                state, since = now, time.monotonic()
        return since

    def _idle_state(self) -> dict[Partition, int] | None:
        """Where the topics between the roles end, or None while any role has work."""
        cluster, topics = self.cluster, self.settings.topics
        for worker in (self.ingest, self.pool, *self.updaters):
            if not worker.running:
                raise RuntimeError(worker.log_file.read_text()[-3000:])
        gauges = ("shelfcast_unscored_store_items", "shelfcast_lag_messages")
        if cluster.lag("ingest", cluster.partitions(topics.feeds)) or any(
            worker.metric(gauge) != 0 for worker in self.updaters for gauge in gauges
        ):
            return None
        between = [topics.store_log, topics.evidence, topics.recommendations]
        return cluster.ends(cluster.partitions(between))


@contextmanager
def warm_service(
    address: str, folder: Path, chain: Chain, days: int, now: int
) -> Iterator[Service]:
    name = uuid.uuid4().hex[:8]
    (folder / name).mkdir()
    for variable in [each for each in os.environ if each.startswith("SHELFCAST_")]:
        del os.environ[variable]
    os.environ |= {
        "SHELFCAST_KAFKA_BOOTSTRAP": address,
        "SHELFCAST_KAFKA_TIMEOUT_SECONDS": "60",
        "SHELFCAST_TOPIC_PREFIX": f"{name}.",
        "SHELFCAST_HEALTH_PORT": "0",
        "SHELFCAST_CLICKHOUSE_URL": f"chdb://{folder / name / 'database'}",
    }
    with Workers(folder / name) as workers:
        service = Service(chain, workers)
        playback = warm_shards(chain, service.settings.shards, days, now)
        install(service.cluster, playback.shards, playback.pacer, playback.evidence)
        del playback
        service.start()
        yield service
    delete_topics(service.cluster, list(planned_topics(service.settings)))
