"""A CSV file in pieces, every cell as text, so that ids keep their zeros."""

import codecs
import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from shelfcast.models.offline.history.layout import LAYOUT_FILE, TableLayout, plain_name
from shelfcast.models.offline.history.sheet import MAX_TITLE_ROWS, TOTAL_WORD, Pieces
from shelfcast.schemas.errors import ShelfcastError

PIECE_CHARACTERS = 32 << 20
_HEAD_CHARACTERS = 1 << 16
_MAX_ROW_CHARACTERS = 1 << 20
# Added as a last row. If it does not come back as one, the piece ended inside quotes.
_END = "\x1fend"


class TextFile:
    def __init__(self, path: Path, layout: TableLayout, known: set[str]) -> None:
        self._path, self._layout = path, layout
        self._encoding = layout.options.encoding
        # A folder's files often differ, and UTF-8 read as cp1252 is garbled without any error.
        if _is_marked_utf16(path):
            self._encoding = "utf-16"
        elif codecs.lookup(self._encoding).name != "utf-8" and _is_utf8(path):
            self._encoding = "utf-8"
        self._delimiter, self._header_row, self.header = self._find_header(known)
        self.point_is_decimal = self._delimiter == ","

    def pieces(self, places: Collection[int]) -> Pieces:
        first_row = self._header_row + 1
        try:
            with self._path.open(encoding=self._encoding, newline="") as file:
                for _ in range(self._header_row):
                    file.readline()
                while text := file.read(PIECE_CHARACTERS) + file.readline(_MAX_ROW_CHARACTERS):
                    cells, rows, end_row = self._parse(text, first_row)
                    if end_row is None:
                        cells, rows, end_row = self._with_open_quote(file, text, first_row, rows)
                    self._refuse_swallowed_rows(cells, rows)
                    yield cells.select(map(str, places)), rows
                    first_row = end_row
        except UnicodeError:
            raise self._not_text() from None

    def _not_text(self) -> ShelfcastError:
        return ShelfcastError(
            f"{self._path} is not {self._encoding} text. Save it as CSV in UTF-8, or name its "
            f'encoding in {LAYOUT_FILE}: [{self._layout.name}] encoding = "cp1252" (or "utf-16").'
        )

    def _find_header(self, known: set[str]) -> tuple[str, int, list[str]]:
        """The delimiter and row that give most known names; failing that, most columns."""
        try:
            with self._path.open(encoding=self._encoding, newline="") as file:
                head = file.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
        except UnicodeError:
            raise self._not_text() from None
        if "\0" in head:
            raise self._not_text()
        candidates = [
            (mark, number, next(csv.reader([line], delimiter=mark, skipinitialspace=True)))
            for number, line in enumerate(islice(io.StringIO(head, newline=""), MAX_TITLE_ROWS), 1)
            for mark in ",;\t|"
        ]
        return max(
            candidates,
            key=lambda each: (len(known & set(map(plain_name, each[2]))), len(each[2]), -each[1]),
            default=(",", 1, []),
        )

    def _with_open_quote(
        self, file: io.TextIOBase, text: str, first_row: int, rows: pl.Series
    ) -> tuple[pl.DataFrame, pl.Series, int]:
        """The piece ends in a cell with line breaks. It grows to each next line with a quote."""
        added = attempts = 0
        while (line := file.readline(_MAX_ROW_CHARACTERS)) and added < _MAX_ROW_CHARACTERS:
            text, added, attempts = text + line, added + len(line), attempts + ('"' in line)
            if attempts > 50:
                break
            if '"' in line:
                cells, found, end_row = self._parse(text, first_row)
                if end_row is not None:
                    return cells, found, end_row
        raise ShelfcastError(
            f"{self._path}, row {rows[-1]}: a quote opens and never closes. Close or remove it."
        )

    def _parse(self, text: str, first_row: int) -> tuple[pl.DataFrame, pl.Series, int | None]:
        """Cells, their rows' numbers, and the next row's, or None if a quote is still open."""
        width, mark = len(self.header), self._delimiter
        names = [str(place) for place in range(width)]
        odd: list[arrow_csv.InvalidRow] = []
        skipped: list[int] = []

        def on_ragged_row(row: arrow_csv.InvalidRow) -> str:
            label = row.text.strip(mark + ' \t\x1a"').split(mark)[0].strip(' "')
            if label and not (re.match(TOTAL_WORD, label) and text.rstrip().endswith(row.text)):
                odd.append(row)
                return "error"
            skipped.append(row.number + first_row - 1)
            return "skip"

        data = text.encode()
        data += (("" if text.endswith(("\n", "\r")) else "\n") + mark * (width - 1) + _END).encode()
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                arrow_csv.ParseOptions(
                    delimiter=mark,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged_row,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid as error:
            if not odd:
                raise ShelfcastError(f"{self._path} is not readable as CSV: {error}") from None
            number = odd[0].number + first_row - 1
            if odd[0].text.endswith(_END):
                return pl.DataFrame(), pl.Series([number]), None
            raise ShelfcastError(
                f"{self._path}, row {number} has {odd[0].actual_columns} cells and the header "
                f"{width}: {odd[0].text[:80]!r}. Quote any cell that holds {mark!r}, close each "
                "quote, and remove notes below the table."
            ) from None
        cells = pl.DataFrame(table)
        rows = pl.int_range(first_row, first_row + cells.height + len(skipped), eager=True)
        rows = rows.filter(~rows.is_in(skipped))
        if cells[-1, -1] != _END:
            return cells, rows, None
        return cells[:-1], rows[:-1], rows[-1]

    def _refuse_swallowed_rows(self, cells: pl.DataFrame, rows: pl.Series) -> None:
        """Two stray quotes in a column make one cell of all between them, and the row still fits.

        Such a cell holds the rest of its own row, and the start of a later one.
        """
        mark = self._delimiter
        for place, column in enumerate(cells):
            broken = column.str.contains(r"[\r\n]").arg_true()
            lines = column.gather(broken).str.extract_all(r"[^\r\n]+")
            after = lines.list.first().str.count_matches(mark, literal=True)
            before = lines.list.last().str.count_matches(mark, literal=True)
            found = broken.filter((after >= cells.width - 1 - place) & (before >= place))
            if len(found):
                raise ShelfcastError(
                    f"{self._path}, row {rows[found[0]]}, column {self.header[place]!r}: a quote "
                    f"opens and takes in the rows below it: {column[found[0]][:80]!r}. Remove it, "
                    "or the line breaks in that cell."
                )


def _is_marked_utf16(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4)
    return start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) and start != codecs.BOM_UTF32_LE


def _is_utf8(path: Path) -> bool:
    try:
        with path.open(encoding="utf-8") as file:
            return all("\0" not in text for text in iter(lambda: file.read(1 << 20), ""))
    except UnicodeError:
        return False
