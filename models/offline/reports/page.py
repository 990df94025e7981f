"""A report: headline figures, prose, tables and charts in one HTML file."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import polars as pl
from markupsafe import Markup

from shelfcast.models.offline.reports.render import chart_script, render
from shelfcast.models.offline.reports.scales import format_number

Format = str | Callable[[Any], str]


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    note: str = ""
    tone: Literal["plain", "good", "warn", "bad"] = "plain"


def html_table(
    frame: pl.DataFrame, formats: Mapping[str, Format] | None = None, max_rows: int = 200
) -> Markup:
    """A format is a spec such as `.1%`, or a function; one that returns `Markup` can link."""
    rows = [
        [_cell(value, (formats or {}).get(name)) for name, value in row.items()]
        for row in frame.head(max_rows).iter_rows(named=True)
    ]
    return render(
        "table.html",
        headings=[name.replace("_", " ") for name in frame.columns],
        numeric=[dtype.is_numeric() for dtype in frame.dtypes],
        rows=rows,
        total=frame.height,
    )


def _cell(value: Any, form: Format | None) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "\N{EN DASH}"
    if form is not None:
        return format(value, form) if isinstance(form, str) else form(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return format_number(value) if isinstance(value, int | float) else str(value)


@dataclass
class Page:
    """Each method adds a block below the last and returns the page."""

    title: str
    subtitle: str = ""
    blocks: list[Markup] = field(default_factory=list)

    def add(self, *blocks: Markup) -> Self:
        """A chart or table; several stand side by side."""
        row = Markup('<div class="columns">{}</div>').format(Markup().join(blocks))
        self.blocks.append(blocks[0] if len(blocks) == 1 else row)
        return self

    def section(self, heading: str, text: str = "") -> Self:
        self.add(Markup("<h2>{}</h2>").format(heading))
        return self.text(text) if text else self

    def text(self, text: str) -> Self:
        return self.add(Markup("<p>{}</p>").format(text))

    def figures(self, *figures: Figure) -> Self:
        return self.add(render("figures.html", figures=figures))

    def table(
        self, frame: pl.DataFrame, formats: Mapping[str, Format] | None = None, max_rows: int = 200
    ) -> Self:
        return self.add(html_table(frame, formats, max_rows))

    def html(self) -> str:
        has_charts = any('<div class="chart"' in block for block in self.blocks)
        script = chart_script() if has_charts else None
        return render("page.html", **vars(self), script=script)

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.html(), encoding="utf-8")
