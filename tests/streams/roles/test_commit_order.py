"""The order in docs/failures.md: each role is killed before each of its steps, and restarted."""

import json
from collections import Counter
from itertools import count

import pytest

from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.shard import Shard
from shelfcast.streams.kafka import store_log
from shelfcast.streams.kafka.checkpoints import CheckpointWriter, last_checkpoint, read_state
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.outputs import from_batch, publish
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.roles import ingest, sink
from shelfcast.streams.roles.agent import Delivery
from shelfcast.streams.roles.health import Health
from shelfcast.streams.roles.hosted_shard import Host, HostedShard
from shelfcast.streams.settings import Settings
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.events import NOW, at, encoded, event, parsed, starter, trade
from tests.support.memory_kafka import Crash
from tests.support.warehouse import frame_of

either_way = pytest.mark.parametrize("unconfirmed_arrive", [False, True])


def crashes(kafka, prepare, role, unconfirmed_arrive=False):
    """Yields a new cluster for each step, on which `role` died there. The last run is whole."""
    for fatal in count():
        kafka.reset()
        cluster, steps = prepare_cluster(Settings(shards=1, partitions=2)), []
        prepare(cluster)

        def step(name, steps=steps, fatal=fatal):
            # A long run of writes to one topic has two cases: none is written, and some are.
            if not (name.startswith("produce") and steps[-2:] == [name, name]):
                steps.append(name)
                if len(steps) > fatal:
                    raise Crash

        kafka.before_step = step
        try:
            role(cluster)
        except Crash:
            kafka.kill_clients(unconfirmed_arrive)
        kafka.before_step = lambda name: None
        print("After", steps)
        yield cluster
        if len(steps) <= fatal:
            assert fatal > 5, "the role did next to nothing"
            return


def until_idle(kafka, role):
    def run(cluster):
        health, idle = Health("test", 60), count()
        kafka.when_idle = lambda: next(idle) > 3 and health.stopping.set()
        role.run(cluster, health)

    return run


def logged(kafka, cluster):
    return [Record.from_bytes(m.value()) for m in kafka.messages(cluster.settings.topics.store_log)]


@either_way
def test_ingest_commits_only_what_the_log_and_the_pacer_hold(kafka, unconfirmed_arrive):
    store = event("store", at(0), store_id="s", time_zone="Asia/Kolkata")
    sales, topics = trade(range(2), hours=range(9, 14), A=1), Settings().topics
    # These leave the pacer as it is, so that saving it cannot be what confirms them.
    rush = trade([1], hours=[13] * 15, A=1)
    feeds = {
        (topics.catalog, 0): [store],
        (topics.sales, 0): [*sales[::2], *rush],
        (topics.sales, 1): [*sales[1:5:2], b"garbage", *sales[5::2]],
    }

    def send(cluster):
        for partition, events in feeds.items():
            for value in encoded(events):
                kafka.append(partition, None, value)

    def check_committed(cluster):
        offsets = kafka.group_offsets[topics.group("ingest")]
        done = [one for key, events in feeds.items() for one in events[: offsets.get(key, 0)]]
        frames = [f for record in logged(kafka, cluster) for f in record.events.tables.values()]
        keys = {key for frame in frames for key in frame["key"]}
        if valid := [one for one in done if one != b"garbage"]:
            assert {key for f in parsed(valid).tables.values() for key in f["key"]} <= keys
        if b"garbage" in done:
            assert kafka.messages(topics.dead_letters)
        if store in done:
            assert store_log.SavedPacer(cluster).load().zones == {"s": "Asia/Kolkata"}
        return len(done)

    run = until_idle(kafka, ingest)
    for cluster in crashes(kafka, send, run, unconfirmed_arrive):
        check_committed(cluster)
        run(cluster)
        assert check_committed(cluster) == sum(map(len, feeds.values()))
        shard = Shard()
        for record in logged(kafka, cluster):
            shard.apply(record)
        days = shard.drain()["daily_sales"].sort("version").group_by("day").last()
        assert days.sort("day")["units"].to_list()[0] == 5
        assert shard.world.ledger.demand_today([0]).tolist() == [20_000]


