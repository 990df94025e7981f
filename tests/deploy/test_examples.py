import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

from shelfcast.streams.doctor.feeds import check_feeds
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.outputs import publish
from shelfcast.streams.kafka.topics import create_topics
from tests.support.warehouse import frame_of

pytestmark = pytest.mark.kafka

EXAMPLES = Path(__file__).parents[2] / "deploy" / "examples"
IN_TIME = {"final": True, "cases": 2, "order_by": datetime(2099, 1, 1, tzinfo=UTC)}


def test_each_final_order_is_placed_once_through_repeats_and_a_crash(kafka_settings, tmp_path):
    topics, writer = kafka_settings.topics, Writer(kafka_settings)
    create_topics(Cluster(kafka_settings), [topics.recommendations, topics.final_orders])

    def send(*rows):
        publish(writer, topics, "recommendations", frame_of("recommendations", *rows))
        writer.confirm()

    @contextmanager
    def consumer(group):
        command = [sys.executable, "-u", EXAMPLES / "place_orders.py", tmp_path / "orders.db"]
        command += ["--bootstrap", kafka_settings.kafka_bootstrap, "--topic", topics.final_orders]
        command += ["--group", topics.group(group)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield lambda count: [process.stdout.readline().strip() for _ in range(count)]
            finally:
                process.kill()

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


def test_the_demo_feed_fills_the_feeds_with_valid_events_from_the_past(kafka_settings):
    command = [sys.executable, EXAMPLES / "demo_feed.py", "--once"]
    subprocess.run([*command, "--stores=2", "--items=5", "--days=3"], check=True)
    findings = list(check_feeds(Cluster(kafka_settings)))
    assert len(findings) == 6
    assert all("are valid" in finding.text for finding in findings), findings
