"""A seeded feed, and the totals that follow from it, worked out without Shelfcast's code."""

import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from shelfcast.models.core.shard.shard import Shard
from shelfcast.streams.kafka.checkpoints import last_checkpoint, read_state
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from tests.support.service import read_topic

ZONES = ["Europe/Berlin", "America/New_York", "Asia/Kolkata"]
LEAD_DAYS = 2
CUTOFF = time(14)


@dataclass(frozen=True, slots=True)
class Sent:
    at: datetime
    topic: str
    partition: int
    value: bytes


class Feed:
    """Receipts until now, with resends, late ones, returns, garbage and stock events.

    Sales go to partitions at random, with most on the first. With `live_until` the feed ends
    then, every item is counted first, and the items' cutoffs go round the clock by quarter hours.
    """

    def __init__(
        self,
        seed,
        days,
        receipts,
        stores=6,
        items=40,
        partitions=4,
        ends_ago_days=0,
        live_until=None,
    ):
        self._random = random.Random(seed)
        self.end = live_until or datetime.now(UTC).replace(microsecond=0) - timedelta(ends_ago_days)
        self.zones = {f"S{n}": ZoneInfo(ZONES[n % len(ZONES)]) for n in range(stores)}
        self.items = [f"{n:04}" for n in range(items)]
        self.messages, self.units, self.garbage, self.lines = [], Counter(), 0, 0
        self._counts, self._moves = {}, defaultdict(list)
        start = self.end - timedelta(days)
        for store, zone in self.zones.items():
            self._add(start, "catalog", "store", store_id=store, time_zone=zone.key)
        self._cutoffs = {
            item: time(*divmod(15 * n % 1440, 60)) if live_until else CUTOFF
            for n, item in enumerate(self.items)
        }
        for item, cutoff in self._cutoffs.items():
            terms = {"case_size": 6, "lead_time_days": LEAD_DAYS, "order_cutoff": f"{cutoff:%H:%M}"}
            self._add(start, "catalog", "item", item_id=item, **terms)
            for store in self.zones if live_until else ():
                about = {"store_id": store, "item_id": item}
                self._add(start, "inventory", "inventory", quantity=900, kind="count", **about)
                self._counts[store, item] = (start, 900_000)
        for number in range(receipts):
            at = start + timedelta(days) * (number + 1) / (receipts + 1)
            self._trade(at.replace(microsecond=at.microsecond // 1000 * 1000), partitions)

    def _add(self, at, topic, type_, partition=0, **fields):
        event = {"type": type_, "event_id": f"e{len(self.messages)}", "occurred_at": at.isoformat()}
        self.messages.append(Sent(at, topic, partition, json.dumps(event | fields).encode()))

    def _trade(self, at, partitions):
        pick = self._random
        store = pick.choice(list(self.zones))
        partition = pick.choice([0] * 3 * partitions + list(range(partitions)))
        sold_at = at - timedelta(hours=30) if pick.random() < 0.01 else at
        local = sold_at.astimezone(self.zones[store])
        lines = []
        for item in pick.sample(self.items, pick.randint(1, 15)):
            grams = pick.choice([1000, 1000, 2000, 3000, 357, 1000, 1000, -1000])
            lines.append({"item_id": item, "quantity": grams / 1000})
            self.units[store, item, local.date()] += grams
            self._moves[store, item].append((sold_at, -max(grams, 0)))
        self.lines += len(lines)
        receipt = {"store_id": store, "lines": lines, "occurred_at": sold_at.isoformat()}
        self._add(at, "sales", "sale", partition, **receipt)

        luck, item = pick.random(), pick.choice(self.items)
        about = {"store_id": store, "item_id": item}
        later = at + timedelta(milliseconds=1)
        if luck < 0.02:
            self.messages.append(
                Sent(at, "sales", pick.randrange(partitions), self.messages[-1].value)
            )
        elif luck < 0.025:
            self.garbage += 1
            self.messages.append(Sent(at, "sales", partition, b"\xff{%d" % self.garbage))
        elif luck < 0.04:
            self._add(at, "prices", "price", price=pick.choice([1.99, 2.49]), **about)
        elif luck < 0.15:
            kind, units = pick.choice(["count", "delivery", "waste"]), pick.randint(1, 900)
            self._add(later, "inventory", "inventory", quantity=units, kind=kind, **about)
            if kind == "count":
                self._counts[store, item] = (later, units * 1000)
            else:
                self._moves[store, item].append(
                    (later, units * (-1000 if kind == "waste" else 1000))
                )

    def stock(self):
        return {
            key: counted + sum(grams for at, grams in self._moves[key] if at > counted_at)
            for key, (counted_at, counted) in self._counts.items()
        }

    def orders_due(self, since, until=None):
        """Those with a cutoff after `since` and up to `until`, or else well within the feed."""
        if until is None:
            since, until = since + timedelta(hours=1), self.end - timedelta(seconds=1)
        due = set()
        for store, item in self._moves:
            for back in range(3):
                day = until.astimezone(self.zones[store]).date() - timedelta(back)
                if since < datetime.combine(day, self._cutoffs[item], self.zones[store]) <= until:
                    due.add((store, item, str(day + timedelta(LEAD_DAYS))))
        return due


def produce(settings, messages, writer=None):
    """A new writer waits half a second for its id, so a caller that sends often keeps one."""
    writer = writer or Writer(settings)
    for message in messages:
        topic = getattr(settings.topics, message.topic)
        writer.write(topic, message.value, partition=message.partition)
    writer.confirm()


def restore_shards(settings):
    cluster, shards = Cluster(settings), []
    for number in range(settings.shards):
        shards.append(Shard())
        shards[-1].restore(read_state(cluster, number, last_checkpoint(cluster, number)))
    return shards


def checkpointed_stock(settings):
    stock = {}
    for shard in restore_shards(settings):
        world, rows = shard.world, np.arange(len(shard.world.rows))
        stores = world.stores.ids.text_of(world.rows.store)
        items = world.catalog.ids.text_of(world.rows.item)
        book = shard.orders.inventory.stock.book(rows).tolist()
        stock |= dict(zip(zip(stores, items, strict=True), book, strict=True))
    return stock


def assert_same(found, expected):
    keys = found.keys() | expected.keys()
    wrong = {key: (found[key], expected[key]) for key in keys if found[key] != expected[key]}
    assert not wrong, f"{len(wrong)} differ (found, expected): {sorted(wrong.items())[:10]}"


def verify_ledger(feed, warehouse):
    rows = warehouse.frame("SELECT store_id, item_id, day, units FROM daily_sales").iter_rows()
    stored = {(store, item, day): round(units * 1000) for store, item, day, units in rows}
    assert_same(Counter(stored), feed.units)
    letters = warehouse.rows("SELECT payload, reason FROM dead_letters")
    assert len(letters) == feed.garbage, Counter(letter["reason"] for letter in letters)


def verify(feed, settings, warehouse, live_since):
    """Call it once the service has drained and stopped. Returns what it compared."""
    verify_ledger(feed, warehouse)
    stock, expected = checkpointed_stock(settings), feed.stock()
    assert_same({key: stock[key] for key in expected}, expected)

    contents = defaultdict(set)
    for message in read_topic(settings, settings.topics.final_orders):
        order = json.loads(message.value())
        contents[order["store_id"], order["item_id"], order["delivery_date"]].add(message.value())
    assert feed.orders_due(live_since) and feed.orders_due(live_since) <= contents.keys()
    assert {key: texts for key, texts in contents.items() if len(texts) > 1} == {}
    finals = {
        order["order_id"]: order["cases"]
        for order in (json.loads(t.pop()) for t in contents.values())
    }
    assert dict(warehouse.frame("SELECT order_id, cases FROM final_orders").iter_rows()) == finals

    highest = Counter()
    for message in read_topic(settings, settings.topics.recommendations):
        draft = json.loads(message.value())
        key = (draft["store_id"], draft["item_id"])
        highest[key] = max(highest[key], draft["version"])
    latest = warehouse.frame("SELECT store_id, item_id, version FROM latest_recommendations")
    assert_same(Counter({(store, item): v for store, item, v in latest.iter_rows()}), highest)
    assert highest.keys() >= {key[:2] for key in feed.units}
    return {
        "ledger_days": len(feed.units),
        "stocks": len(expected),
        "final_orders": len(finals),
        "store_items": len(highest),
    }
