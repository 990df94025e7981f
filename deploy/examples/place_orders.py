"""Places each final order exactly once. Copy it, and change `place` to suit your order system.

    python place_orders.py orders.db --bootstrap 127.0.0.1:9092

Shelfcast may publish a final order more than once, always with the same `order_id` and quantity,
and a consumer that crashes reads some messages again. So the `order_id` is the key of the table
that records the order, and offsets are committed only after that record is.

A held final waits for a person. Their decision comes on a second topic, before or after the final
is read, and can only move an order that is not placed yet.

If placing is a call to another system, pass `order_id` as its idempotency key.
"""

import argparse
import json
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

from confluent_kafka import Consumer, KafkaException

CREATE = """
CREATE TABLE IF NOT EXISTS purchase_orders (
    order_id TEXT PRIMARY KEY, store_id TEXT, item_id TEXT, delivery_date TEXT,
    cases INTEGER, status TEXT, reasons TEXT
)
"""
INSERT = """
INSERT INTO purchase_orders
VALUES (:order_id, :store_id, :item_id, :delivery_date, :cases, :status, :reasons)
ON CONFLICT (order_id) DO NOTHING
"""
SETTLE = """
INSERT INTO purchase_orders
VALUES (:order_id, :store_id, :item_id, :delivery_date, :cases, :status, :reasons)
ON CONFLICT (order_id) DO UPDATE SET cases = :cases, status = :status, reasons = :reasons
WHERE status IN ('review', 'rejected') AND status != :status
"""
# How long a supplier's word that they will take a late order is good for.
LATE_GRACE = timedelta(hours=1)


def status_of(order: dict, now: datetime) -> str:
    if order["hold"]:
        return "review"
    if order["cases"] == 0:
        return "nothing to order"
    return "missed cutoff" if datetime.fromisoformat(order["order_by"]) < now else "placed"


def place(database: sqlite3.Connection, statement: str, order: dict) -> None:
    with database:
        is_new = database.execute(statement, order).rowcount
    if is_new:
        print(f"{order['status']}: {order['order_id']}, {order['cases']} cases")


def take_final(database: sqlite3.Connection, order: dict) -> None:
    status = status_of(order, datetime.now(UTC))
    place(database, INSERT, order | {"status": status, "reasons": "; ".join(order["reasons"])})


def take_decision(database: sqlite3.Connection, decision: dict) -> None:
    if decision["outcome"] == "place":
        deadline = datetime.fromisoformat(decision["order_by"])
        if decision["late"]:
            deadline = max(deadline, datetime.fromisoformat(decision["decided_at"]) + LATE_GRACE)
        status = "missed cutoff" if deadline < datetime.now(UTC) else "placed"
    elif decision["outcome"] == "rejected":
        status = "rejected"
    else:
        return  # It was refused, or it set a draft, whose final is still to come.
    place(database, SETTLE, decision | {"status": status, "reasons": f"By {decision['user']}"})


def main() -> None:
    parser = argparse.ArgumentParser(description="Places each final order exactly once.")
    parser.add_argument("database", help="the SQLite file that stands for your order system")
    parser.add_argument("--bootstrap", default="127.0.0.1:9092")
    parser.add_argument("--topic", default="orders.final")
    parser.add_argument(
        "--decisions-topic", help="default: orders.decisions, with --topic's prefix"
    )
    parser.add_argument("--group", default="place-orders")
    options = parser.parse_args()
    prefix = options.topic.rpartition("orders.final")[0]
    decisions = options.decisions_topic or f"{prefix}orders.decisions"
    handlers = {options.topic: take_final, decisions: take_decision}

    consumer = Consumer(
        {
            "bootstrap.servers": options.bootstrap,
            "group.id": options.group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
        }
    )
    with closing(consumer), closing(sqlite3.connect(options.database)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(CREATE)
        consumer.subscribe(list(handlers))
        while True:
            messages = consumer.consume(1000, timeout=0.5)
            for message in messages:
                if message.error():
                    raise KafkaException(message.error())
                handlers[message.topic()](database, json.loads(message.value()))
            if messages:
                consumer.commit(asynchronous=False)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