@either_way
def test_a_checkpoint_covers_only_confirmed_outputs(kafka, unconfirmed_arrive):
    feed = parsed(trade(range(3), hours=[9], A=4))
    records, topics = Pacer("replay").pace(feed, NOW)[0], Settings().topics

    def rows(table, frame):
        return {(table, json.dumps(row)) for row in json.loads(frame.write_json())}

    def as_bytes(arrays):
        return {name: array.tobytes() for name, array in arrays.items()}

    # What an undisturbed shard holds, and has put out, at each checkpoint's offset.
    plain, states, owed, outputs = Shard(starter()), {}, {}, set()
    for next_offset, record in enumerate(records, 1):
        plain.apply(record)
        if next_offset in (2, len(records)):
            outputs = outputs.union(*(rows(*output) for output in plain.drain().items()))
            states[next_offset], owed[next_offset] = as_bytes(plain.export()), outputs
    assert {"recommendations", "daily_sales"} <= {table for table, _ in outputs}

    def write_log(cluster):
        for record in records:
            kafka.append((topics.store_log, 0), None, record.to_bytes())

    def run(cluster):
        host = Host(cluster, Writer(cluster.settings), "log", lambda: Shard(starter()))
        shard = HostedShard(host, 0, CheckpointWriter(cluster, 0))
        for message in kafka.messages(topics.store_log):
            shard.apply(Delivery(0, message.offset(), None, message.value(), 0))
            if shard.next_offset in owed and shard.unsaved_since:
                shard.prepare_checkpoint()()

    def published():
        found = set().union(*(rows(*from_batch(m.value())) for m in kafka.messages(topics.tables)))
        for table, topic in topics.json_outputs.items():
            found |= {(table, json.dumps(json.loads(m.value()))) for m in kafka.messages(topic)}
        return found

    def check_checkpoint(cluster):
        if not (checkpoint := last_checkpoint(cluster, 0)):
            return 0
        assert as_bytes(read_state(cluster, 0, checkpoint)) == states[checkpoint.next_offset]
        assert owed[checkpoint.next_offset] <= published()
        return checkpoint.next_offset

    for cluster in crashes(kafka, write_log, run, unconfirmed_arrive):
        check_checkpoint(cluster)
        run(cluster)
        assert check_checkpoint(cluster) == len(records)
        # So each repeat has the version and the content of the first.
        assert published() == outputs
        finals = {m.value() for m in kafka.messages(topics.final_orders)}
        assert len(finals) == sum(table == "recommendations" for table, _ in outputs)


class Tables:
    """Stands in for ClickHouse, and counts the inserts of each row."""

    is_wanted = False

    def __init__(self, kafka):
        self._kafka, self.rows = kafka, Counter()

    def insert_arrow(self, table, rows):
        self._kafka.before_step(f"insert {table}")
        self.rows.update((table, version) for version in rows["version"].to_pylist())

    def migrate(self):
        pass

    close = migrate


def test_the_sink_commits_only_what_clickhouse_holds(kafka, monkeypatch):
    tables, topics = Tables(kafka), Settings().topics
    monkeypatch.setattr(Warehouse, "connect", lambda settings: tables)
    sources = {"recommendations": topics.recommendations, "daily_sales": topics.tables}

    def send(cluster):
        tables.rows.clear()
        writer = Writer(cluster.settings)
        for table in sources:
            for offset in range(12):
                publish(writer, topics, table, frame_of(table, {"version": offset}))
        writer.confirm()

    def committed():
        offsets = kafka.group_offsets[topics.group("sink")]
        return {(t, n) for t, topic in sources.items() for n in range(offsets.get((topic, 0), 0))}

    run = until_idle(kafka, sink)
    for cluster in crashes(kafka, send, run):
        done = committed()
        assert done <= tables.rows.keys()
        run(cluster)
        assert committed() == tables.rows.keys()
        assert len(tables.rows) == 24
        assert all(tables.rows[row] == 1 for row in done)
