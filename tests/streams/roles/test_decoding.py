import json

import polars as pl
import pytest

from shelfcast.models.core.clock import FOREVER
from shelfcast.models.offline.mapping.topics import read_mapping
from shelfcast.streams.registry import UnreadableMessage
from shelfcast.streams.roles import merging
from shelfcast.streams.roles.decoding import RefusalWatch, decode
from tests.support.mapped import TILL_AND_PRICES, change, encoded, price_row

FEEDS = {"sales": ("sale",), "catalog": ("store", "item")}
SALE = json.dumps(
    {"event_id": "1", "occurred_at": "2025-01-01T10:00Z", "store_id": "s", "lines": []}
).encode()


class Message:
    """confluent-kafka 2.12, which Quix Streams pins, lets only its own clients make one."""

    def __init__(self, *fields):
        self._fields = fields

    def topic(self):
        return self._fields[0]

    def partition(self):
        return self._fields[1]

    def offset(self):
        return self._fields[2]

    def value(self):
        return self._fields[3]


@pytest.fixture(autouse=True)
def plain_messages(monkeypatch):
    monkeypatch.setattr("shelfcast.streams.roles.decoding.Message", Message)


def test_interleaved_partitions_keep_their_own_events_and_letters():
    messages = [
        Message("sales", 1, 7, SALE),
        Message("catalog", 0, 0, SALE),
        Message("sales", 0, 3, None),
        Message("sales", 0, 4, SALE),
        Message("sales", 1, 8, SALE),
    ]
    sales, catalog = decode(messages, FEEDS, None)
    offsets = {key: part.tables["sale"]["position"].to_list() for key, part in sales.events.items()}
    assert offsets == {("sales", 1): [7, 8], ("sales", 0): [4]}
    assert sales.letters["origin", "position"].rows() == [("sales:0", 3)]
    assert not catalog.events and catalog.letters["reason"][0].startswith("type:")


def test_a_framed_message_that_cannot_be_read_keeps_the_registrys_reason():
    class Registry:
        def look_up(self, values, topic):
            self.known = values

        def unframe(self, value, topic):
            assert value in self.known
            if value == b"\0bad":
                raise UnreadableMessage("schema: unknown id")
            return SALE

    messages = [Message("sales", 0, 0, b"\0good"), Message("sales", 0, 1, b"\0bad")]
    (batch,) = decode(messages, FEEDS, Registry())
    assert len(batch.events["sales", 0]) == 1
    assert batch.letters["reason", "payload"].rows() == [("schema: unknown id", b"\0bad")]


def test_a_jump_in_refusals_alerts_once_until_the_feed_recovers():
    watch = RefusalWatch("pos.sales")

    def alerts(refused):
        return watch.observe(1000, pl.DataFrame({"reason": ["lines: required"] * refused}), 0)

    assert alerts(30) is None
    assert "400 of the last 1,000 messages on pos.sales" in alerts(400)["message"][0]
    assert [alerts(500), alerts(0)] == [None, None]
    assert alerts(200)["kind"][0] == "dead_letters"


def test_a_mapped_message_with_two_events_stays_with_its_partition_and_offset():
    moved = change("u", price_row(1, "a", 5), price_row(1, "b", 5))
    values = encoded([moved, None, b"{", moved])
    places = [(0, 3), (0, 4), (1, 8), (1, 9)]
    messages = [Message("p", *place, value) for place, value in zip(places, values, strict=True)]
    (decoded,) = decode(messages, {"p": read_mapping(TILL_AND_PRICES)["erp.public.price"]}, None)
    assert decoded.letters["origin", "position", "payload"].rows() == [("p:1", 8, b"{")]
    for (_, number), events in decoded.events.items():
        lane = merging.Lane(0)
        lane.add(events, events.tables["price"]["occurred_at"].to_numpy())
        released = merging.release([lane], FOREVER, 1).tables["price"]
        offset = (3, 9)[number]
        assert released["position", "item_id"].rows() == [(offset, "a"), (offset, "b")]
    assert len(decoded.events) == 2
