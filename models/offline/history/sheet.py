"""A CSV or Parquet file as raw cells under our column names, each row with its number."""

import csv
import io
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NoReturn

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from shelfcast.models.offline.history.layout import LAYOUT_FILE, Spelling, plain_name
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import Table

CSV_SUFFIXES = (".csv", ".tsv")
SUFFIXES = (".parquet", *CSV_SUFFIXES)
MAX_COLUMNS = 1_000
_MAX_TITLE_ROWS = 50
_HEAD_CHARACTERS = 1 << 16


@dataclass(frozen=True)
class Sheet:
    """`rows` counts as a spreadsheet does: titles, the header and empty rows included."""

    path: Path
    cells: pl.DataFrame
    rows: pl.Series
    headings: dict[str, str]
    delimiter: str = ","

    def refuse(self, column: str, bad: pl.Series, why: str) -> None:
        """Raise if any row is `bad`, naming the first."""
        if bad.any():
            self.fail(column, bad.arg_true(), why)

    def fail(self, column: str, places: pl.Series, why: str) -> NoReturn:
        value = self.cells[column].slice(places[0], 1)
        if value.dtype.is_temporal():
            # Arrow can print a date too far off for polars and Python.
            value = pl.Series(value.to_arrow().cast(pa.string()))
        text = value.item()
        shown = "an empty cell" if text is None else repr(str(text)[:60])
        count = f" ({len(places):,} rows in all)" if len(places) > 1 else ""
        raise ShelfcastError(
            f"{self.path}, row {self.rows[places[0]]}, column {self.headings[column]!r}{count}: "
            f"{shown} {why}."
        )


def read_sheet(path: Path, table: Table, own_names: dict[str, str], spelling: Spelling) -> Sheet:
    wanted = {name: plain_name(own_names.get(name, name)) for name in table.schema}
    if path.suffix.lower() == ".parquet":
        try:
            raw = pl.read_parquet(path, glob=False)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ShelfcastError(f"{path} is not a readable Parquet file: {error}") from None
        header, first_row, delimiter = raw.columns, 1, ","
    elif path.suffix.lower() in CSV_SUFFIXES:
        delimiter, header_row, header = _find_header(path, set(wanted.values()), spelling)
        first_row = header_row + 1
    else:
        raise ShelfcastError(f"{path} is neither .csv nor .parquet. Save it as one of these.")
    places = _match_columns(path, header, table, wanted, own_names)
    if path.suffix.lower() in CSV_SUFFIXES:
        raw = _read_csv(path, delimiter, first_row, len(header), spelling)
    raw = pl.DataFrame([_tidy(each).alias(str(place)) for place, each in enumerate(raw)])
    filled = raw.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    cells = pl.DataFrame({name: raw.to_series(place) for name, place in places.items()})
    headings = {name: header[place].strip() for name, place in places.items()}
    rows = filled.arg_true().cast(pl.Int64) + first_row
    return Sheet(path, cells.filter(filled), rows, headings, delimiter)


def _tidy(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        column = column.cast(pl.String)
    if column.dtype == pl.String:
        return column.str.strip_chars().replace("", None)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _match_columns(
    path: Path, header: list[str], table: Table, wanted: dict[str, str], own_names: dict[str, str]
) -> dict[str, int]:
    if len(header) > MAX_COLUMNS:
        raise ShelfcastError(f"{path} has more than {MAX_COLUMNS:,} columns. Remove unused ones.")
    found = [plain_name(heading) for heading in header]
    places = {}
    for name, theirs in wanted.items():
        if found.count(theirs) > 1:
            raise ShelfcastError(f"{path} has two columns named {name!r}. Remove or rename one.")
        if theirs in found:
            places[name] = found.index(theirs)
        elif name in table.required or name in own_names:
            seen = ", ".join(repr(heading[:40]) for heading in header[:30]) or "none"
            raise ShelfcastError(
                f"{path} has no column {own_names.get(name, name)!r} (its columns: {seen}). "
                f"Rename one, or map your name to {name!r} in {LAYOUT_FILE}."
            )
    if table.keeps_other_columns:
        for place, name in enumerate(found):
            if name and place not in places.values() and name not in table.schema:
                places["_".join(header[place].casefold().split())] = place
    return places


def _not_text(path: Path, spelling: Spelling) -> ShelfcastError:
    return ShelfcastError(
        f"{path} is not {spelling.encoding} text. Save it as CSV in UTF-8, or name its encoding "
        f'in {LAYOUT_FILE}: [format] encoding = "cp1252" (or "utf-16").'
    )


def _find_header(path: Path, known: set[str], spelling: Spelling) -> tuple[str, int, list[str]]:
    """The delimiter and row that give most known names; failing that, most columns."""
    try:
        with path.open(encoding=spelling.encoding, newline="") as file:
            head = file.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    except UnicodeError:
        raise _not_text(path, spelling) from None
    if "\0" in head:
        raise _not_text(path, spelling)
    candidates = [
        (delimiter, number, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(islice(io.StringIO(head, newline=""), _MAX_TITLE_ROWS), 1)
        for delimiter in ",;\t|"
    ]
    return max(
        candidates,
        key=lambda each: (len(known & set(map(plain_name, each[2]))), len(each[2]), -each[1]),
        default=(",", 1, []),
    )


def _read_csv(
    path: Path, delimiter: str, first_row: int, width: int, spelling: Spelling
) -> pl.DataFrame:
    """Every cell as text, so that ids keep their zeros and each fault can be traced to its row."""
    names = [str(place) for place in range(width)]
    ragged: list[arrow_csv.InvalidRow] = []
    blank: list[int] = []

    def on_ragged_row(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(delimiter + " \t\x1a"):
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    try:
        # The header is read as a row, since Arrow refuses a file with nothing after what it skips.
        table = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(
                use_threads=False,
                skip_rows=first_row - 2,
                column_names=names,
                encoding=spelling.encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged_row,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowInvalid, UnicodeError) as error:
        if ragged:
            raise ShelfcastError(
                f"{path}, row {ragged[0].number} has {ragged[0].actual_columns} cells and the "
                f"header {width}: {ragged[0].text[:80]!r}. Quote any cell that holds "
                f"{delimiter!r}, close each quote, and remove notes below the table."
            ) from None
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise _not_text(path, spelling) from None
        raise ShelfcastError(
            f"{path} is not readable as CSV (an unclosed quote?): {error}"
        ) from None
    cells = pl.DataFrame(table.slice(1))
    if cells.height and _ends_inside_quotes(path, cells[-1, -1]):
        raise ShelfcastError(
            f"{path}, row {first_row + cells.height + len(blank) - 1}: a quote opens in the "
            "last column and never closes. Close or remove it."
        )
    # Rows that Arrow skipped come back empty, so that later rows keep their numbers.
    numbers = pl.int_range(first_row, first_row + cells.height + len(blank), eager=True)
    skipped = numbers.is_in(blank)
    places = ((~skipped).cum_sum().cast(pl.Int64) - 1).set(skipped, None)
    return cells.select(pl.all().gather(places)) if blank and cells.height else cells


def _ends_inside_quotes(path: Path, last_cell: str) -> bool:
    """Arrow takes all that follows such a quote for one cell."""
    if "\n" not in last_cell:
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 16, 0))
        return not file.read().rstrip(b"\r\n\0").endswith(b'"')
