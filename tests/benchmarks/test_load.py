"""The benchmark's messages are valid, and its check of totals can fail."""

import json

import polars as pl
import pytest
from pydantic import TypeAdapter

from benchmarks.streaming.load import TODAY, Chain, trading
from benchmarks.streaming.service import WrongTotalsError
from benchmarks.streaming.verify import require_totals
from benchmarks.streaming.warm import warm_shards
from shelfcast.models.core.clock import HOUR
from shelfcast.schemas.events import EVENT_TYPES

CHAIN = Chain(stores=3, items=50)


def test_the_messages_hold_exactly_the_expected_totals():
    load = trading(CHAIN, 4_000, TODAY, HOUR)
    assert set(load.messages["kind"]) == {"sale", "price", "display"}
    for (kind,), part in load.messages.group_by("kind"):
        TypeAdapter(list[EVENT_TYPES[kind]]).validate_json(b"[%s]" % b",".join(part["value"]))
    receipts = pl.DataFrame(map(json.loads, load.messages.filter(kind="sale")["value"]))
    assert receipts["event_id"].is_unique().all()
    assert receipts["lines"].list.len().mean() == pytest.approx(8, rel=0.1)

    def totals(sales):
        lines = sales.explode("lines").unnest("lines")
        return lines.group_by("store_id", "item_id").agg(units=pl.col("quantity").sum())

    require_totals("all", totals(receipts), load.totals())
    with pytest.raises(WrongTotalsError):
        require_totals("one short", totals(receipts[1:]), load.totals())


def test_warm_state_has_every_store_item_with_its_stock():
    shards = warm_shards(CHAIN, 2, 2, TODAY + 9 * HOUR).shards
    drafts = pl.concat(shard.recommend() for shard in shards)
    assert drafts.height == drafts["on_hand"].count() == CHAIN.size
