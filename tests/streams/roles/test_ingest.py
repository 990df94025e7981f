"""Ingest through dead brokers, open transactions and floods, on a Kafka in memory."""

import json

import pytest
from confluent_kafka import KafkaException

from shelfcast.models.core.clock import MINUTE
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record
from shelfcast.streams.kafka.checkpoints import Checkpoint, CheckpointWriter, last_checkpoint
from shelfcast.streams.kafka.clients import Writer, new_consumer
from shelfcast.streams.kafka.resuming import resume_points
from shelfcast.streams.kafka.store_log import SavedPacer
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.roles import metrics
from shelfcast.streams.roles.ingest import ActiveIngest
from shelfcast.streams.settings import Settings, Topics
from tests.support.events import at, encoded, event, ms, sale
from tests.support.memory_kafka import Crash

TOPICS = Topics()
SALES, PACER = (TOPICS.sales, 0), (TOPICS.pacer, 0)
FREEZE = ms(0, 13.75)
ZONES = {"s": "Europe/London"}


class Ingest:
    """On a live feed, two minutes before a freeze."""

    def __init__(self, kafka):
        self.kafka, self.cluster = kafka, prepare_cluster(Settings(shards=1, partitions=2))
        kafka.set_wall(FREEZE - 2 * MINUTE)
        self.send((TOPICS.catalog, 0), event("store", at(0), store_id="s", time_zone=ZONES["s"]))
        self.sell(SALES)
        self.take_over().run(10)

    def send(self, partition, one, *transaction):
        self.kafka.append(partition, None, *encoded([one]), *transaction)

    def sell(self, partition, *transaction):
        self.send(partition, sale(round(self.kafka.wall() * 1000), A=1), *transaction)

    def take_over(self):
        self._consumer = new_consumer(
            self.cluster.settings, "ingest", **{"enable.partition.eof": 1}
        )
        self.active = ActiveIngest(self.cluster, self._consumer, Writer(self.cluster.settings))
        return self

    def run(self, seconds):
        end = self.kafka.now + seconds
        while self.kafka.now < end:
            self.active.step(self._consumer.consume(100, 0.5))

    def records(self):
        return [Record.from_bytes(m.value()) for m in self.kafka.messages(TOPICS.store_log)]

    def freezing_tick(self):
        return next((r.tick for r in self.records() if r.tick and r.tick.at >= FREEZE), None)

    def alerts(self):
        return [json.loads(message.value()) for message in self.kafka.messages(TOPICS.alerts)]


def test_no_placeholder_offset_is_taken_for_an_answer(kafka):
    cluster = Ingest(kafka).cluster
    CheckpointWriter(cluster, 0).write(Checkpoint("log", 1), {})
    consumer = new_consumer(cluster.settings, "ingest")
    questions = [
        lambda: SavedPacer(cluster).load(),
        lambda: last_checkpoint(cluster, 0),
        lambda: resume_points(cluster, consumer, [SALES], "feed_gap", "")[0],
        lambda: cluster.ends([SALES]),
        lambda: cluster.first_since([SALES], 0),
        lambda: cluster.lag("sink", [SALES]),
    ]
    for ask in questions:
        answer = ask()
        assert answer
        kafka.leaderless_until |= dict.fromkeys(kafka.logs, kafka.now + cluster.timeout / 2)
        assert ask() == answer
        kafka.leaderless_until |= dict.fromkeys(kafka.logs, kafka.now + cluster.timeout * 2)
        with pytest.raises(KafkaException):
            ask()
        kafka.leaderless_until.clear()


def test_a_mapped_feed_that_is_listed_without_partitions_is_not_taken_for_empty(kafka):
    cluster = Ingest(kafka).cluster
    cluster.settings.topics._mapped = {"tills": None}
    kafka.configs["tills"] = {}
    with pytest.raises(KafkaException, match="tills"):
        cluster.partitions(cluster.settings.topics.feeds)


def test_a_leaderless_feed_is_waited_for_and_not_taken_for_a_shrunken_one(kafka):
    ingest = Ingest(kafka)
    kafka.leaderless_until[SALES] = kafka.now + 180
    ingest.run(150)
    assert not ingest.active.connected and not ingest.freezing_tick()
    ingest.run(60)
    assert ingest.active.connected and ingest.freezing_tick().wall


