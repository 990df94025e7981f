"""The service on three brokers and a live feed, under a clock that skips to each freeze."""

import json
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from confluent_kafka import KafkaException

from shelfcast.models.core.ordering.reasons import Reason
from shelfcast.streams.kafka.store_log import SavedPacer
from tests.support.chaos import Chaos
from tests.support.kafka import wait_for
from tests.support.service import read_json, read_topic

STEP = timedelta(minutes=15)
# The feed is history until then. A freeze follows every step, each a step before its cutoff.
GO_LIVE = datetime(2025, 6, 10, 9, 5, tzinfo=UTC)
FIRST_FREEZE = datetime(2025, 6, 10, 9, 15, tzinfo=UTC)


class LiveChaos(Chaos):
    def __init__(self, settings, workers, clickhouse_url, feed, seed, brokers, clock):
        super().__init__(settings, workers, clickhouse_url, feed, seed)
        self.brokers, self.clock = brokers, clock
        self.freeze = FIRST_FREEZE - STEP
        self._late_cutoffs = set()

    def send(self, share):
        """Never what is yet to happen."""
        part = self.feed.messages[self._sent :][: max(int(share * len(self.feed.messages)), 1)]
        if part:
            self.send_until(min(part[-1].at + timedelta(milliseconds=1), self.clock.now()))

    def go_live(self):
        self.clock.set(GO_LIVE)
        self.send(1)

        def clocks_are_current():
            self.revive()
            clocks = [
                w.metric("shelfcast_clock_timestamp_seconds") for w in self.running["updater"]
            ]
            return sum(filter(None, clocks)) >= self.settings.shards * GO_LIVE.timestamp()

        wait_for(clocks_are_current, "a tick by the wall clock", 600)

    def approach_freeze(self, seconds):
        """Skips to that long before the next freeze."""
        self.freeze += STEP
        self.clock.set(self.freeze - timedelta(seconds=seconds))
        self.send(1)

    def kill_broker(self, number):
        """It stays down until `brokers` is told otherwise."""
        self.brokers.kill(number)
        self.kills += 1

    def kill_active_ingest(self):
        def active():
            self.revive()
            return [w for w in self.running["ingest"] if w.metric("shelfcast_ingest_active")]

        self.stop(wait_for(active, "an active ingest")[0], signal.SIGKILL)
        self.kills += 1
        self.start("ingest")

    def kill_updater_over_a_cutoff(self):
        """Ingest ticks at the next freeze, and the next updater finds that after the cutoff."""
        self.stop(self.running["updater"][0], signal.SIGKILL)
        self.kills += 1
        self.approach_freeze(seconds=0)
        wait_for(lambda: self.revive() or self._last_tick() >= self.freeze, "a tick", 300)
        self.freeze += STEP
        self._late_cutoffs.add(self.freeze)
        self.clock.set(self.freeze + timedelta(minutes=1))
        self.start("updater")

    def _last_tick(self):
        saved = SavedPacer(self._cluster).load()
        return datetime.fromtimestamp(saved.clock / 1000, UTC)

    def wait_for_finals(self):
        due = self.feed.orders_due(FIRST_FREEZE, self.freeze + STEP)
        assert due
        topic = self.settings.topics.final_orders

        def arrived():
            self.revive()
            self.send(1)
            time.sleep(0.5)
            with suppress(KafkaException):
                # This waits for live leaders. The plain reader would wait a minute for a dead one.
                if self.published(topic) < len(due):
                    return False
                orders = read_json(self.settings, topic)
                return due <= {(o["store_id"], o["item_id"], o["delivery_date"]) for o in orders}

        wait_for(arrived, f"the final orders of {self.freeze}", 300)

    def finish(self):
        """Also checks each final order's time of arrival, by the brokers' timestamps."""
        self.brokers.heal()
        self.clock.set(max(self.feed.end, self.clock.now()))
        compared = super().finish(GO_LIVE - timedelta(minutes=50))
        counts = dict.fromkeys(["unheld_in_time", "held_in_time", "held_late"], 0)
        for message in read_topic(self.settings, self.settings.topics.final_orders):
            order = json.loads(message.value())
            cutoff = datetime.fromisoformat(order["order_by"])
            if cutoff <= FIRST_FREEZE:
                continue
            late = self.clock.at(message.timestamp()[1] / 1000) >= cutoff
            assert late == (Reason.LATE.value in order["reasons"]), order
            assert not late or (order["hold"] and cutoff in self._late_cutoffs), order
            counts[f"{'held' if order['hold'] else 'unheld'}_{'late' if late else 'in_time'}"] += 1
        assert counts["unheld_in_time"]
        return compared | counts
