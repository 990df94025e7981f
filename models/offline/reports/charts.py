"""Charts as inline SVG. Their colours come from the page's style sheet."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import numpy as np
from markupsafe import Markup

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.reports.render import render
from shelfcast.models.offline.reports.scales import (
    Scale,
    as_numbers,
    extent,
    format_number,
    round_ticks,
    time_label,
    time_ticks,
)

Colour = Literal["green", "orange", "blue", "purple", "red", "grey", "ink"]
COLOURS: tuple[Colour, ...] = ("green", "orange", "blue", "purple", "red", "grey")
WIDTH = 920
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 28, 12, 28
_MAX_TOOLTIPS = 400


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
    y_format: Callable[[float], str] = format_number,
    x_title: str = "",
    from_zero: bool = True,
    width: int = WIDTH,
    height: int = 260,
) -> Markup:
    """`x` holds numbers, dates or times. `shaded` is (from, to, label); `marks` is (at, label)."""
    given = [list(x if each.x is None else each.x) for each in series]
    is_time = any(isinstance(at[0], date | np.datetime64) for at in given if at)
    xs = [as_numbers(at) for at in given]
    ys = [as_numbers(each.values) for each in series]
    uppers = [as_numbers(() if each.upper is None else each.upper) for each in series]
    column_xs = [at for at, each in zip(xs, series, strict=True) if each.style == "columns"]
    gaps = np.diff(np.unique(np.concatenate([[], *column_xs])))
    spacing = float(np.nanmin(gaps)) if np.isfinite(gaps).any() else 1.0
    low, high = extent(xs, include_zero=False)
    margin = spacing / 2 if column_xs else 0
    across = Scale(low - margin, high + margin, _LEFT, width - _RIGHT)
    y_ticks = round_ticks(*extent([*ys, *uppers], from_zero), count=max(height // 55, 2))
    bottom = height - _BOTTOM - (16 if x_title else 0)
    up = Scale(y_ticks[0], y_ticks[-1], bottom, _TOP)
    x_label = time_label if is_time else format_number
    if is_time:
        x_ticks = time_ticks(low, high, width // 100)
    else:
        ticks = round_ticks(low, high, width // 100)
        x_ticks = [(at, format_number(at)) for at in ticks if low <= at <= high]

    column_width = max(0.75 * (across(low + spacing) - across(low)), 0.6)
    layers = []
    for index, (each, at, y, upper) in enumerate(zip(series, xs, ys, uppers, strict=True)):
        path = _path(each.style, across(at), up(y), up(upper), up(np.clip(0, up.low, up.high)))
        known = np.flatnonzero(~np.isnan(y) & (len(y) <= _MAX_TOOLTIPS and not len(upper)))
        layers.append(
            {
                "name": each.name,
                "style": each.style,
                "colour": each.colour or COLOURS[index % len(COLOURS)],
                "path": path,
                "tips": [
                    (across(at[i]), up(y[i]), f"{each.name}, {x_label(at[i])}: {y_format(y[i])}")
                    for i in known
                ],
            }
        )

    def place(at: Any) -> Any:
        return np.clip(across(as_numbers([at])[0]), across.start, across.end)

    return render(
        "line_chart.html",
        title=title,
        x_title=x_title,
        width=width,
        height=height,
        across=across,
        up=up,
        layers=layers,
        column_width=round(min(column_width, 60), 1),
        x_ticks=[(across(at), label) for at, label in x_ticks],
        y_ticks=[(up(at), y_format(at)) for at in y_ticks],
        shaded=[(place(start), place(end), label) for start, end, label in shaded],
        marks=[(place(at), label) for at, label in marks],
    )


def _path(style: str, x: Array, y: Array, upper: Array, floor: float) -> str:
    known = ~np.isnan(x) & ~np.isnan(y) & (~np.isnan(upper) if style == "band" else True)
    places = np.flatnonzero(known)
    if style == "columns":
        return "".join(f"M{x[i]} {floor}V{y[i]}" for i in places)
    if style == "dots":
        return "".join(f"M{x[i]} {y[i]}h0" for i in places)
    pieces = []
    for run in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1):
        if len(run):
            steps = [f"H{x[i]}V{y[i]}" if style == "step" else f"L{x[i]} {y[i]}" for i in run]
            back = [f"L{x[i]} {upper[i]}" for i in run[::-1]] + ["Z"] if style == "band" else []
            pieces += [f"M{x[run[0]]} {y[run[0]]}", *steps, *back]
    return "".join(pieces)


def bar_chart(
    labels: Sequence[Any],
    series: Mapping[str, Any],
    title: str = "",
    *,
    stacked: bool = False,
    value_format: Callable[[float], str] = format_number,
    width: int = WIDTH,
) -> Markup:
    """Horizontal bars: a row per label, and in it a bar per series, or the series end to end."""
    texts = [str(label) for label in labels]
    values = np.array([as_numbers(each) for each in series.values()]).reshape(
        len(series), len(texts)
    )
    ends = np.nan_to_num(values)
    starts = np.zeros_like(ends)
    if stacked:
        right, left = (np.cumsum(side(ends, 0), axis=0) for side in (np.maximum, np.minimum))
        starts, ends = np.where(ends >= 0, right, left) - ends, np.where(ends >= 0, right, left)
    gutter = min(8 * max(map(len, texts), default=0) + 16, 272)
    low, high = extent([ends.ravel()], include_zero=True)
    across = Scale(low, high, gutter + (64 if low < 0 else 0), width - 72)
    bar_height = 18 if stacked or len(series) == 1 else 14
    row_height = bar_height * (1 if stacked else len(series)) + 10
    bars = [
        {
            "x": across(min(starts[which, row], ends[which, row])),
            "y": row * row_height + 5 + (0 if stacked else which * bar_height),
            "width": round(abs(across(ends[which, row]) - across(starts[which, row])), 1),
            "colour": COLOURS[which % len(COLOURS)],
            "negative": values[which, row] < 0,
            "value": value_format(values[which, row]),
            "tip": f"{texts[row]}, {name}",
        }
        for which, name in enumerate(series)
        for row in np.flatnonzero(~np.isnan(values[which]))
    ]
    return render(
        "bar_chart.html",
        title=title,
        width=width,
        gutter=gutter,
        zero=across(0),
        labels=texts,
        bars=bars,
        stacked=stacked,
        bar_height=bar_height,
        row_height=row_height,
        layers=[
            {"name": name, "style": "columns", "colour": COLOURS[index % len(COLOURS)]}
            for index, name in enumerate(series)
        ],
    )
