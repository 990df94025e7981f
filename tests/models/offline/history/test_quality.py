from dataclasses import replace
from datetime import date, datetime, timedelta

import polars as pl
import pytest

from shelfcast.models.offline.history.quality import check_history
from shelfcast.models.offline.history.quality_page import quality_page
from shelfcast.schemas.history import History

TODAY = date(2024, 6, 1)
DAY = date(2024, 2, 7)
ON_DAY = pl.col("ts").dt.date() == DAY


@pytest.fixture(scope="module")
def clean():
    """Ten weeks of 600 lines a day, closed on Sundays."""
    times = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 3, 10), "1m", eager=True)
    lines = times.to_frame("ts").filter(
        pl.col("ts").dt.hour().is_between(8, 17), pl.col("ts").dt.weekday() < 7
    )
    item = (pl.col("ts").dt.minute() % 20).cast(pl.String)
    lines = lines.with_columns(store_id=pl.lit("s"), item_id=item, quantity=1.0, amount=2.5)
    stores = pl.DataFrame({"store_id": ["s"], "time_zone": ["UTC"]})
    return History(lines=lines, stores=stores, items=lines.select("item_id").unique())


def findings(history, lines=None):
    history = history if lines is None else replace(history, lines=lines)
    quality = check_history(history, TODAY)
    assert f"{quality.findings.height:,}" in quality_page("test", history, quality).html()
    return quality.findings.select("kind", "date").rows()


def changed(lines, where, **values):
    return lines.with_columns(
        pl.when(where).then(v).otherwise(k).alias(k) for k, v in values.items()
    )


def test_a_weekly_closing_day_is_no_finding(clean):
    assert findings(clean) == []


def test_a_gap_unless_the_calendar_explains_it(clean):
    lines = clean.lines.filter(~ON_DAY)
    assert findings(clean, lines) == [("gap", DAY)]
    assert (
        findings(replace(clean, calendar=pl.DataFrame({"date": [DAY], "closed": True})), lines)
        == []
    )


def test_a_lumped_day(clean):
    lines = changed(clean.lines, ON_DAY, ts=pl.col("ts") + timedelta(1))
    assert findings(clean, lines) == [("gap", DAY), ("lumped", DAY + timedelta(1))]


def test_a_till_offline(clean):
    lines = clean.lines.filter(~ON_DAY | (pl.col("ts").dt.hour() < 11))
    assert findings(clean, lines) == [("low_traffic", DAY)]


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ({"quantity": 200, "amount": 500}, ("outlier", DAY)),
        ({"amount": 250}, ("price", DAY)),
        ({"ts": datetime(2042, 2, 7)}, ("future", date(2042, 2, 7))),
        ({"item_id": pl.lit("007")}, ("catalog", None)),
    ],
)
def test_one_wrong_line(clean, values, found):
    lines = changed(clean.lines, pl.col("ts") == datetime(2024, 2, 7, 12), **values)
    assert findings(clean, lines) == [found]


def test_lines_that_disagree_with_sales(clean):
    sales = changed(clean.daily_units(), pl.col("date") == DAY, units=60)
    assert findings(replace(clean, sales=sales)) == [("mismatch", DAY)]


@pytest.mark.parametrize(("day", "kinds"), [(DAY, []), (date(2030, 1, 1), ["future"])])
def test_a_history_of_one_row(clean, day, kinds):
    sales = pl.DataFrame({"date": [day], "store_id": "s", "item_id": "1", "units": 0})
    found = findings(replace(clean, sales=sales), pl.DataFrame())
    assert [kind for kind, _ in found if kind != "gap"] == kinds


def test_a_weekday_that_is_often_missing_is_one_finding(clean):
    wednesday = (pl.col("ts").dt.weekday() == 3) & (pl.col("ts") < datetime(2024, 2, 1))
    lines = clean.lines.filter(~wednesday, pl.col("ts").dt.date() != date(2024, 2, 16))
    habit, single = check_history(replace(clean, lines=lines), TODAY).of_kind("gap")["detail"]
    assert habit.startswith("5 Wednesdays, to 2024-01-31")
    assert single == "1 day, a Friday"
