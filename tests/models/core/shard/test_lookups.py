"""The quick ways to find names, rows and repeats, against plain dicts."""

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.state.dedup import Seen
from shelfcast.models.core.state.names import Names
from shelfcast.models.core.state.rows import Rows


def test_names_keep_their_numbers_as_they_grow_and_unknown_ones_have_none():
    rng, names = np.random.default_rng(0), Names("item_ids", 900)
    for most in (50, 50, 50, 800, 800, 800, 800, 2000, 2000):
        texts = [f"item {n}" if n else None for n in rng.integers(most, size=1000)]
        numbers = names.add(pl.Series(texts))
        known = {text: number for number, text in enumerate(names.texts)}
        assert numbers.tolist() == [known.get(text, -1) for text in texts]


@pytest.mark.parametrize("power", [1, 6])
def test_rows_are_found_however_unevenly_a_store_stocks_the_items(power):
    rng, rows = np.random.default_rng(power), Rows("rows")
    assert rows.find_pairs(np.array([0]), np.array([0])).tolist() == [-1]
    stores, items = rng.integers(20, size=9000), (rng.random(9000) ** power * 3000).astype(int)
    rows.add_pairs(stores[:6000] * 2, items[:6000])
    known = {pair: row for row, pair in enumerate(zip(rows.store, rows.item, strict=True))}
    for asked in ((stores * 2, items), (np.sort(stores * 3 - 1), items - 1)):
        assert rows.find_pairs(*asked).tolist() == [
            known.get(p, -1) for p in zip(*asked, strict=True)
        ]
    for chosen in ([], [38, 1, 0, 38, -1], range(50)):
        found = rows.of_stores(np.array(chosen, int))
        assert found.tolist() == [row for (store, _), row in known.items() if store in chosen]


def test_seen_events_stay_sorted_with_their_days_and_contents():
    rng, seen = np.random.default_rng(0), Seen()
    keys = rng.integers(2**64, size=500, dtype=np.uint64)
    for part in np.split(keys, [0, 1, 3, 200, 201]):
        seen.add(part, part % 100, (part % 7).astype(np.uint16))
    keys.sort()
    assert [column.tolist() for column in seen.recent.take(slice(None)).values()] == [
        column.tolist() for column in (keys, keys % 100, keys % 7)
    ]