@pytest.mark.parametrize("fault", ["leader", "topic"])
def test_a_standby_freezes_on_time_though_the_pacer_has_lost_its(fault, kafka):
    ingest = Ingest(kafka)
    if fault == "leader":
        kafka.leaderless_until[PACER] = kafka.now + 9
    else:
        kafka.logs[PACER].clear()
    ingest.take_over().run(150)
    assert FREEZE <= ingest.freezing_tick().wall < FREEZE + 10_000
    assert SavedPacer(ingest.cluster).load().zones == ZONES


def test_a_freeze_waits_for_the_sales_of_an_open_transaction(kafka):
    ingest, transaction = Ingest(kafka), kafka.begin()
    ingest.run(90)
    ingest.sell(SALES, transaction)
    ingest.sell(SALES)
    ingest.run(30)
    for _ in range(3):
        ingest.sell((TOPICS.sales, 1))
    ingest.run(10)
    assert not ingest.freezing_tick()
    assert metrics.LAG.labels("ingest")._value.get() == 2 + 3
    assert ingest.cluster.lag("ingest", [SALES]) == 2

    kafka.finish(transaction, "committed")
    ingest.run(10)
    records = ingest.records()
    before = records[: [record.tick for record in records].index(ingest.freezing_tick())]
    assert sum(len(r.events.tables.get("sale", ())) for r in before) == 3
    assert ingest.alerts() == []


def test_a_transaction_that_stays_open_raises_an_alert_and_stops_no_order(kafka):
    ingest = Ingest(kafka)
    ingest.sell(SALES, kafka.begin())
    ingest.run(90)
    (alert,) = ingest.alerts()
    assert alert["kind"] == "open_transaction" and "pos.sales:0" in alert["message"]
    ingest.run(40)
    assert ingest.freezing_tick().wall < FREEZE + 10_000
    assert metrics.LAG.labels("ingest")._value.get() == 1


def test_a_feed_that_always_has_a_transaction_open_delays_a_freeze_only_by_their_length(kafka):
    ingest, earlier = Ingest(kafka), kafka.begin()
    for _ in range(14):
        ingest.sell(SALES, later := kafka.begin())
        kafka.finish(earlier, "committed")
        earlier = later
        ingest.run(10)
    assert ingest.freezing_tick() and ingest.alerts() == []


def test_the_zones_of_60000_stores_are_saved_in_small_messages_and_only_when_they_change(kafka):
    cluster = prepare_cluster(Settings())
    longest = {f"{n:03}" + "\U0001f6d2" * 125: "America/Argentina/Buenos_Aires" for n in range(999)}
    pacer, saved = (
        Pacer(zones=longest | {str(n): "UTC" for n in range(60_000)}),
        SavedPacer(cluster),
    )
    saved.save(pacer)
    assert max(len(message.value()) for message in kafka.messages(TOPICS.pacer)) < 900_000

    saved = SavedPacer(cluster)
    assert saved.load() == pacer
    for change, messages in [({}, 1), ({"7": "Asia/Tokyo"}, 2), ({"new": "UTC"}, 2)]:
        pacer.clock += 1
        pacer.zones |= change
        before = len(kafka.logs[PACER])
        assert not saved.holds(pacer)
        saved.save(pacer)
        assert saved.holds(pacer) and len(kafka.logs[PACER]) - before == messages
        assert SavedPacer(cluster).load() == pacer


def test_zones_outlive_a_save_that_was_cut_short_and_then_compacted(kafka):
    cluster = prepare_cluster(Settings())
    saved, flushes = SavedPacer(cluster), []
    saved.save(Pacer(zones=ZONES))

    def die_at_the_second_flush(step):
        flushes.extend([step] * (step == "flush"))
        if len(flushes) == 2:
            raise Crash

    kafka.before_step = die_at_the_second_flush
    with pytest.raises(Crash):
        saved.save(Pacer(zones=ZONES | {"t": "UTC"}))
    kafka.compact(PACER)
    assert SavedPacer(cluster).load().zones.items() >= ZONES.items()


def test_a_pacer_in_the_released_format_loads_and_is_saved_anew(kafka):
    cluster = prepare_cluster(Settings())
    released = {"format": 1, "pacer": {"zones": ZONES, "clock": 5, "live": True}}
    kafka.append(PACER, b"pacer", json.dumps(released).encode())
    saved = SavedPacer(cluster)
    saved.save(saved.load())
    assert SavedPacer(cluster).load() == Pacer(zones=ZONES, clock=5, live=True)
