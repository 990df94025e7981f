"""A final order is on time or held, has one content, and is in the shard's book as published."""

import json
from itertools import count

import polars as pl
import pytest
from prometheus_client import Gauge

from shelfcast.models.core.clock import DAY, HOUR, MINUTE
from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.ordering.reasons import Reason
from shelfcast.models.core.shard import slices
from shelfcast.streams.kafka.checkpoints import CheckpointWriter
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.store_log import NEXT_SLICE
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.roles import metrics, topic_watcher
from shelfcast.streams.roles.agent import Delivery
from shelfcast.streams.roles.health import Health
from shelfcast.streams.roles.hosted_shard import Host, HostedShard
from shelfcast.streams.roles.turns import Turns
from shelfcast.streams.roles.updater import Updater
from shelfcast.streams.settings import Settings, Topics
from tests.support.events import at, event, ms, parsed, sale
from tests.support.memory_kafka import Crash
from tests.support.ordering import day, fixed_shard, stock

TOPICS = Topics()
LOG, FINALS = (TOPICS.store_log, 0), (TOPICS.final_orders, 0)
FREEZE, CUTOFF = ms(0, 13.75), ms(0, 14)
ITEMS = "ABC"


class Service:
    """One live store, whose orders freeze at 13:45 for the next day."""

    def __init__(self, kafka):
        kafka.reset()
        metrics.MISSED_CUTOFF.clear()
        self.kafka, self.cluster = kafka, prepare_cluster(Settings(shards=1))
        terms = {"order_cutoff": "14:00", "lead_time_days": 1}
        events = [
            event("store", at(0, 13), store_id="s", time_zone="UTC"),
            *(event("item", at(0, 13), item_id=item, **terms) for item in ITEMS),
            *(stock("count", at(0, 13), 10, item_id=item) for item in ITEMS),
            sale(at(0, 13.5), **dict.fromkeys(ITEMS, 1)),
        ]
        self.tick(ms(0, 13.5), parsed(events))

    def tick(self, when, *events, **marks):
        self.kafka.set_wall(when)
        record = Record(*events, tick=Tick(when, **{"wall": when} | marks))
        self.kafka.append(LOG, None, record.to_bytes())
        return self

    def start(self):
        host = Host(self.cluster, Writer(self.cluster.settings), "log", self._new_shard)
        return HostedShard(host, 0, CheckpointWriter(self.cluster, 0))

    def _new_shard(self):
        return fixed_shard()

    def deliveries(self):
        return [
            Delivery(0, m.offset(), m.key(), m.value(), m.written_at) for m in self.kafka.read(LOG)
        ]

    def run(self, when, shard=None):
        self.kafka.set_wall(when)
        shard = shard or self.start()
        for delivery in self.deliveries():
            shard.apply(delivery)
        shard.publish_results()
        self.kafka.kill_clients(unconfirmed_arrive=True)
        return shard

    def finals(self):
        """Each order's one content, the same on both topics. Unheld, it came before its cutoff."""
        messages = self.kafka.messages(TOPICS.final_orders)
        orders = {m.value(): json.loads(m.value()) for m in messages}
        assert len({order["order_id"] for order in orders.values()}) == len(orders)
        assert {m.value() for m in self.kafka.messages(TOPICS.recommendations)} == orders.keys()
        for message in messages:
            order = orders[message.value()]
            cutoff = pl.Series([order["order_by"]]).str.to_datetime("%+").dt.epoch("ms").item()
            assert order["hold"] or message.written_at * 1000 < cutoff
        return list(orders.values())

    def missed(self):
        """The cutoffs that alerts name. The metric agrees."""
        alerts = [json.loads(m.value()) for m in self.kafka.messages(TOPICS.alerts)]
        cutoffs = [alert["at"][:16] for alert in alerts if alert["kind"] == "missed_cutoffs"]
        assert bool(metrics.MISSED_CUTOFF.labels(0)._value.get()) == bool(cutoffs)
        return cutoffs


def test_the_sender_never_shares_a_frame_object_with_the_worker(kafka, monkeypatch):
    shard, sent = Service(kafka).run(FREEZE - MINUTE), []
    frame = pl.DataFrame({"store_id": ["s"]})
    monkeypatch.setattr(shard.core, "drain", lambda: {"store_health": frame})
    monkeypatch.setattr("shelfcast.streams.roles.hosted_shard.publish", lambda *a: sent.append(a))
    shard.publish_results()
    [(*_, given)] = sent
    assert given.equals(frame) and given is not frame


def book(shard):
    orders = shard.core.orders.inventory.orders
    return {name: orders[name].tolist() for name in orders.declared}


def on_order(shard):
    shard.core.redraft()
    return dict(shard.core.recommend().select("item_id", "on_order").iter_rows())


def is_late(order):
    return order["hold"] and order["reasons"].count(Reason.LATE.value) == 1


def test_orders_on_time_are_not_held_and_raise_no_alert(kafka):
    service = Service(kafka).tick(FREEZE)
    service.run(CUTOFF - MINUTE).watch_cutoffs()
    assert [(o["hold"], o["cases"] > 0) for o in service.finals()] == [(False, True)] * 3
    assert service.missed() == []


