import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shelfcast.models.core.log.letters import dead_letters
from shelfcast.schemas.columnar import columns_of
from shelfcast.schemas.outputs import Recommendation
from shelfcast.streams.kafka import outputs
from shelfcast.streams.kafka.outputs import from_batch, from_json, publish, to_batches, to_json
from shelfcast.streams.roles.sink import to_tables
from shelfcast.streams.settings import Topics
from tests.support.events import Shop, at, sale


class Collector:
    def __init__(self):
        self.values, self.keys = {}, {}

    def write_all(self, topic, values, keys):
        for value, key in zip(values, keys, strict=False):
            self.values.setdefault(topic, []).append(value)
            self.keys.setdefault(topic, []).append(key)


def stored(topics, values):
    parts = {}
    for table, rows in to_tables(topics, values):
        parts.setdefault(table, []).append(pl.DataFrame(rows))
    return {table: pl.concat(frames) for table, frames in parts.items()}


@pytest.fixture(scope="module")
def drafts():
    pairs = [("a|b", "c"), ("a", "b|c"), ('qu"ote\n', "0042")]
    lines = [(store, [{"item_id": item, "quantity": 1.5}]) for store, item in pairs]
    sales = [sale(at(0, 9), store, lines=own) for store, own in lines]
    return Shop(*sales, model=True).shard.recommend()


def test_recommendations_survive_json_and_finals_also_go_to_their_own_topic(drafts):
    topics, writer = Topics(), Collector()
    frame = drafts.with_columns(final=pl.col("store_id") == "a", version=pl.lit(2**53 - 1))
    publish(writer, topics, "recommendations", frame)
    assert_frame_equal(from_json("recommendations", writer.values[topics.recommendations]), frame)
    assert len(set(writer.keys[topics.recommendations])) == 3
    (final,) = map(json.loads, writer.values[topics.final_orders])
    assert final["store_id"] == "a" and list(final) == columns_of(Recommendation).names()


def test_many_recommendations_come_back_in_order_however_they_are_spelled(drafts):
    frame = pl.concat([drafts] * 40).with_columns(
        version=pl.int_range(pl.len()), units=pl.int_range(pl.len()) / 7
    )
    messages = to_json("recommendations", frame)
    assert_frame_equal(from_json("recommendations", messages), frame, check_exact=True)
    # An earlier release wrote fewer fields.
    older = from_json("recommendations", to_json("recommendations", frame.drop("from_uplift")))
    assert_frame_equal(older, frame.with_columns(from_uplift=pl.lit(None, pl.Float64)))
    topics = Topics()
    values = {topics.recommendations: [b"", *messages, b"{}", b"hello"]}
    assert_frame_equal(stored(topics, values)["recommendations"], frame)


def test_dead_letters_keep_their_bytes_and_stay_readable():
    payloads = [b'{"a": "\xc3\xa9"}\n', b"\xff\x00", b"", b"aGk="]
    fields = {"origin": "t:0", "position": 1, "type": None, "reason": "r", "payload": payloads}
    letters = dead_letters(pl.DataFrame(fields))
    messages = to_json("dead_letters", letters)
    assert json.loads(messages[0])["payload"] == '{"a": "é"}\n'
    assert_frame_equal(from_json("dead_letters", messages), letters)


def test_a_large_table_travels_in_messages_below_the_limit(monkeypatch):
    monkeypatch.setattr(outputs, "MAX_VALUE_BYTES", 4000)
    frame = pl.DataFrame({"item_id": [f"item {n}" for n in range(2000)]})
    messages = to_batches("items", frame)
    assert max(map(len, messages)) <= 4000
    assert_frame_equal(pl.concat(from_batch(message)[1] for message in messages), frame)


def test_the_sink_leaves_out_messages_that_others_wrote_to_its_topics(drafts):
    topics, good = Topics(), to_json("recommendations", drafts)
    foreign = [b"hello", b"", b"{}", b'{"store_id": "s"}', b"[1]", b'{"version": "x"}']
    values = {
        topics.recommendations: [good[0], *foreign, *good[1:]],
        topics.dead_letters: foreign,
        topics.tables: [*foreign, *to_batches("items", drafts), to_batches("x", drafts)[0][:-99]],
    }
    tables = stored(topics, values)
    assert_frame_equal(tables.pop("recommendations"), drafts)
    assert {name for name, frame in tables.items() if frame.height} == {"items"}
