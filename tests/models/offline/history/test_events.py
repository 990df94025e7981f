import json
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfcast.models.offline.history import events as events_module
from shelfcast.models.offline.history.events import history_events
from shelfcast.schemas.history import History

FIRST = date(2024, 3, 1)
NOON = datetime(2024, 3, 1, 12)


def sent(history, kind=None, **limits):
    batches = history_events(history, **limits)
    events = [json.loads(line) for batch in batches for line in batch.json_lines()["json"]]
    return [event for event in events if kind in (None, event["type"])]


def daily(days, store_id="s", item_id="a", **columns):
    dates = pl.date_range(FIRST, FIRST + timedelta(days - 1), eager=True)
    fixed = {"date": dates, "store_id": store_id, "item_id": item_id, "units": 1.0}
    return pl.DataFrame(fixed | columns, strict=False)


def lines(times, **columns):
    return pl.DataFrame({"ts": times, "store_id": "s", "item_id": "a", "quantity": 1.0} | columns)


def zones(**by_store):
    return pl.DataFrame({"store_id": list(by_store), "time_zone": list(by_store.values())})


def test_identical_lines_and_reused_basket_ids_all_count():
    basket = "b" * 127
    times = [NOON] * 2_501 + [NOON + timedelta(1)]
    baskets = [basket + "1"] * 2_500 + [basket + "2", basket + "1"]
    sales = sent(History(lines=lines(times, basket_id=baskets)), "sale")
    assert sorted(len(sale["lines"]) for sale in sales) == [1, 1, 500, 1_000, 1_000]
    assert len({sale["event_id"] for sale in sales}) == 5
    assert max(len(sale["event_id"]) for sale in sales) <= 128


def test_the_hour_that_happens_twice_gives_two_receipts():
    instants = [datetime(2024, 10, 27, hour, 30, tzinfo=UTC) for hour in (0, 1)]
    frame = lines([datetime(2024, 10, 27, 2, 30)] * 2, ts_utc=instants)
    frame = frame.cast({"ts_utc": pl.Datetime("ms", "UTC")})
    sales = sent(History(lines=frame, stores=zones(s="Europe/Paris")), "sale")
    assert [sale["occurred_at"][11:] for sale in sales] == ["00:30:00Z", "01:30:00Z"]
    assert sales[0]["event_id"] != sales[1]["event_id"]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.integers(-1, 3), min_size=12, max_size=12), st.integers(0, 5), st.integers(0, 5))
def test_overlapping_exports_count_once(units, cut, overlap):
    sales = pl.concat([daily(6, units=units[:6]), daily(6, item_id="b", units=units[6:])])
    earlier = sales.filter(pl.col("date") <= FIRST + timedelta(cut + overlap))
    later = sales.filter(pl.col("date") >= FIRST + timedelta(cut)).reverse()
    first_seen = {}
    for sale in sent(History(sales=earlier), "sale") + sent(History(sales=later), "sale"):
        first_seen.setdefault(sale["event_id"], sale)
    counted = [line["quantity"] for sale in first_seen.values() for line in sale["lines"]]
    assert sum(counted) == sum(units)


def test_a_day_of_zeros_reports_and_an_unsold_item_is_listed():
    sales = pl.concat([daily(3, units=[2, 0, 2]), daily(3, item_id="b", units=[0, 0, 0])])
    found = [
        (sale["occurred_at"], sale["day_total"], line["item_id"], line["quantity"])
        for sale in sent(History(sales=sales), "sale")
        for line in sale["lines"]
    ]
    assert found == [
        ("2024-03-01T23:59:00", True, "a", 2),
        ("2024-03-01T23:59:00", True, "b", 0),
        ("2024-03-02T23:59:00", True, "a", 0),
        ("2024-03-03T23:59:00", True, "a", 2),
    ]