@pytest.mark.parametrize("delay", [-10_000, 1, HOUR])
def test_a_slow_updater_gives_the_same_held_orders_as_a_slow_ingest(kafka, delay):
    """With seconds left, an order could still be on its way at the cutoff."""
    service = Service(kafka).tick(FREEZE, wall=CUTOFF + HOUR)
    expected = book(service.run(CUTOFF + HOUR)), service.finals()

    service = Service(kafka).tick(FREEZE)
    assert (book(service.run(CUTOFF + delay)), service.finals()) == expected
    assert [is_late(order) for order in service.finals()] == [True] * 3
    assert service.missed() == ["2025-03-03T14:00"]


def test_a_late_order_does_not_count_as_placed(kafka):
    assert min(on_order(Service(kafka).tick(FREEZE).run(FREEZE)).values()) > 0
    assert max(on_order(Service(kafka).tick(FREEZE).run(CUTOFF + HOUR)).values()) == 0


def test_no_order_comes_for_a_delivery_day_that_is_over(kafka):
    service = Service(kafka)
    for days in range(3):
        service.tick(FREEZE + days * DAY)
    service.run(ms(3, 9))
    assert {(o["delivery_date"], is_late(o)) for o in service.finals()} == {("2025-03-06", True)}
    assert service.missed() == [f"2025-03-0{day}T14:00" for day in (3, 4, 5)]


@pytest.mark.parametrize("later", [HOUR, 3 * DAY])
def test_what_went_out_on_time_stands_however_late_the_replay(kafka, later):
    service = Service(kafka).tick(FREEZE)
    first = book(service.run(FREEZE)), service.finals()
    assert (book(service.run(CUTOFF + later)), service.finals()) == first
    assert service.missed() == []


@pytest.mark.parametrize("unconfirmed_arrive", [False, True])
def test_a_crash_at_any_step_and_a_late_successor(kafka, unconfirmed_arrive):
    mixes = set()
    for fatal in count():
        service, steps = Service(kafka).tick(FREEZE), count()

        def step(name, steps=steps, fatal=fatal):
            if next(steps) == fatal:
                raise Crash

        kafka.before_step = step
        try:
            service.run(FREEZE)
        except Crash:
            kafka.kill_clients(unconfirmed_arrive)
        else:
            break
        successor = service.run(CUTOFF + HOUR)
        finals = service.finals()
        assert len(finals) == 3
        assert on_order(successor) == on_order(service.run(CUTOFF + 2 * HOUR))
        mixes.add(sum(map(is_late, finals)))
    assert mixes == ({0, 1, 2, 3} if unconfirmed_arrive else {0, 3})


def test_a_replaced_worker_that_wakes_late_repeats_its_successor(kafka):
    service = Service(kafka)
    sleeper = service.run(FREEZE - MINUTE)
    successor = service.tick(FREEZE).run(FREEZE)
    assert book(service.run(CUTOFF + HOUR, sleeper)) == book(successor)
    assert [order["hold"] for order in service.finals()] == [False] * 3


@pytest.mark.parametrize("still_due", [3, 1, 0])
def test_what_an_earlier_release_published_stands_and_is_booked(kafka, monkeypatch, still_due):
    """It ordered other amounts, wrote fewer fields, and found orders due that this one does not."""
    service = Service(kafka).tick(FREEZE)
    service.run(FREEZE)
    released = [order | {"cases": 77, "units": 77.0} for order in service.finals()]
    service = Service(kafka).tick(FREEZE)
    for order in released:
        del order["supplier_adjustment"]
        kafka.append(FINALS, b"key", json.dumps(order).encode())

    shard = service.start()
    timetable = shard.core.orders.timetable
    freezing = timetable.freezing
    monkeypatch.setattr(timetable, "freezing", lambda rows: freezing(rows[rows < still_due]))
    service.run(FREEZE + MINUTE, shard)
    assert service.finals() == released
    assert on_order(shard) == dict.fromkeys(ITEMS, 77)


def test_strangers_messages_on_the_topic_are_passed_over(kafka):
    service = Service(kafka).tick(FREEZE)
    for value in (None, b"\xff", b"[]", b'{"store_id": "s"}', b'{"store_id": 1, "version": "x"}'):
        kafka.append(FINALS, None, value)
    service.run(CUTOFF + HOUR)
    assert len(kafka.messages(TOPICS.recommendations)) == 3


def test_a_live_shard_orders_though_ingest_has_forgotten_that_it_is_live(kafka):
    service = Service(kafka)
    service.run(FREEZE - MINUTE).prepare_checkpoint()()
    service.tick(FREEZE, wall=None).run(FREEZE)
    assert [order["hold"] for order in service.finals()] == [False] * 3


