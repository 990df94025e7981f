import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pytest

from shelfcast.streams.doctor.feeds import check_feeds
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.outputs import publish
from shelfcast.streams.kafka.topics import create_topics
from tests.support.examples import EXAMPLES, order_placer
from tests.support.warehouse import frame_of

pytestmark = pytest.mark.kafka

IN_TIME = {"final": True, "cases": 2, "order_by": datetime(2099, 1, 1, tzinfo=UTC)}


@pytest.fixture
def send(kafka_settings):
    topics, writer = kafka_settings.topics, Writer(kafka_settings)
    names = [topics.recommendations, topics.final_orders, topics.decisions]
    create_topics(Cluster(kafka_settings), names)

    def send(*rows, table="recommendations"):
        publish(writer, topics, table, frame_of(table, *rows))
        writer.confirm()

    return send


@pytest.fixture
def consumer(kafka_settings, tmp_path):
    return partial(order_placer, kafka_settings, tmp_path / "orders.db")


def test_each_final_order_is_placed_once_through_repeats_and_a_crash(send, consumer, tmp_path):
    first = IN_TIME | {"order_id": "a"}
    send(first, first, first | {"order_id": "draft", "final": False})
    send(first | {"order_id": "b", "hold": True})
    with consumer("one") as lines:
        assert lines(2) == ["placed: a, 2 cases", "review: b, 2 cases"]
    # The worst case: the crash lost every committed offset, so all is read again.
    send(first, {"order_id": "c", "final": True, "cases": 1}, first | {"order_id": "d"})
    with consumer("two") as lines:
        assert lines(2) == ["missed cutoff: c, 1 cases", "placed: d, 2 cases"]
    with closing(sqlite3.connect(tmp_path / "orders.db")) as database:
        placed = database.execute("SELECT order_id FROM purchase_orders WHERE status = 'placed'")
        assert sorted(placed) == [("a",), ("d",)]


def test_a_decision_places_a_held_order_once_whichever_is_read_first(send, consumer):
    held, now = IN_TIME | {"hold": True}, datetime.now(UTC)
    approved = {"outcome": "place", "cases": 3, "order_by": IN_TIME["order_by"], "order_id": "a"}
    rejected = approved | {"outcome": "rejected", "cases": 0}
    ignored = [approved | {"outcome": outcome, "cases": 9} for outcome in ("refused", "draft_set")]
    overdue = approved | {"order_by": datetime(2020, 1, 1, tzinfo=UTC), "decided_at": now}
    send(held | {"order_id": "a"})
    with consumer("one") as lines:
        assert lines(1) == ["review: a, 2 cases"]
        send(*ignored, rejected, approved, rejected, approved, table="decisions")
        send(overdue | {"order_id": "b", "late": True}, table="decisions")
        assert lines(3) == ["rejected: a, 0 cases", "placed: a, 3 cases", "placed: b, 3 cases"]
        send(held | {"order_id": "b"})
        send(overdue | {"order_id": "c"}, table="decisions")
        assert lines(1) == ["missed cutoff: c, 3 cases"]


def test_the_demo_feed_fills_the_feeds_with_valid_events_from_the_past(kafka_settings):
    command = [sys.executable, EXAMPLES / "demo_feed.py", "--once"]
    subprocess.run([*command, "--stores=2", "--items=5", "--days=3"], check=True)
    findings = list(check_feeds(Cluster(kafka_settings)))
    unused = [finding.subject for finding in findings if "are valid" not in finding.text]
    assert len(findings) == 7 and unused == [kafka_settings.topics.forecasts], findings