def test_units_come_from_lines_on_the_days_that_have_them():
    history = History(sales=daily(2, units=[50, 7]), lines=lines([NOON]))
    assert [sale["lines"][0]["quantity"] for sale in sent(history, "sale")] == [1, 7]
    assert history.daily_units()["units"].to_list() == [1, 7]


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.lists(st.booleans(), min_size=80, max_size=80), st.integers(1, 20))
def test_nothing_is_known_more_than_two_weeks_ahead(flags, today):
    def history(promo):
        price = [2 - flag - day // 9 / 10 for day, flag in enumerate(promo)]
        return History(sales=daily(40, promo=promo, on_display=promo, price=price))

    known = today + 14
    until = FIRST + timedelta(today)
    other_future = flags[:known] + flags[40 + known :]
    assert sent(history(flags[:40]), until=until) == sent(history(other_future), until=until)


def test_when_each_kind_of_offer_is_announced():
    kinds = [None] * 20 + ["member", "markdown", None, None]
    announced = [None] * 23 + [datetime(2024, 3, 2, 9)]
    promo = [False] * 20 + [True, False, True, True]
    sales = daily(
        24, price=[2.0] * 20 + [1.5] * 4, promo=promo, promo_type=kinds, announced_at=announced
    )
    found = [
        (
            each.get("promo_type"),
            each["occurred_at"][5:13],
            each["valid_from"][5:10],
            (each["valid_to"] or "")[5:10],
        )
        for each in sent(History(sales=sales), "price")
    ]
    assert found == [
        (None, "03-01T00", "03-01", ""),
        ("discount", "03-02T09", "03-24", "03-25"),
        ("member", "03-07T00", "03-21", "03-22"),
        ("discount", "03-09T00", "03-23", "03-24"),
        ("markdown", "03-22T00", "03-22", "03-23"),
    ]


def test_a_price_from_the_till_is_known_only_afterwards():
    frame = lines([NOON + timedelta(day) for day in range(3)], quantity=2.0, amount=[3.0, 3.0, 5.0])
    found = [(each["occurred_at"], each["price"]) for each in sent(History(lines=frame), "price")]
    assert found == [("2024-03-01T23:59:00", 1.5), ("2024-03-03T23:59:00", 2.5)]


def test_weather_and_stockouts():
    day = FIRST + timedelta(2)
    history = History(
        sales=daily(3),
        weather=pl.DataFrame({"date": [day], "store_id": "s", "temperature": 9}),
        stockouts=pl.DataFrame({"store_id": "s", "item_id": "a", "start": [NOON], "end": [day]}),
    )
    assert sent(history, "weather")[0]["occurred_at"] == "2024-03-03T00:00:00"
    (stockout,) = sent(history, "inventory")
    assert (stockout["kind"], stockout["until"]) == ("stockout", "2024-03-03T00:00:00")


def test_stores_in_different_zones_interleave_by_real_time(monkeypatch):
    sales = pl.concat([daily(20, store_id=store, price=1.0) for store in ("west", "east")])
    history = History(sales=sales, stores=zones(west="America/Los_Angeles", east="Asia/Tokyo"))
    events = sent(history)
    assert [event["type"] for event in events[:2]] == ["store", "store"]
    times = [event["occurred_at"] for event in events]
    assert times == sorted(times)
    monkeypatch.setattr(events_module, "_CHUNK_ROWS", 3)
    assert sent(history) == events


@pytest.mark.parametrize(
    "cut", [date(2024, 3, 2), datetime(2024, 3, 2, 12), datetime(2024, 3, 1, 23, tzinfo=UTC)]
)
def test_until_and_start_share_out_the_sales(cut):
    history = History(lines=lines([NOON + timedelta(hours=6 * step) for step in range(12)]))
    history = replace(history, stores=zones(s="Asia/Tokyo"))
    before, after = sent(history, "sale", until=cut), sent(history, "sale", start=cut)
    assert before and after and before + after == sent(history, "sale")


@pytest.mark.parametrize("stores", [pl.DataFrame(), zones(s="UTC")])
@pytest.mark.parametrize("field", ["unavailable_until", "listed_from"])
def test_a_pause_in_the_catalog_begins_after_the_items_last_sale(field, stores):
    sales = pl.concat([daily(20, item_id="selling"), daily(12, item_id="paused")])
    items = pl.DataFrame({"item_id": ["selling", "paused", "new"], field: datetime(2024, 4, 1)})
    history = History(sales=sales, items=items, stores=stores)

    def starts(**limits):
        stated = [event for event in sent(history, "item", **limits) if event.get(field)]
        assert {event[field][:10] for event in stated} == {"2024-04-01"}
        return [(event["item_id"], event["occurred_at"][5:10]) for event in stated]

    assert starts() == [("new", "03-01"), ("paused", "03-13"), ("selling", "03-20")]
    assert starts(until=date(2024, 3, 16))[-1] == ("selling", "03-15")


@pytest.mark.parametrize(
    ("days", "units", "start"), [(20, 1.0, "03-21"), (20, 0.1, "03-30"), (5, 1.0, "03-16")]
)
def test_a_pause_begins_when_the_first_stores_that_matter_run_out(days, units, start):
    sales = pl.concat([daily(30), daily(days, store_id="early", units=units)])
    items = pl.DataFrame({"item_id": ["a"], "unavailable_until": datetime(2024, 4, 9)})
    assert sent(History(sales=sales, items=items), "item")[-1]["occurred_at"][5:10] == start


def test_a_shelf_stays_and_a_promotions_display_passes():
    sales = daily(
        5, display_capacity=[12, 12, 40, 12, 12], on_display=[False, False, True, False, False]
    )
    flagged = daily(2, item_id="b", on_display=[False, True])
    found = [
        (each["item_id"], each["capacity"], each["valid_from"][8:10], each["valid_to"])
        for each in sent(History(sales=pl.concat([sales, flagged], how="diagonal")), "display")
    ]
    assert found == [
        ("a", 12, "01", None),
        ("b", 1, "02", "2024-03-03T00:00:00"),
        ("a", 40, "03", "2024-03-04T00:00:00"),
    ]