@pytest.mark.parametrize("mode", ["live", "shadow", "history"])
def test_a_cutoff_that_no_tick_reaches_raises_one_alert(kafka, mode):
    service = Service(kafka)
    if mode == "history":
        first = Record.from_bytes(kafka.logs[LOG].pop()[0].value())
        service.tick(first.tick.at, first.events, wall=None)
    elif mode == "shadow":
        service.tick(FREEZE - MINUTE, shadow=True)
    shard = service.run(CUTOFF - MINUTE)
    for when in (CUTOFF - 1, CUTOFF + 1, CUTOFF + MINUTE):
        kafka.set_wall(when)
        shard.watch_cutoffs()
        service.run(when, shard)
        assert service.missed() == ["2025-03-03T14:00"] * (mode == "live" and when > CUTOFF)


def test_the_updater_watches_cutoffs_and_drops_a_shard_with_unset_metrics(kafka, monkeypatch):
    def remove(gauge, label):  # As prometheus-client 0.21 has it.
        del gauge._metrics[(str(label),)]

    monkeypatch.setattr(Gauge, "remove", remove)
    monkeypatch.setattr(topic_watcher.TopicWatcher, "_watch", lambda self: None)
    metrics.COVERAGE.clear()
    service = Service(kafka)
    updater = Updater(service.cluster, Health("test", 60))
    updater.take(0)
    updater.handle(*service.deliveries())
    kafka.set_wall(CUTOFF + 1)
    updater.work({0: 1})
    updater.save()
    assert service.missed() == ["2025-03-03T14:00"]
    updater.keep_only(set())
    assert updater.next_offsets() == {}


@pytest.mark.parametrize("turns_before_crash", [0, 1, 9])
def test_the_updater_carries_a_freeze_on_through_the_log(kafka, monkeypatch, turns_before_crash):
    monkeypatch.setattr(slices, "SLICE_WORK", 1)
    monkeypatch.setattr(topic_watcher.TopicWatcher, "_watch", lambda self: None)
    others = [sale(at(0, 13.6), store, **dict.fromkeys(ITEMS, 1)) for store in "tu"]
    service = Service(kafka).tick(ms(0, 13.6), parsed(others)).tick(FREEZE)
    for turns in (turns_before_crash, 9):
        updater = Updater(service.cluster, Health("test", 60))
        updater.take(0)
        for _ in range(turns):
            for delivery in service.deliveries():
                updater.handle(delivery)
            updater.work({0: len(service.deliveries())})
            updater._host.writer.confirm()
        kafka.kill_clients(unconfirmed_arrive=True)
    finals = {m.value() for m in kafka.messages(TOPICS.final_orders)}
    assert sorted(json.loads(each)["store_id"] for each in finals) == list("ssstttuuu")
    assert [m.key() for m in kafka.messages(TOPICS.store_log)].count(NEXT_SLICE) in (3, 4, 5)


@pytest.mark.parametrize("step", ["checkpoint", "drafts"])
def test_nothing_that_counts_on_a_slice_overtakes_its_orders(kafka, monkeypatch, step):
    monkeypatch.setattr(slices, "SLICE_WORK", 1)
    service = Service(kafka).tick(ms(0, 13.6), parsed([sale(at(0, 13.6), "t", A=1)])).tick(FREEZE)
    kafka.append(LOG, NEXT_SLICE, Record().to_bytes())
    shard = service.start()
    for delivery in service.deliveries():
        shard.apply(delivery)
    assert shard.core.is_behind
    if step == "checkpoint":
        shard.prepare_checkpoint()()
    else:
        shard.publish_drafts(100, 0)
        shard._host.writer.confirm()
    kafka.kill_clients(unconfirmed_arrive=False)
    finals = [m.value() for m in kafka.messages(TOPICS.final_orders)]
    both = [m.value() for m in kafka.messages(TOPICS.recommendations)]
    assert (len(finals), both[:3], len(both) > 3) == (3, finals, step == "drafts")


@pytest.mark.parametrize(("late", "outcome"), [(False, "refused"), (True, "place")])
def test_an_approval_from_before_the_cutoff_does_not_release_a_late_order(kafka, late, outcome):
    """Someone approves the last draft that they saw, while the updater is down."""
    about = {"store_id": "s", "item_id": "A", "delivery_date": day(1), "user": "Ada"}
    approval = event("decision", at(0, 13.9), action="approve", cases=3, late=late, **about)
    service = Service(kafka).tick(FREEZE).tick(ms(0, 13.9), parsed([approval]))
    shard = service.run(CUTOFF + HOUR)
    (decision,) = (json.loads(m.value()) for m in kafka.messages(TOPICS.decisions))
    assert (decision["outcome"], on_order(shard)["A"]) == (outcome, 3 * late)


def test_every_shard_gets_its_turn_to_publish_results(kafka, monkeypatch):
    monkeypatch.setattr(topic_watcher.TopicWatcher, "_watch", lambda self: None)
    # As when a turn takes longer than results gather.
    monkeypatch.setattr(Turns, "results_are_due", lambda turns, *_: turns.has_results)
    updater = Updater(prepare_cluster(Settings(shards=3)), Health("test", 60))
    for number in range(3):
        updater.take(number)
    for offset in range(3):
        for number in range(3):
            record = Record(tick=Tick(FREEZE + offset))
            updater.handle(Delivery(number, offset, None, record.to_bytes(), 0))
        updater.work({})
    assert all(shard.turns.results_at > 0 for shard in updater._shards.values())
