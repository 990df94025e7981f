"""A service of separate processes under a steady feed, and the faults to do to it."""

import random
import signal
import time
from datetime import timedelta

from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.roles.process import EXIT_RESTART
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.warehouse.settings import WarehouseSettings
from tests.support.kafka import wait_for
from tests.support.service import wait_until_drained
from tests.support.verifier import produce, verify

ROLES = ("ingest", "updater", "pool", "sink")
# Data this fresh makes the feed live, and from then on orders become final.
LIVE = timedelta(hours=35)


class Chaos:
    """Stands in for an orchestrator: it starts a role again when its process has ended."""

    def __init__(self, settings, workers, clickhouse_url, feed, seed):
        self.settings, self.feed, self.random = settings, feed, random.Random(seed)
        self._workers, self._url = workers, clickhouse_url
        self._sent = self.kills = 0
        self.running = {role: [] for role in ROLES}
        self._cluster, self._writer = prepare_cluster(settings), Writer(settings)

    def start(self, role):
        worker = self._workers.start(role, clickhouse_url=self._url, log_level="DEBUG")
        self.running[role].append(worker)
        return worker

    def stop(self, worker, number=signal.SIGTERM):
        self.running[worker.arguments[0]].remove(worker)
        return worker.end(number)

    def revive(self):
        for role, workers in self.running.items():
            for worker in [worker for worker in workers if not worker.running]:
                assert self.stop(worker) == EXIT_RESTART, worker.log_file.read_text()[-3000:]
                assert "Traceback" not in worker.log_file.read_text(), worker.log_file
                self.start(role)

    def send(self, share):
        """Sends the next part of the feed."""
        end = min(
            self._sent + max(int(share * len(self.feed.messages)), 1), len(self.feed.messages)
        )
        produce(self.settings, self.feed.messages[self._sent : end], self._writer)
        self._sent = end

    def send_until(self, moment):
        unsent = self.feed.messages[self._sent :]
        count = next((n for n, message in enumerate(unsent) if message.at >= moment), len(unsent))
        produce(self.settings, unsent[:count], self._writer)
        self._sent += count

    def kill(self, role):
        """kill -9, and a new process in its place."""
        self.stop(self.random.choice(self.running[role]), signal.SIGKILL)
        self.kills += 1
        return self.start(role)

    def kill_at_random(self, role, share):
        self.send(share)
        time.sleep(self.random.uniform(0, 0.7))
        return self.kill(role)

    def kill_in_checkpoint(self, share):
        """Freezes the updater once it begins a checkpoint, and kills it if that is still open."""
        wait_for(lambda: self.revive() or self.running["updater"][0].get("/readyz"), "an updater")
        worker = self.running["updater"][0]
        with worker.log_file.open() as log:
            log.read()
            for _ in range(50):
                self.revive()
                if not worker.running:
                    return self.kill_in_checkpoint(share)
                self.send(share / 50)
                deadline = time.monotonic() + 3 * self.settings.checkpoint_seconds
                while time.monotonic() < deadline:
                    if "Checkpoint begun" not in (news := log.read()):
                        time.sleep(0.001)
                        continue
                    # Long enough for chunks to be on their way.
                    time.sleep(self.random.uniform(0, 0.02))
                    worker.tell(signal.SIGSTOP)
                    news += log.read()
                    if news.rfind("Checkpoint begun") > news.rfind("Checkpoint committed"):
                        self.stop(worker, signal.SIGKILL)
                        self.kills += 1
                        return self.start("updater")
                    worker.tell(signal.SIGCONT)
        raise AssertionError("no checkpoint was caught half written")

    def published(self, topic):
        return sum(self._cluster.ends(self._cluster.partitions([topic])).values())

    def go_live(self):
        """Sends the feed up to a day and a half ago, and waits for the first final orders."""
        self.send_until(self.feed.end - LIVE + timedelta(minutes=30))
        topic = self.settings.topics.final_orders
        wait_for(lambda: self.revive() or self.published(topic), "final orders", 600)

    def drain(self, sink=True):
        def updaters():
            return self.running["updater"]

        wait_until_drained(self.settings, updaters, sink, on_wait=self.revive)

    def finish(self, live_since=None):
        """Sends the rest, stops everything in good order, and checks every total."""
        self.send(1)
        self.drain()
        for role in ("ingest", "pool", "updater"):
            for worker in list(self.running[role]):
                assert self.stop(worker.wait_ready()) == 0
            # What the last tick and the last totals cause must reach ClickHouse too.
            self.drain()
        with Warehouse.connect(WarehouseSettings(url=self._url)) as warehouse:
            return verify(self.feed, self.settings, warehouse, live_since or self.feed.end - LIVE)
