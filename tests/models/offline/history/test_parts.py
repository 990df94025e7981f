"""A history too large for memory gives what it would have given whole."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.log.routing import route
from shelfcast.models.offline.history import events, folder, source_file
from shelfcast.models.offline.history.quality import check_history
from shelfcast.models.offline.history.quality_page import quality_page
from shelfcast.models.offline.history.shares import split_history
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History

FIRST = datetime(2024, 3, 1)


@pytest.fixture
def path(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)

    def rows(count, days=30):
        hours = pl.Series(rng.integers(0, 24 * days, count) * 3_600_000).cast(pl.Duration("ms"))
        ids = {name: rng.integers(0, 3, count).astype(str) for name in ("store_id", "item_id")}
        frame = pl.DataFrame(
            ids | {"quantity": rng.choice([0, 1, 2, 900.0], count, p=[0.3, 0.4, 0.28, 0.02])}
        )
        frame = frame.with_columns(
            ts=FIRST + hours, price=rng.choice([1, 2, 500.0], count, p=[0.5, 0.48, 0.02])
        )
        return frame.with_columns(
            date=pl.col("ts").dt.date(), units="quantity", promo=pl.col("price") == 1
        )

    sales = rows(200).unique(["date", "store_id", "item_id"], keep="first")
    history = History(
        sales=sales.drop("ts", "quantity"),
        lines=rows(200, 15).rename({"price": "amount"}),
        inventory=rows(40).with_columns(kind=pl.lit("delivery")),
        forecasts=rows(40).with_columns(made_at=pl.col("ts") - timedelta(2)).unique(["ts"]),
        stores=pl.DataFrame({"store_id": ["0", "1"], "time_zone": ["Asia/Tokyo", "Europe/Paris"]}),
        calendar=pl.DataFrame({"date": [date(2024, 3, 9)], "holiday": True}),
    )
    folder.write_history(history, tmp_path)
    monkeypatch.setattr(folder, "PART_ROWS", 170)
    monkeypatch.setattr(source_file, "PIECE_ROWS", 90)
    monkeypatch.setattr(events, "_SLICE_ROWS", 200)
    return tmp_path


@pytest.mark.parametrize("span", [(), (date(2024, 3, 10), datetime(2024, 3, 20, 12))])
def test_the_same_events_in_the_same_order(path, span):
    whole = Events.concat(events.history_events(folder.read_history(path), *span))
    with folder.open_history(path) as parts:
        assert len(list(parts)) > 2
        in_parts = Events.concat(events.history_events(parts, *span))
    assert in_parts.json_lines().equals(whole.json_lines())


def test_a_pause_begins_after_the_last_sale_in_any_part(path):
    (path / "items.csv").write_text("item_id,unavailable_until\n0,2024-03-20\n1,2024-05-01\n")
    (path / "items.parquet").unlink(missing_ok=True)
    test_the_same_events_in_the_same_order(path, ())


@pytest.mark.parametrize("part_rows", [100, 10_000])
def test_each_shards_share_gives_the_events_that_are_routed_to_it(path, monkeypatch, part_rows):
    def after_the_catalog(history):
        return Events.concat(list(events.history_events(history, date(2024, 3, 3)))[1:])

    monkeypatch.setattr(folder, "PART_ROWS", part_rows)
    routed = route(Record(after_the_catalog(folder.read_history(path))), 4)
    _, shares = split_history(path, 4, path / "spill")
    for share, record in zip(shares, routed, strict=True):
        with share.opened() as parts:
            assert after_the_catalog(parts).json_lines().equals(record.events.json_lines())


def test_the_same_check(path):
    history, today = folder.read_history(path), date(2024, 3, 28)
    whole = check_history(history, today)
    with folder.open_history(path) as parts:
        in_parts = check_history(parts, today)
    assert {"outlier", "price", "mismatch", "future"} <= set(whole.findings["kind"])
    assert in_parts.findings.equals(whole.findings)
    assert (
        quality_page("", parts.outline, in_parts).html() == quality_page("", history, whole).html()
    )


def test_a_repeated_row_is_found_across_pieces(path):
    sales = pl.read_parquet(path / "sales.parquet")
    pl.concat([sales, sales[0]]).write_parquet(path / "sales.parquet")
    with folder.open_history(path) as parts, pytest.raises(ShelfcastError, match="of row 1\\."):
        next(events.history_events(parts))
