import re
from datetime import date, datetime, timedelta
from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfcast.models.offline.reports.charts import Series, band, bar_chart, line_chart
from shelfcast.models.offline.reports.page import Figure, Page
from shelfcast.models.offline.reports.scales import as_numbers, time_ticks

HOSTILE = '"><script>alert(1)</script>'


def test_users_text_stays_text():
    page = (
        Page(HOSTILE, HOSTILE).section(HOSTILE, HOSTILE).figures(Figure(HOSTILE, HOSTILE, HOSTILE))
    )
    page.table(pl.DataFrame({HOSTILE: [HOSTILE]}), {HOSTILE: str.upper})
    series = [Series(HOSTILE, [1, 2])] * 2
    lines = line_chart([1, 2], series, HOSTILE, shaded=[(1, 2, HOSTILE)], marks=[(1, HOSTILE)])
    html = page.add(lines, bar_chart([HOSTILE], {HOSTILE: [1]}, HOSTILE)).html()
    assert "<script" not in html.lower()
    assert "&lt;script" in html
    assert "http" not in html.replace("http-equiv", "")


def test_a_gap_breaks_the_line():
    chart = ElementTree.fromstring(line_chart(range(5), [Series("a", [0, 1, None, 3, 4])]))
    path = chart.find(".//path[@class='green line-mark']").get("d")
    assert path.count("M") == 2


def test_bars_are_in_proportion():
    chart = ElementTree.fromstring(bar_chart(["a", "b"], {"units": [10, 40]}))
    short, long = (float(bar.get("width")) for bar in chart.iter("rect"))
    assert long == pytest.approx(4 * short, abs=0.5)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.none() | st.floats(width=32), max_size=6), st.booleans())
def test_any_values_give_a_drawable_chart(values, flag):
    days = [date(2024, 1, 1) + timedelta(day) for day in range(len(values))]
    series = [Series("a", values, style) for style in ("step", "columns", "dots")]
    for chart in (
        line_chart(days, [*series, band("b", values, values)], from_zero=flag),
        bar_chart(days, {"a": values, "b": values}, stacked=flag),
    ):
        ElementTree.fromstring(chart)
        assert not re.search(r"nan|inf", chart)


@pytest.mark.parametrize(
    ("end", "labels"),
    [
        (datetime(2024, 1, 1, 12), ["1 Jan", "06:00", "12:00"]),
        (date(2024, 1, 20), ["1 Jan", "8 Jan", "15 Jan"]),
        (date(2024, 6, 20), ["Jan 2024", "Mar 2024", "May 2024"]),
    ],
)
def test_time_axis_labels(end, labels):
    ticks = time_ticks(*as_numbers([date(2024, 1, 1), end]), count=3)
    assert [label for _, label in ticks] == labels
