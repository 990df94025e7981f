"""A CSV, Parquet or Excel file as sheets of the columns that a table needs."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import polars as pl

from shelfcast.models.offline.history.layout import (
    LAYOUT_FILE,
    TableLayout,
    plain_name,
    readable_columns,
)
from shelfcast.models.offline.history.sheet import TOTAL_WORD, TOTALS, Pieces, Sheet
from shelfcast.models.offline.history.text_file import TextFile
from shelfcast.models.offline.history.workbook import Workbook
from shelfcast.models.offline.mapping.rules import Rule
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import Table

SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
MAX_COLUMNS = 1_000
PIECE_ROWS = 1_000_000
# An apostrophe before a cell keeps a spreadsheet from reading it. Dutch names have their own.
_GUARDED = r"^'(?:(.+)'|((?:[^stn]|[stn](?:[^ -]|$)).*))$"
_TIME_HEADING = re.compile("time(?!zone)|zeit|heure|hora|hour|tijd|^ora$")
_TIME_OF_DAY = r"(?i)^[0-2]?[0-9](:[0-5][0-9]){1,2}( ?[ap]m)?$"


class _Parquet:
    point_is_decimal = True

    def __init__(self, path: Path) -> None:
        self._path = path
        self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        self.header = self._collect(self._scan.head(0)).columns

    def pieces(self, places: Collection[int]) -> Pieces:
        columns = self._scan.select(pl.nth(place).alias(str(place)) for place in places)
        for start in range(0, self._collect(self._scan.select(pl.len())).item(), PIECE_ROWS):
            piece = self._collect(columns.slice(start, PIECE_ROWS))
            yield piece, pl.int_range(start + 1, start + 1 + piece.height, eager=True)

    def _collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ShelfcastError(f"{self._path} is not a readable Parquet file: {error}") from None


class SourceFile:
    """`rules` has one for each column that the file gives to the table."""

    def __init__(self, path: Path, table: Table, layout: TableLayout) -> None:
        self.path, self._table, self._layout = path, table, layout
        self.types = readable_columns(table)
        rules = {name: layout.rules.get(name) or Rule.of(name) for name in self.types}
        where = layout.options.where
        filtered_by = where.inputs if where else ()
        names = [*filtered_by, *(name for rule in rules.values() for name, _ in rule.inputs())]
        needed = {plain_name(name) for key in table.required for name, _ in rules[key].inputs()}
        self._file = _open(path, layout, set(map(plain_name, names)), needed)
        self.header, self.point_is_decimal = self._file.header, self._file.point_is_decimal
        if len(self.header) > MAX_COLUMNS:
            raise ShelfcastError(
                f"{path} has more than {MAX_COLUMNS:,} columns. Remove unused ones."
            )
        self._found = [plain_name(heading) for heading in self.header]
        self._places = {name: self._place(name, "where") for name in filtered_by}
        self.rules: dict[str, Rule] = {}
        for key, rule in rules.items():
            if key in layout.rules or key in table.required or plain_name(key) in self._found:
                self.rules[key] = rule
                self._places |= {name: self._place(name, key) for name, _ in rule.inputs()}
        self.unused = [
            heading.strip()
            for place, heading in enumerate(self.header)
            if self._found[place] and place not in self._places.values()
        ]
        for heading in self.unused if table.keeps_other_columns else ():
            if (name := "_".join(heading.casefold().split())) not in self.types:
                self._places[heading] = [each.strip() for each in self.header].index(heading)
                self.rules[name] = Rule.of(heading)
        self.numeric = {*(where.numeric if where else ())} | {
            name
            for key, rule in self.rules.items()
            for name in rule.numeric_inputs(self.types.get(key, pl.String()))
        }

    def sheets(self) -> Iterator[Sheet]:
        """Without empty rows, and without a last row of totals. There is always at least one."""
        places = sorted(set(self._places.values()))
        if isinstance(self._file, Workbook):
            pieces = self._file.pieces(places, {self._places[name] for name in self.numeric})
        else:
            pieces = self._file.pieces(places)
        headings = {name: self.header[place].strip() for name, place in self._places.items()}
        blank = pl.DataFrame(schema=dict.fromkeys(headings, pl.String))
        last = Sheet(self.path, blank, pl.Series(dtype=pl.Int64), headings)
        for raw, rows in pieces:
            cells = pl.DataFrame({n: _tidy(raw[str(place)]) for n, place in self._places.items()})
            filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            if filled.any():
                if last.cells.height:
                    yield last
                last = Sheet(self.path, cells.filter(filled), rows.filter(filled), headings)
        if last.cells.height and self._is_totals(last.cells[-1:]):
            last = replace(last, cells=last.cells[:-1], rows=last.rows[:-1])
        yield last

    @cached_property
    def unused_time(self) -> str | None:
        """The heading of an unused column that seems to hold times of day."""
        if named := [each for each in self.unused if _TIME_HEADING.search(plain_name(each))]:
            return named[0]
        places = [place for place, each in enumerate(self.header) if each.strip() in self.unused]
        for cells, _ in islice(self._file.pieces(places), 1) if places else ():
            for place, column in zip(places, cells.head(100), strict=True):
                text = _tidy(column) if column.dtype == pl.String else pl.Series(dtype=pl.String)
                if column.dtype == pl.Time or text.str.contains(_TIME_OF_DAY).any():
                    return self.header[place].strip()
        return None

    def _is_totals(self, row: pl.DataFrame) -> bool:
        """It says "Total" where a date or an id should be, or has numbers and nothing else."""
        naming = {
            name
            for key in self._table.required
            if not self.types[key].is_numeric()
            for name, _ in self.rules[key].inputs()
        }
        given = [cell for cell in row if not cell.has_nulls()]
        # A row that lacks a date or an id is no record, so its label may go on: "Total (3 items)".
        label = rf"{TOTAL_WORD}|^{TOTALS}\b" if naming - {c.name for c in given} else TOTAL_WORD
        labels = [c.name for c in given if c.dtype == pl.String and c.str.contains(label).all()]
        others = {cell.name for cell in given} - set(labels)
        return bool(naming) and not others & naming and (bool(labels) or others <= self.numeric)

    def _place(self, name: str, key: str) -> int:
        # Headings such as `Qty` and `Qty %` differ only as they are written.
        exact = [place for place, each in enumerate(self.header) if each.strip() == name]
        places = exact if len(exact) == 1 and key in self._layout.rules else []
        places = places or [n for n, each in enumerate(self._found) if each == plain_name(name)]
        if len(places) > 1:
            raise ShelfcastError(
                f"{self.path} has two columns named {name!r}. Remove or rename one."
            )
        if places:
            return places[0]
        seen = ", ".join(repr(heading[:40]) for heading in self.header[:30]) or "none"
        section = f"[{self._layout.name}] in {LAYOUT_FILE}"
        advice = f"Correct {key} under {section}."
        if key != "where" and key not in self._layout.rules:
            constant = f', or {key} = {{ value = "..." }} if all rows share one' * (
                key == "store_id"
            )
            advice = f'Rename one, or write under {section}: {key} = "your name"{constant}.'
        raise ShelfcastError(f"{self.path} has no column {name!r} (its columns: {seen}). {advice}")


def _open(
    path: Path, layout: TableLayout, known: set[str], needed: set[str]
) -> TextFile | Workbook | _Parquet:
    suffix = path.suffix.lower()
    if suffix not in (*SUFFIXES, ".txt"):
        raise ShelfcastError(f"{path} is not .csv, .xlsx or .parquet. Save it as one of these.")
    if suffix == ".parquet":
        return _Parquet(path)
    if suffix == ".xlsx":
        return Workbook(path, layout, known, needed)
    return TextFile(path, layout, known)


def _tidy(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        column = column.cast(pl.String)
    if column.dtype != pl.String:
        return column.fill_nan(None) if column.dtype.is_float() else column
    text = column.str.strip_chars()
    if text.str.starts_with('"').any():  # After a space, the CSV reader leaves a cell its quotes.
        text = column.str.replace(r'^\s+"([^"]*)"\s*$', "$1").str.strip_chars()
    if text.str.starts_with("'").any():
        text = text.str.replace(_GUARDED, "$1$2").str.strip_chars()
    if text.str.starts_with('="').any():  # Another guard: ="0042".
        text = text.str.replace(r'^="(.*)"$', "$1")
    return text.replace("", None)
