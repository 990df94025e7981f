"""Charts as Plotly figures, which `templates/charts.js` draws at the reader's own width.

`var(--NAME)` stands for a colour of the style sheet. Plotly reads markup in any text, so users'
text is escaped for it too.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from html import escape
from textwrap import wrap
from typing import Any, Literal

from markupsafe import Markup

from shelfcast.models.offline.reports.render import render
from shelfcast.models.offline.reports.scales import format_number, plain, reach_without_outliers

Colour = Literal["green", "orange", "blue", "purple", "red", "grey", "ink"]
Format = Callable[[float], str]
Json = dict[str, Any]
COLOURS: tuple[Colour, ...] = ("green", "orange", "blue", "purple", "red", "grey")
# Charts fill the space that they are given, so their `width` has no effect.
WIDTH = 920
_DAY, _DAY_MS = timedelta(days=1), 86_400_000
_AXIS = {"fixedrange": True, "automargin": True, "gridcolor": "var(--edge)", "zeroline": False}


@dataclass(frozen=True)
class Series:
    """Values over the chart's x, or over its own. None and NaN leave a gap.

    A band fills from `values` up to `upper`.
    """

    name: str
    values: Any
    style: Literal["line", "dashed", "step", "columns", "dots", "band"] = "line"
    colour: Colour | None = None
    upper: Any = None
    x: Any = None


def band(name: str, lower: Any, upper: Any, colour: Colour = "green", x: Any = None) -> Series:
    return Series(name, lower, "band", colour, upper, x)


def line_chart(
    x: Any,
    series: Sequence[Series],
    title: str = "",
    *,
    shaded: Sequence[tuple[Any, Any, str]] = (),
    marks: Sequence[tuple[Any, str]] = (),
    y_format: Format = format_number,
    x_title: str = "",
    from_zero: bool = True,
    width: int = WIDTH,
    height: int = 260,
) -> Markup:
    """`x` holds numbers, dates or times. `shaded` is (from, to, label); `marks` is (at, label)."""
    series = [
        replace(
            each,
            x=[plain(at) for at in (x if each.x is None else each.x)],
            values=[plain(value) for value in each.values],
            upper=[plain(value) for value in (() if each.upper is None else each.upper)],
            colour=each.colour or COLOURS[index % len(COLOURS)],
        )
        for index, each in enumerate(series)
    ]
    places = [at for at in (*map(plain, x), *(a for s in series for a in s.x)) if at is not None]
    by_day = bool(places) and all(map(_is_day, places))
    across = _days_axis(places) if by_day else {}
    if places and not by_day and isinstance(places[0], date):
        across = {"type": "date", "hoverformat": "%a %-d %b %H:%M"}
    up: Json = {"rangemode": "tozero" if from_zero else "normal", "ticklabelstandoff": 4}
    up["tickformat"] = _ticks_like(y_format)
    up, notes = _cut_outliers(up, series, y_format)

    shapes = []
    upright = {"y0": 0, "y1": 1, "yref": "paper"}
    for start, end, label in shaded:
        fill = {"fillcolor": "var(--orange)", "opacity": 0.1, "line": {"width": 0}}
        shapes.append({"x0": plain(start), "x1": plain(end), "layer": "below"} | upright | fill)
        notes.append(_note(plain(start), label, "bottom") | {"xanchor": "left"})
    for at, label in marks:
        line = {"type": "line", "line": {"color": "var(--muted)", "width": 1, "dash": "dot"}}
        shapes.append({"x0": plain(at), "x1": plain(at)} | upright | line)
        notes.append(_note(plain(at), label, "bottom"))
    frame = {"showgrid": False, "ticks": "outside", "linecolor": "var(--grey)", "tickangle": 0}
    layout = {
        "xaxis": _AXIS | frame | across | {"title": {"text": escape(x_title, False)}},
        "yaxis": _AXIS | up,
        "shapes": shapes,
        "annotations": [note for note in notes if note["text"]],
        "hovermode": "x unified",
        "barmode": "overlay",
    }
    traces = [trace for each in series for trace in _traces(each, by_day, y_format)]
    return _figure(title, series, traces, layout, height)


def _is_day(at: Any) -> bool:
    return isinstance(at, date) and (not isinstance(at, datetime) or at.time() == time())


def _days_axis(days: list[date]) -> Json:
    """At least a week wide, so that no tick falls between two days."""
    midnights = [datetime.combine(day, time()) for day in days]
    last = max(midnights)
    first = min(*midnights, last - 6 * _DAY)
    axis = {"type": "date", "range": [first - _DAY / 2, last + _DAY / 2]}
    axis |= {"hoverformat": "%a %-d %b %Y"}
    if last - first > 300 * _DAY:
        return axis | {"tickformat": "%b %Y"}
    return axis | {"tickformat": "%-d %b", "nticks": 7 if last - first < 14 * _DAY else 0}


def _ticks_like(value_format: Format) -> str:
    one = value_format(1.0)
    return "~%" if one.endswith("%") else ",.2f" if one.endswith(".00") else ",~r"


def _note(at: Any, text: str, anchor: str) -> Json:
    place = {"x": at, "y": 1, "yref": "paper", "yanchor": anchor, "showarrow": False}
    return place | {"text": escape(text, False)}


def _cut_outliers(axis: Json, series: list[Series], y_format: Format) -> tuple[Json, list[Json]]:
    """Each value that runs off the axis is written where it leaves."""
    points = [
        (at, value)
        for each in series
        for values in (each.values, each.upper)
        for at, value in zip(each.x, values, strict=False)
        if at is not None and value is not None
    ]
    reach = reach_without_outliers(value for _, value in points)
    if reach is None:
        return axis, []
    rest = [0, *(value for _, value in points if abs(value) <= reach)]
    notes = [
        _note(at, f"{'▲' if value > 0 else '▼'} {y_format(value)}", "top")
        | {"bgcolor": "var(--card)", "font": {"color": "var(--red)"}}
        for at, value in points
        if abs(value) > reach
    ]
    return axis | {"range": [1.25 * min(rest), 1.25 * max(rest)]}, notes


def _traces(series: Series, by_day: bool, y_format: Format) -> list[Json]:
    colour, values = f"var(--{series.colour})", series.values
    trace = {
        "name": escape(series.name, False),
        "x": series.x,
        "y": values,
        "hovertext": _labels(values, y_format),
        "hovertemplate": "%{hovertext}",
        "marker": {"color": colour},
    }
    if series.style == "columns":
        size = {"width": 0.8 * _DAY_MS} if by_day else {}
        return [trace | size | {"type": "bar", "opacity": 0.6, "zorder": -1}]
    if series.style == "dots":
        return [trace | {"mode": "markers", "cliponaxis": False}]
    if series.style == "band":
        return [_band(series, colour)]
    # A day's value holds on both sides of its tick.
    shape = ("hvh" if by_day else "hv") if series.style == "step" else "linear"
    line = {"color": colour, "shape": shape, "dash": "dot" if series.style == "dashed" else "solid"}
    # A value between two gaps has no line, and a last step no length, so they need dots.
    known = "".join("-" if value is None else "x" for value in values)
    mode = "lines+markers" if "-x-" in f"-{known}-" or shape == "hv" else "lines"
    return [trace | {"mode": mode, "line": line, "marker": {"color": colour, "size": 5}}]


def _band(series: Series, colour: str) -> Json:
    """An outline around each stretch without a gap."""
    runs: list[list[tuple[Any, ...]]] = [[]]
    for point in zip(series.x, series.values, series.upper, strict=True):
        if None in point:
            runs.append([])
        else:
            runs[-1].append(point)
    corners = []
    for run in filter(None, runs):
        corners += [(at, low) for at, low, _ in run] + [(at, high) for at, _, high in run[::-1]]
        corners.append((None, None))
    return {
        "x": [at for at, _ in corners],
        "y": [value for _, value in corners],
        "mode": "none",
        "fill": "toself",
        "fillcolor": colour,
        "opacity": 0.2,
        "hoverinfo": "skip",
    }


def _labels(values: list[Any], value_format: Format) -> list[str]:
    return ["" if value is None else escape(value_format(value), False) for value in values]


def bar_chart(
    labels: Sequence[Any],
    series: Mapping[str, Any],
    title: str = "",
    *,
    stacked: bool = False,
    value_format: Format = format_number,
    width: int = WIDTH,
) -> Markup:
    """Horizontal bars: a row per label, and in it a bar per series, or the series end to end."""
    drawn = [
        Series(name, [plain(value) for value in values], "columns", COLOURS[index % len(COLOURS)])
        for index, (name, values) in enumerate(series.items())
    ]
    rows = list(range(len(labels)))
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": escape(each.name, False),
            "x": each.values,
            "y": rows,
            "text": _labels(each.values, value_format),
            "textposition": "inside" if stacked else "auto",
            "textangle": 0,
            "hovertemplate": "%{text}",
            "marker": {"color": f"var(--{each.colour})"},
        }
        for each in drawn
    ]
    lines = [wrap(str(label), 24, max_lines=2, placeholder="…") for label in labels]
    names = ["<br>".join(escape(line, False) for line in each) + " " for each in lines]
    layout = {
        "xaxis": _AXIS | {"tickformat": _ticks_like(value_format), "tickangle": 0},
        "yaxis": _AXIS
        | {"tickvals": rows, "ticktext": names, "autorange": "reversed", "showgrid": False},
        "barmode": "relative" if stacked else "group",
        "hovermode": "y unified",
        "uniformtext": {"mode": "hide", "minsize": 10},
    }
    row_height = max(32, 0 if stacked else 18 * len(drawn) + 10)
    return _figure(title, drawn, traces, layout, row_height * len(rows) + 30)


def _figure(
    title: str, series: list[Series], traces: list[Json], layout: Json, height: int
) -> Markup:
    figure = json.dumps({"data": traces, "layout": layout}, default=str, separators=(",", ":"))
    return render("chart.html", title=title, series=series, figure=figure, height=height + 16)
