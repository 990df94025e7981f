"""An Excel workbook in pieces, every cell as the text that a CSV export of it should hold."""

import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from shelfcast.models.offline.history.layout import LAYOUT_FILE, TableLayout, plain_name
from shelfcast.models.offline.history.sheet import MAX_TITLE_ROWS, Pieces
from shelfcast.schemas.errors import ShelfcastError

MAX_UNPACKED_BYTES = 1 << 30
MAX_HELD_BYTES = 100 << 20  # Only the sheets are read in pieces, not their texts and styles.
_MAX_ROWS = 1 << 20  # Excel's own limit.
_PIECE_ROWS = 100_000


class Workbook:
    point_is_decimal = False

    def __init__(self, path: Path, layout: TableLayout, known: set[str], needed: set[str]) -> None:
        self._path, self._decimal = path, layout.options.decimal or "."
        with self._opened() as book:
            sheets = {each.title: each for each in book.worksheets}
            wanted = layout.options.sheet
            if wanted and wanted not in sheets:
                raise ShelfcastError(f"{path} has no sheet {wanted!r}, only {', '.join(sheets)}.")
            shown = [name for name, each in sheets.items() if each.sheet_state == "visible"]
            headers = {
                name: _header(sheets[name], known) for name in ([wanted] if wanted else shown)
            }
            best = max(score for score, _, _ in headers.values())
        # Another month's sheet may lack an optional column. An id or two say little, though.
        fitting = [
            name
            for name, (score, _, header) in headers.items()
            if score == best or (len(needed) > 2 and needed <= set(map(plain_name, header)))
        ]
        if len(fitting) > 1 and best:
            raise ShelfcastError(
                f"{path} has this table on the sheets {', '.join(fitting)}. Put all rows on one, "
                f'or name one in {LAYOUT_FILE}: [{layout.name}] sheet = "{fitting[0]}".'
            )
        self._sheet = fitting[0]
        _, self._header_row, self.header = headers[self._sheet]

    def pieces(self, places: Collection[int], numeric: Collection[int] = ()) -> Pieces:
        first_row = self._header_row + 1
        schema = {str(place): pl.String for place in places}
        with self._opened() as book:
            rows = book[self._sheet].iter_rows(first_row, _MAX_ROWS, 1, len(self.header))
            texts = ([self._text(row[place], place in numeric) for place in places] for row in rows)
            while piece := list(islice(texts, _PIECE_ROWS)):
                numbers = pl.int_range(first_row, first_row + len(piece), eager=True)
                yield pl.DataFrame(piece, schema, orient="row"), numbers
                first_row += len(piece)

    def _text(self, cell: Any, numeric: bool) -> str | None:
        value = cell.value
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, datetime | time):
            return str(value).removesuffix(" 00:00:00")
        if not isinstance(value, int | float):
            return None if value is None else str(value).zfill(8 * isinstance(value, timedelta))
        if numeric:
            # Never three decimals, which could be taken for thousands.
            return re.sub(r"(\.[0-9]{3})$", r"\g<1>0", f"{value:.15g}").replace(".", self._decimal)
        # A format of zeros shows an id with its leading ones. Excel keeps 15 digits, and a longer
        # number comes out as 1.2e+17, which is refused as an id.
        zeros = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return f"{value:.15g}".zfill(zeros)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import openpyxl  # A fifth of a second, which only those with workbooks need pay.

        try:
            with zipfile.ZipFile(self._path) as archive:
                parts = archive.infolist()
            size = sum(each.file_size for each in parts)
            held = sum(each.file_size for each in parts if "worksheets/" not in each.filename)
            if size > MAX_UNPACKED_BYTES or held > MAX_HELD_BYTES:
                raise ShelfcastError(f"{self._path} is too large unpacked. Export it as CSV.")
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(self._path, read_only=True, data_only=True)
            with closing(book):
                yield book
        except ShelfcastError:
            raise
        except Exception as error:  # openpyxl raises whatever the broken XML leads it to
            raise ShelfcastError(
                f"{self._path} is not a readable workbook ({str(error)[:100]}). "
                "Save it again as .xlsx, without a password."
            ) from None


def _header(sheet: Any, known: set[str]) -> tuple[int, int, list[str]]:
    """The row with most known names: how many, its number and its cells."""
    sheet.reset_dimensions()  # Some programs state a wrong size.
    rows = [
        ["" if value is None else str(value) for value in row]
        for row in sheet.iter_rows(max_row=MAX_TITLE_ROWS, values_only=True)
    ]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    scored = [(len(known & set(map(plain_name, row))), n, row) for n, row in enumerate(rows, 1)]
    return max(scored, key=lambda each: (each[0], len(each[2]), -each[1]), default=(0, 1, []))
