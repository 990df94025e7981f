import json
import re
from datetime import date, datetime, timedelta
from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfcast.models.offline.reports.charts import Series, band, bar_chart, line_chart
from shelfcast.models.offline.reports.page import Figure, Page
from shelfcast.models.offline.reports.render import chart_script

HOSTILE = '"><script>alert(1)</script>'
DAYS = [date(2024, 1, 1) + timedelta(day) for day in range(10)]


def figure(chart):
    text = ElementTree.fromstring(chart).find("div").get("data-figure")
    return json.loads(text, parse_constant=pytest.fail)


def test_users_text_stays_text_in_the_page_and_for_plotly():
    page = (
        Page(HOSTILE, HOSTILE).section(HOSTILE, HOSTILE).figures(Figure(HOSTILE, HOSTILE, HOSTILE))
    )
    page.table(pl.DataFrame({HOSTILE: [HOSTILE]}), {HOSTILE: str.upper})
    series, notes = [Series(HOSTILE, [1, 2])] * 2, {"shaded": [(1, 2, HOSTILE)], "x_title": HOSTILE}
    lines = line_chart([1, 2], series, HOSTILE, marks=[(1, HOSTILE)], **notes)
    bars = bar_chart([HOSTILE], {HOSTILE: [1]}, HOSTILE)
    html = page.add(lines, bars).html().replace(f"<script>{chart_script().text}</script>", "")
    assert "<script" not in html.lower() and "&lt;script" in html
    assert "http" not in html.replace("http-equiv", "")
    assert not re.search("<(?!br>)", json.dumps([figure(lines), figure(bars)]))


def test_a_report_without_charts_has_no_script():
    assert "<script" not in Page("Plain").text("Words").html()


def test_sparse_days_get_columns_of_one_day_on_an_axis_of_days():
    drawn = figure(line_chart([DAYS[0], DAYS[3]], [Series("sold", [2, 1], "columns")]))
    assert timedelta(milliseconds=drawn["data"][0]["width"]) < timedelta(days=1)
    first, last = map(datetime.fromisoformat, drawn["layout"]["xaxis"]["range"])
    assert last - first >= timedelta(days=drawn["layout"]["xaxis"]["nticks"])


@pytest.mark.parametrize(
    ("sold", "reach", "notes"),
    [
        ([4, 2, 999, 3], [0, 5], ["▲ 999"]),
        ([4, 999, -999, 2, 3], [0, 5], ["▲ 999", "▼ -999"]),
        ([4, 2, 12, 3], None, []),
        ([0.1, 0.1, 2, 0.1], None, []),
        ([0, 0, 999, 0], None, []),
    ],
)
def test_an_outlier_runs_off_the_axis_and_is_written_out(sold, reach, notes):
    layout = figure(line_chart(DAYS[: len(sold)], [Series("sold", sold, "columns")]))["layout"]
    assert layout["yaxis"].get("range") == reach
    assert [note["text"] for note in layout["annotations"]] == notes


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.none() | st.floats(width=32), max_size=6), st.booleans())
def test_any_values_give_valid_json(values, flag):
    days = DAYS[: len(values)]
    series = [Series("a", values, style) for style in ("step", "columns", "dots")]
    lines = line_chart(days, [*series, band("b", values, values)], from_zero=flag)
    bars = bar_chart(days, {"a": values, "b": values}, stacked=flag)
    assert [len(figure(chart)["data"]) for chart in (lines, bars)] == [4, 2]
