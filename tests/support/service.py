"""`shelfcast` as real processes, and its topics as any other client sees them."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from shelfcast.streams.kafka.clients import client_config
from shelfcast.streams.kafka.cluster import Cluster
from tests.support.kafka import wait_for

COMMAND = [sys.executable, "-m", "shelfcast.streams"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def shelfcast(*arguments, check=True, **variables):
    """Runs a command to its end. Keyword arguments are SHELFCAST_* variables."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, env=_environment(variables), capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stderr
    return done


def _environment(variables):
    return os.environ | {f"SHELFCAST_{name.upper()}": str(v) for name, v in variables.items()}


class Worker:
    """One `shelfcast run`."""

    def __init__(self, log_file, arguments, variables):
        self.arguments, self.log_file = arguments, log_file
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "run", *map(str, arguments)],
                env=_environment(variables),
                stdout=log,
                stderr=log,
            )

    @property
    def running(self):
        return self.process.poll() is None

    def entries(self, message=None, role=None):
        lines = self.log_file.read_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [e for e in entries if message in (None, e["message"]) and role in (None, e["role"])]

    def get(self, path, role=None):
        """The body, or None if the role does not answer with 200."""
        for start in self.entries("Starting", role)[-1:]:
            url = f"http://127.0.0.1:{start['health_port']}{path}"
            with suppress(OSError), _DIRECT.open(url, timeout=10) as response:
                return response.read().decode()
        return None

    def metric(self, name, role=None, **labels):
        """The sum over its other labels, or None."""
        families = text_string_to_metric_families(self.get("/metrics", role) or "")
        samples = (s for family in families for s in family.samples if s.name == name)
        values = [s.value for s in samples if labels.items() <= s.labels.items()]
        return sum(values) if values else None

    def wait(self, condition, what):
        def holds():
            alive, value = self.running, condition()
            assert value or alive, self.log_file.read_text()[-3000:]
            return value

        return wait_for(holds, f"{what}; see {self.log_file}")

    def wait_ready(self, role=None):
        self.wait(lambda: self.get("/readyz", role), "readiness")
        return self

    def tell(self, number):
        self.process.send_signal(number)

    def end(self, number=signal.SIGTERM):
        self.tell(number)
        return self.process.wait(120)


class Workers:
    """Starts workers, and on leaving its `with` block kills those that still run."""

    def __init__(self, folder):
        self.folder, self.started = Path(folder), []

    def start(self, *arguments, **variables):
        name = f"{len(self.started):03}-{arguments[0] if arguments else 'all'}.log"
        self.started.append(Worker(self.folder / name, arguments, variables))
        return self.started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for worker in self.started:
            worker.end(signal.SIGKILL)


def read_topic(settings, topic):
    """Every message so far, through a plain consumer."""
    config = {"group.id": "plain-reader", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
    consumer = Consumer(client_config(settings) | config)
    try:
        unread = {}
        for number in consumer.list_topics(topic, 60).topics[topic].partitions:
            low, high = consumer.get_watermark_offsets(TopicPartition(topic, number), 60)
            unread |= {number: high} if high > low else {}
        consumer.assign([TopicPartition(topic, number, -2) for number in unread])
        while unread:
            for message in consumer.consume(1000, 0.05):
                assert not message.error(), message.error()
                if message.offset() + 1 >= unread.get(message.partition(), 0):
                    unread.pop(message.partition(), None)
                yield message
    finally:
        consumer.close()


def read_json(settings, topic):
    return [json.loads(message.value()) for message in read_topic(settings, topic)]


def wait_until_drained(settings, updaters, sink=True, role=None, on_wait=lambda: None):
    """Until the feeds are read, every row is scored, and ClickHouse holds the result."""
    cluster, topics = Cluster(settings), settings.topics
    outputs = [*topics.json_outputs.values(), topics.tables]

    def drained():
        on_wait()
        if cluster.lag("ingest", cluster.partitions(topics.feeds)):
            return False
        if updaters() and cluster.lag("updater", cluster.partitions([topics.store_log])):
            return False
        gauges = ("shelfcast_lag_messages", "shelfcast_unscored_store_items")
        if any(w.metric(gauge, role) != 0 for w in updaters() for gauge in gauges):
            return False
        return not (sink and cluster.lag("sink", cluster.partitions(outputs)))

    # Twice, since a message can be on its way between two stages while both look idle.
    for _ in range(2):
        wait_for(drained, "the service to drain", 300)
