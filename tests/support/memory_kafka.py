"""Kafka in memory, behind confluent-kafka's Producer, Consumer and AdminClient.

It has no retention or rebalancing: a group has one member at a time.
tests/streams/kafka/test_contract.py holds it to what Apache Kafka does.
"""

import importlib
import os
import pkgutil
import sys
import time
from collections import defaultdict
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import confluent_kafka
from confluent_kafka import (
    OFFSET_END,
    OFFSET_INVALID,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicPartition,
    admin,
)


class Crash(BaseException):
    """The process is gone. It is no Exception, so that no role can handle it."""


class Message:
    def __init__(self, topic, partition, offset, key=None, value=None, error=None):
        self._topic, self._partition, self._offset = topic, partition, offset
        self._key, self._value, self._error = key, value, error

    def topic(self):
        return self._topic

    def partition(self):
        return self._partition

    def offset(self):
        return self._offset

    def key(self):
        return self._key

    def value(self):
        return self._value

    def error(self):
        return self._error


@dataclass
class _Transaction:
    state: str = "open"


# What stands for a write outside any transaction, and for the marker that ends one.
_PLAIN, _MARKER = _Transaction("committed"), _Transaction("marker")


class _AtOnce:
    """Stands in for a thread, so that a crash comes at the same step in every run."""

    def __init__(self, *_, **__):
        pass

    def submit(self, job):
        done = Future()
        done.set_result(job())
        return done


class MemoryKafka:
    """`before_step` is called before each write, flush and commit, and may raise `Crash`."""

    def __init__(self):
        self.now = 1_000.0
        self.reset()

    def reset(self):
        self.logs, self.configs = {}, {}
        self.group_offsets = defaultdict(dict)
        self.producers, self.owners = [], {}
        self.before_step = lambda name: None
        self.when_idle = lambda: None
        # Per partition, until when its leader is dead and has no successor.
        self.leaderless_until = defaultdict(float)
        self._epoch = None

    def install(self, monkeypatch):
        """Replaces the clients wherever the roles name them. Only waiting moves their timers."""
        for package in ("shelfcast.streams.kafka", "shelfcast.streams.roles"):
            for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
                importlib.import_module(f"{package}.{module.name}")
        timers = {"monotonic": lambda: self.now, "sleep": self.wait, "time": self.wall}
        timers["time_ns"] = lambda: round(self.wall() * 1000) * 1_000_000
        fakes = {
            id(confluent_kafka.Producer): partial(Producer, self),
            id(confluent_kafka.Consumer): partial(Consumer, self),
            id(admin.AdminClient): partial(AdminClient, self),
            id(confluent_kafka.Message): Message,
            id(time): SimpleNamespace(**vars(time) | timers),
        }
        for name, module in list(sys.modules.items()):
            if name.startswith(("shelfcast.streams.kafka.", "shelfcast.streams.roles.")):
                for attribute, value in list(vars(module).items()):
                    if id(value) in fakes:
                        monkeypatch.setattr(module, attribute, fakes[id(value)])
        monkeypatch.setattr("shelfcast.streams.roles.sender.ThreadPoolExecutor", _AtOnce)
        for name in [name for name in os.environ if name.startswith("SHELFCAST_")]:
            monkeypatch.delenv(name)
        return self

    def wait(self, seconds):
        self.now += seconds

    def kill_clients(self, unconfirmed_arrive):
        """Writes that were not confirmed may or may not have reached the broker."""
        for producer in self.producers:
            if unconfirmed_arrive:
                producer.deliver()
            producer.queue.clear()

    def set_wall(self, milliseconds):
        """From here on the roles' wall clock, too, moves only by waiting."""
        self._epoch = milliseconds / 1000 - self.now

    def wall(self):
        return time.time() if self._epoch is None else self._epoch + self.now

    def begin(self):
        """A transaction for `append` and `finish`."""
        return _Transaction()

    def append(self, partition, key, value, transaction=_PLAIN):
        message = Message(*partition, len(self.logs[partition]), key, value)
        message.written_at = self.wall()
        self.logs[partition].append((message, transaction))
        return message

    def end(self, partition):
        """The last stable offset: an open transaction hides all from its first write on."""
        log = self.logs[partition]
        return next((m.offset() for m, within in log if within.state == "open"), len(log))

    def read(self, partition, start=0):
        stable = self.logs[partition][start : self.end(partition)]
        return [message for message, within in stable if within.state == "committed"]

    def partitions(self, *topics):
        return [partition for partition in self.logs if partition[0] in topics]

    def messages(self, topic):
        return [message for each in self.partitions(topic) for message in self.read(each)]

    def compact(self, partition):
        log = self.logs[partition]
        last = {message.key(): message for message, _ in log}
        log[:] = [(m, within if last[m.key()] is m else _MARKER) for m, within in log]

    def finish(self, transaction, state):
        transaction.state = state
        for partition, log in self.logs.items():
            if any(within is transaction for _, within in log):
                self.append(partition, None, None, _MARKER)


