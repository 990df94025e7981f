"""Real Apache Kafka for tests and benchmarks, started by deploy/kafka.sh."""

import gc
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from shelfcast.streams.settings import Settings
from tests.support.memory_kafka import MemoryKafka

SCRIPT = Path(__file__).parents[2] / "deploy" / "kafka.sh"
# Short waits, so that tests see failovers and compaction soon.
QUICK = """
group.min.session.timeout.ms=1000
log.cleaner.backoff.ms=500
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
"""
# As docs/failures.md advises. A message's timestamp is the broker's, so it shows its arrival.
REPLICATED = """
default.replication.factor=3
min.insync.replicas=2
offsets.topic.replication.factor=3
offsets.topic.num.partitions=3
transaction.state.log.replication.factor=3
transaction.state.log.num.partitions=3
transaction.state.log.min.isr=2
log.message.timestamp.type=LogAppendTime
"""


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in sockets]


def wait_for(condition, what, seconds=120):
    """Returns the condition's first true value. The limit only ends a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return value


class Broker:
    """`with Broker(folder) as broker:`. It keeps its data and its port over a restart."""

    def __init__(self, folder, properties="", ports=None, heap="768m"):
        self.folder, self._heap = Path(folder), heap
        self.port, self.controller_port = ports or free_ports(2)
        self.address = f"127.0.0.1:{self.port}"
        self.properties = properties

    def launch(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        variables = {
            "KAFKA_PORT": str(self.port),
            "KAFKA_CONTROLLER_PORT": str(self.controller_port),
            "KAFKA_HEAP": self._heap,
            "KAFKA_PROPERTIES": QUICK + self.properties,
        }
        with (self.folder / "broker.log").open("ab") as log:
            self.process = subprocess.Popen(
                ["bash", SCRIPT, self.folder], env=os.environ | variables, stdout=log, stderr=log
            )

    def start(self):
        self.launch()
        try:
            wait_for(self.listens, "Kafka to start", 300)
        except BaseException:
            self.kill()
            raise
        return self

    def listens(self):
        assert self.process.poll() is None, (self.folder / "broker.log").read_text()[-3000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


class ThreeBrokers:
    """`with ThreeBrokers(folder) as brokers:`. Each is a controller too, so one may be down."""

    def __init__(self, folder):
        ports = free_ports(6)
        voters = ",".join(f"{n}@127.0.0.1:{ports[3 + n]}" for n in range(3))
        shared = f"{REPLICATED}controller.quorum.voters={voters}\n"
        self.members = [
            Broker(folder / str(n), f"{shared}node.id={n}", ports[n::3], "320m") for n in range(3)
        ]
        self.address = ",".join(member.address for member in self.members)
        self._launched = []

    def revive(self):
        """Starts those that are down, without waiting for them."""
        for member in self.members:
            if member not in self._launched:
                member.launch()
                self._launched.append(member)

    def heal(self):
        """Waits until all three hold every partition."""
        self.revive()
        wait_for(lambda: all(member.listens() for member in self.members), "Kafka to start", 300)
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})

        def whole():
            with suppress(KafkaException):
                seen = admin.list_topics(timeout=5)
                partitions = [
                    p for topic in seen.topics.values() for p in topic.partitions.values()
                ]
                return len(seen.brokers) == 3 and all(len(p.isrs) == 3 for p in partitions)

        wait_for(whole, "three replicas in sync", 300)

    def kill(self, number):
        self.members[number].kill()
        self._launched.remove(self.members[number])

    def __enter__(self):
        try:
            self.heal()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for member in self._launched:
            member.kill()


def require_kafka():
    if not (shutil.which("java") and shutil.which("mvn")):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("Apache Kafka needs Java 17+ and Maven: install both to run this test")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    require_kafka()
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def kafka_settings(broker, monkeypatch):
    return settings_for(broker, monkeypatch)


def settings_for(broker, monkeypatch, **more):
    """Settings with topics of the test's own. They are also in the environment, for commands."""
    for name in [name for name in os.environ if name.startswith("SHELFCAST_")]:
        monkeypatch.delenv(name)
    variables = {
        "KAFKA_BOOTSTRAP": broker.address,
        "KAFKA_TIMEOUT_SECONDS": "60",
        "TOPIC_PREFIX": f"t{uuid.uuid4().hex[:8]}.",
        "SHARDS": "2",
        "HEALTH_PORT": "0",
        "CHECKPOINT_SECONDS": "1",
        "SESSION_TIMEOUT_SECONDS": "4",
    }
    for name, value in (variables | more).items():
        monkeypatch.setenv(f"SHELFCAST_{name}", value)
    return Settings.load()


@pytest.fixture
def kafka(monkeypatch):
    """Kafka in memory."""
    # A role tunes the collector of its process, which here is pytest's.
    monkeypatch.setattr(gc, "freeze", lambda: None)
    monkeypatch.setattr(gc, "set_threshold", lambda *_: None)
    return MemoryKafka().install(monkeypatch)


@pytest.fixture
def workers(tmp_path):
    from tests.support.service import Workers  # which imports this module

    with Workers(tmp_path) as started:
        yield started
