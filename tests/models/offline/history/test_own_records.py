"""A retailer's own stock records and forecasts."""

from datetime import date, datetime

import polars as pl
import pytest

from shelfcast.models.offline.history.events import history_events
from shelfcast.models.offline.history.folder import read_history
from shelfcast.schemas.errors import ShelfcastError

SALES = "date,store_id,item_id,units\n" + "".join(f"2024-03-{d},1,a,2\n" for d in range(10, 20))
STOCK = "ts,store_id,item_id,kind,quantity,delivery_date\n"


def events_of(folder, kind, start=None, **tables):
    for name, text in {"sales": SALES, **tables}.items():
        (folder / f"{name}.csv").write_text(text)
    batches = history_events(read_history(folder), start)
    events = pl.concat(each.tables[kind] for each in batches if kind in each.tables)
    return events.with_columns(pl.col("occurred_at").cast(pl.Datetime("ms")))


def test_forecasts_are_known_from_when_they_were_made_and_break_at_a_missing_day(tmp_path):
    rows = [("01", 10, 9), ("02", 10, 8), ("12", 13, 1), ("12", 14, 2), ("12", 16, 4)]
    text = "made_at,date,store_id,item_id,units\n" + "".join(
        f"2024-03-{made} 05:00,2024-03-{day},1,a,{units}\n" for made, day, units in rows
    )
    events = events_of(tmp_path, "forecast", forecasts=text)
    assert events.select("occurred_at", "start", "units").rows() == [
        (datetime(2024, 3, 10), date(2024, 3, 10), [8]),
        (datetime(2024, 3, 12, 5), date(2024, 3, 13), [1, 2]),
        (datetime(2024, 3, 12, 5), date(2024, 3, 16), [4]),
    ]


def test_stock_records_keep_their_times_and_equal_rows_both_count(tmp_path):
    text = STOCK + (
        "2024-03-01 08:00,1,a,count,99,\n2024-03-05 08:00,1,a,Order,12,2024-03-11\n"
        "2024-03-09 21:00,1,a,count,7,\n" + "2024-03-11 06:00,1,a,delivery,6,\n" * 2
    )
    events = events_of(tmp_path, "inventory", inventory=text)
    assert events.select("kind", "quantity").rows() == [
        ("order", 12),
        ("count", 7),
        ("delivery", 6),
        ("delivery", 6),
    ]
    assert events["key"].n_unique() == 4
    later = events_of(tmp_path, "inventory", date(2024, 3, 11))
    assert later.filter(kind="delivery")["key"].equals(events["key"][2:])
    assert "count" not in later["kind"]


def test_an_order_needs_its_delivery_date(tmp_path):
    with pytest.raises(ShelfcastError, match=r"inventory\.csv, row 2.*delivery_date"):
        events_of(tmp_path, "inventory", inventory=STOCK + "2024-03-11,1,a,order,6,\n")
