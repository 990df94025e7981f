import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.log.routing import route
from shelfcast.models.core.state import chunks
from shelfcast.schemas.errors import ShelfcastError
from tests.support.events import at, event, ms, parsed, sale, trade


def test_a_large_record_becomes_small_messages_with_one_tick():
    record = Record(parsed(trade(range(30), A=1, B=2)), Tick(ms(0), ms(1)), model="m")
    messages = record.to_messages(20_000)
    parts = [Record.from_bytes(message) for message in messages]
    assert len(parts) > 1
    assert max(map(len, messages)) <= 20_000
    assert [(part.tick, part.model) for part in parts if part.tick] == [(record.tick, "m")]
    sales = pl.concat(part.events.tables["sale"] for part in parts)
    assert_frame_equal(sales, record.events.tables["sale"])


def test_a_store_has_one_shard_and_chain_wide_events_reach_all():
    events = [sale(at(0), f"s{n % 20}", A=1) for n in range(60)] + [
        event("price", at(0), item_id="A", price=1)
    ]
    records = route(Record(parsed(events), Tick(ms(0))), 3)
    homes = [set(record.events.tables["sale"]["store_id"]) for record in records]
    assert sum(map(len, homes)) == len(set.union(*homes)) == 20
    assert all(record.tick and record.events.tables["price"].height == 1 for record in records)


@pytest.mark.parametrize(
    ("data", "cause"), [(b"hello", "did not write"), (b'{"format": 99}\n', "Upgrade")]
)
def test_a_foreign_or_newer_record_is_named(data, cause):
    with pytest.raises(ShelfcastError, match=cause):
        Record.from_bytes(data)


def test_a_checkpoint_rewrites_only_changed_chunks_and_notices_damage():
    arrays = {"ring": np.arange(300_000).reshape(-1, 3), "empty": np.empty((0, 4), np.float32)}
    manifest, stored = chunks.to_chunks(arrays)
    arrays["ring"][-1] = 7
    manifest, changed = chunks.to_chunks(arrays, manifest)
    for room in (0, chunks.CHUNK_BYTES, 2**30):
        own = {name: array.copy() for name, array in arrays.items()}
        later, pack = chunks.copy_chunks(own, None, room)
        own["ring"][:] = 1
        assert (later, pack()) == chunks.to_chunks(arrays)
    assert len(changed) == 1 < len(stored)
    with pytest.raises(ShelfcastError, match="damaged"):
        chunks.from_chunks(manifest, stored.__getitem__)
    restored = chunks.from_chunks(manifest, (stored | changed).__getitem__)
    assert all(np.array_equal(restored[name], array) for name, array in arrays.items())


def test_a_piece_has_its_own_lines_and_is_pickled_without_its_batch():
    events = parsed(
        [sale(at(0, n / 10), **dict.fromkeys("ABC"[: n % 3 + 1], n)) for n in range(200)]
    )
    piece = events.split_at(np.array([50, 60]))[1].split_at(np.array([53]))[1]
    alone = pickle.loads(pickle.dumps(piece))
    assert alone.cut_from is None
    assert piece.lines.frame.equals(alone.lines.frame)
    assert piece.lines.places.tolist() == alone.lines.places.tolist()