class Producer:
    """Nothing reaches the broker before a flush, which is the least that Kafka promises."""

    def __init__(self, kafka, config):
        self._kafka, self._config = kafka, config
        self._id, self._transaction = config.get("transactional.id"), _PLAIN
        self.queue = []
        kafka.producers.append(self)

    def produce(self, topic, value=None, key=None, partition=0):
        self._kafka.before_step(f"produce {topic}")
        if len(value or b"") > self._config.get("message.max.bytes", 1_000_000):
            raise KafkaException(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE))
        self.queue.append(((topic, partition), key, value, self._transaction))

    def poll(self, timeout=0):
        return 0

    def flush(self, timeout=None):
        self._step("flush")
        self.deliver()
        return 0

    def deliver(self):
        queue, self.queue = self.queue, []
        for write in queue:
            message = self._kafka.append(*write)
            if not self._config.get("delivery.report.only.error"):
                self._config.get("on_delivery", lambda *_: None)(None, message)

    def init_transactions(self, timeout=None):
        self._kafka.before_step("init_transactions")
        earlier = self._kafka.owners.get(self._id)
        if earlier and earlier._transaction.state == "open":
            self._kafka.finish(earlier._transaction, "aborted")
        self._kafka.owners[self._id] = self

    def begin_transaction(self):
        self._transaction = _Transaction()

    def commit_transaction(self, timeout=None):
        self.flush()
        self._step("commit_transaction")
        self._kafka.finish(self._transaction, "committed")

    def _step(self, name):
        self._kafka.before_step(name)
        if self._id and self._kafka.owners[self._id] is not self:
            raise KafkaException(KafkaError(KafkaError._FENCED))


class Consumer:
    """Reads committed data only, a few messages a call, so that a short feed takes many batches."""

    _FETCH = 3

    def __init__(self, kafka, config):
        self._kafka, self._config = kafka, config
        self._offsets = kafka.group_offsets[config["group.id"]]
        self._positions, self._paused, self._told_end = {}, set(), {}
        self._joining = None

    def subscribe(self, topics, on_assign=None, on_revoke=None):
        self._joining = (topics, on_assign)

    def assign(self, partitions):
        self._positions, self._told_end = {}, {}
        for each in partitions:
            key = (each.topic, each.partition)
            self._positions[key] = each.offset if each.offset >= 0 else self._offsets.get(key, 0)

    def pause(self, partitions):
        self._paused |= {(each.topic, each.partition) for each in partitions}

    def resume(self, partitions):
        self._paused -= {(each.topic, each.partition) for each in partitions}

    def poll(self, timeout=0):
        return next(iter(self.consume(1, timeout)), None)

    def consume(self, num_messages=1, timeout=0):
        self._kafka.wait(4 * timeout)
        if self._joining:
            (topics, on_assign), self._joining = self._joining, None
            partitions = [TopicPartition(*key) for key in self._kafka.partitions(*topics)]
            self.assign(partitions)
            if on_assign:
                on_assign(self, partitions)
            return []
        for key in sorted(self._positions.keys() - self._paused, key=self._positions.get):
            if found := self._fetch(key, min(num_messages, self._FETCH)):
                return found
        self._kafka.when_idle()
        return []

    def _fetch(self, key, most):
        if found := self._kafka.read(key, self._positions[key])[:most]:
            self._positions[key] = found[-1].offset() + 1
            return found
        end = self._kafka.end(key)
        if not self._config.get("enable.partition.eof") or self._told_end.get(key) == end:
            return []
        self._told_end[key] = end
        return [Message(*key, end, error=KafkaError(KafkaError._PARTITION_EOF))]

    def commit(self, offsets, asynchronous=True):
        self._kafka.before_step("commit offsets")
        self._offsets.update({(each.topic, each.partition): each.offset for each in offsets})

    def committed(self, partitions, timeout=None):
        keys = [(each.topic, each.partition) for each in partitions]
        return [TopicPartition(*key, self._offsets.get(key, OFFSET_INVALID)) for key in keys]

    def close(self):
        self._positions = {}


def _reply(result=None, **fields):
    reply = Future()
    reply.set_result(SimpleNamespace(**fields) if fields else result)
    return reply


class AdminClient:
    def __init__(self, kafka, config):
        self._kafka = kafka

    def describe_cluster(self, **_):
        return _reply()

    def list_topics(self, **_):
        found = {
            t: SimpleNamespace(partitions=self._kafka.partitions(t)) for t in self._kafka.configs
        }
        return SimpleNamespace(topics=found)

    def create_topics(self, topics, **_):
        for new in topics:
            self._kafka.configs[new.topic] = new.config
            self._kafka.logs |= {(new.topic, number): [] for number in range(new.num_partitions)}
        return {new.topic: _reply() for new in topics}

    def describe_topics(self, topics, **_):
        return {name: _reply(topic_id=f"id of {name}") for name in topics.topic_names}

    def describe_configs(self, resources, **_):
        def entries(topic):
            return {k: SimpleNamespace(value=v) for k, v in self._kafka.configs[topic].items()}

        return {resource: _reply(entries(resource.name)) for resource in resources}

    def list_offsets(self, asked, isolation_level, **_):
        def offset(partition, spec):
            log = self._kafka.logs[partition]
            if self._kafka.now < self._kafka.leaderless_until[partition]:
                return OFFSET_INVALID
            if spec is admin.OffsetSpec.earliest():
                return 0
            if spec is admin.OffsetSpec.latest():
                committed = isolation_level == IsolationLevel.READ_COMMITTED
                return self._kafka.end(partition) if committed else len(log)
            since = (m.offset() for m, _ in log if m.written_at * 1000 >= spec.timestamp)
            return next(since, OFFSET_END)

        return {at: _reply(offset=offset((at.topic, at.partition), s)) for at, s in asked.items()}
