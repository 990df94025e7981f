from datetime import datetime, timedelta

import polars as pl
import pytest

from shelfcast.models.offline.history.events import history_events
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.history import read_history
from tests.support.events import START, Shop, at, event, in_order, sale, trade


def save(warehouse, shop):
    for table, frames in shop.feed().outputs.items():
        warehouse.insert(table, pl.concat(frames))


def test_what_was_replayed_comes_back(warehouse):
    given = simulate_chain(ChainSpec(stores=2, items=12, days=16, seed=3, daily_units=40)).history()
    shop = Shop()
    for events in history_events(given):
        shop.playback.feed(events)
    save(warehouse, shop)
    start = given.first_day + timedelta(1)
    read = read_history(warehouse, start)
    assert (read.first_day, read.last_day) == (start, given.last_day - timedelta(1))

    def hourly(history):
        lines = history.lines.filter(pl.col("ts").dt.date().is_between(start, read.last_day))
        key = ["store_id", "item_id", pl.col("ts").dt.truncate("1h")]
        return sorted(lines.group_by(key).agg(pl.col("quantity").sum()).rows())

    def offers(history):
        days = history.sales.filter(pl.col("date").is_between(start, read.last_day))
        columns = ["date", "store_id", "item_id", "units", "price", "promo", "display_capacity"]
        return sorted(days.select(*columns, pl.col("on_ad").fill_null(False)).rows())

    assert hourly(read) == hourly(given)
    assert offers(read) == offers(given) and read.sales["promo"].any()
    assert read.stores["time_zone"].to_list() == given.stores["time_zone"].to_list()
    assert read.items["category"].to_list() == given.items.sort("item_id")["category"].to_list()

    sampled = read_history(warehouse, start, max_rows=200)
    assert 0 < sampled.sales["item_id"].n_unique() < 12
    assert sampled.sales.group_by("item_id").len()["len"].unique().to_list() == [2 * 14]


def test_stockouts_silent_days_and_late_sales(warehouse):
    empty_shelf = {"store_id": "s", "item_id": "B", "kind": "stockout", "quantity": 0}
    feed = in_order(
        trade([*range(9), 10, 11], A=3),
        trade([*range(8), 10, 11], B=1),
        trade([8], hours=range(8, 12), B=1),
        [event("inventory", at(8, 12), until=at(8, 17), **empty_shelf)],
    )
    shop = Shop(*feed, sale(at(7, 15), A=10))
    save(warehouse, shop)
    history = read_history(warehouse)

    units = history.daily_units().filter(item_id="A")
    by_day = {(day - START.date()).days: sold for day, sold in units.select("date", "units").rows()}
    assert by_day == dict.fromkeys([*range(9), 10], 36) | {7: 46}
    first = history.stockouts.row(0)
    assert first == ("s", "B", datetime.fromisoformat(at(8, 12)), datetime.fromisoformat(at(8, 17)))


def test_an_empty_database_is_refused(warehouse):
    with pytest.raises(ShelfcastError, match="no closed day"):
        read_history(warehouse)
