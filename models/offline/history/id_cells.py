"""Ids in a file's cells. One that an export has damaged would become an item of its own."""

from unicodedata import normalize

import polars as pl

from shelfcast.models.offline.history.layout import LAYOUT_FILE
from shelfcast.models.offline.history.sheet import TOTAL_WORD, TOTALS, Habits, Sheet
from shelfcast.models.offline.mapping.fields import NO_VALUE

_LARGEST_EXACT_FLOAT: dict[pl.DataType, int] = {pl.Float32(): 2**24, pl.Float64(): 2**53}
# A store may well be called NA, and an item NAN.
_NO_STORE_OR_ITEM = ["NULL", "null", "\\N", "#N/A", "N/A", "n/a", "NaN"]
# Marks of direction and of word breaks, which come along when a cell is pasted.
_INVISIBLE = r"[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"
_FAULTS = {
    r"^[0-9][.,][0-9]+[eE]\+?[0-9]+$|^[0-9][eE]\+[0-9]+$": (
        "is an id that a spreadsheet has rounded. Export it again with ids as text"
    ),
    r"\p{Cc}": "holds a line break or a control character",
    r"^#(REF!|VALUE!|NAME\?|DIV/0!|NUM!|NV|WERT!|BEZUG!|#+)$": "is a spreadsheet's error",
    r"Ã[\u00a0-\u00bfŸœ„‰…†‡\u02dc\u2013]": (
        "is UTF-8 that was read in another encoding. Save all rows of the file in UTF-8"
    ),
}


def read_ids(sheet: Sheet, name: str, habits: Habits) -> pl.Series:
    cells = sheet.cells[name]
    if cells.dtype.is_float():
        largest = _LARGEST_EXACT_FLOAT.get(cells.dtype, 0)
        inexact = (cells != cells.round()) | (cells.abs() > largest)
        sheet.refuse(name, inexact, "is a floating-point number. Export ids as text")
        cells = cells.cast(pl.Int64)
    ids = cells.cast(pl.String)
    if cells.dtype != pl.String:
        return ids
    distinct = ids.drop_nulls().unique()
    for pattern, why in _FAULTS.items():
        if distinct.str.contains(pattern).any():
            sheet.refuse(name, ids.str.contains(pattern), why)
    meant = distinct.str.replace_all(_INVISIBLE, "").str.strip_chars().replace("", None)
    if habits.composed_ids:
        meant = meant.str.normalize("NFC")
    if name in ("store_id", "item_id"):
        absent = meant.is_in(_NO_STORE_OR_ITEM)
        if {"units", "quantity"} & sheet.headings.keys():
            _refuse_subtotals(sheet, name, distinct)
    else:
        absent = meant.str.to_lowercase().is_in(NO_VALUE)
    meant = meant.set(absent.fill_null(False), None)
    # A tool that took a column of whole numbers for floats writes 42 as 42.0.
    if meant.count() and name not in habits.ids_as_floats:
        habits.ids_as_floats[name] = meant.str.contains(r"^[0-9]+\.0$").all()
    if habits.ids_as_floats.get(name):
        meant = meant.str.strip_suffix(".0")
    return ids if meant.equals(distinct) else ids.replace(distinct, meant)


class Spellings:
    """Accents have two forms in Unicode. A folder that keeps to one matches its own live feed."""

    def __init__(self) -> None:
        self._seen: dict[str, str] = {}

    def clash(self, table: pl.DataFrame) -> bool:
        """Whether an id has been spelled in both, here or in an earlier table."""
        for name in {"store_id", "item_id", "supplier_id", "sells_as"} & set(table.columns):
            ids = table[name]
            for each in ids.filter(ids.str.len_bytes() != ids.str.len_chars()).unique():
                if self._seen.setdefault(normalize("NFC", each), each) != each:
                    return True
        return False


def _refuse_subtotals(sheet: Sheet, name: str, ids: pl.Series) -> None:
    """`Total`, or `Elm Total` beside `Elm`. Alone, that may be a brand of toothpaste."""
    summed = ids.str.replace(rf"(?i)^{TOTALS}:? (for |of )?| {TOTALS}:?$", "")
    sums = ids.filter(
        ids.str.contains(TOTAL_WORD) | ((summed != ids) & summed.is_in(ids.implode()))
    )
    if len(sums):
        why = (
            "marks a sum of other rows, which would count twice. Remove such rows, or leave them "
            f"out with `where` in {LAYOUT_FILE}"
        )
        sheet.refuse(name, sheet.cells[name].is_in(sums.implode()), why)
