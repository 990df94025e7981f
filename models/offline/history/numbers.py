"""Numbers as people spell them. A file that could be read two ways is refused."""

import polars as pl

from shelfcast.models.offline.history.layout import LAYOUT_FILE
from shelfcast.models.offline.history.sheet import AmbiguousError, Habits, Sheet
from shelfcast.models.offline.mapping.fields import NO_VALUE

_OTHER_MARK = {".": ",", ",": "."}


def _grammar(decimal: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}([{_OTHER_MARK[decimal]} '][0-9]{{3}})+"
    fraction = rf"[{decimal}][0-9]"
    return rf"^[+-]?(({grouped}|[0-9]+)({fraction}*)?|{fraction}+)([eE][+-]?[0-9]+)?$"


def _bare(text: pl.Series) -> pl.Series:
    """Without currency signs, and with the minus of accountants and typesetters in front."""
    return (
        text.set(text.str.to_lowercase().is_in(NO_VALUE).fill_null(False), None)
        .str.replace_many({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'"})
        .str.replace(r"^(.+?) ?\p{Sc}$", "$1")
        .str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")
        .str.replace(r"^(-?)\p{Sc} ?", "$1")
    )


def learn_decimal_mark(columns: list[pl.Series], habits: Habits) -> None:
    """From all of a file's numeric columns together, since one mark holds for them all."""
    if habits.decimal:
        return
    votes = dict.fromkeys(_OTHER_MARK, 0)
    for cells in columns:
        if cells.dtype == pl.String:
            values = _bare(cells.drop_nulls().unique())
            point, comma = (values.str.contains(_grammar(mark)) for mark in ".,")
            votes["."] += int((point & ~comma).sum())
            votes[","] += int((comma & ~point).sum())
    if any(votes.values()):
        habits.decimal = max(votes, key=votes.__getitem__)


def parse_numbers(sheet: Sheet, name: str, habits: Habits) -> pl.Series:
    cells = sheet.cells[name]
    if cells.dtype == pl.Float32:
        # Through its shortest spelling, so that 0.1 stays 0.1 and not 0.10000000149.
        distinct = cells.unique()
        spelled = distinct.cast(pl.String).cast(pl.Float64)
        return cells.replace_strict(distinct, spelled, return_dtype=pl.Float64)
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64)
    texts = cells.drop_nulls().unique(maintain_order=True)
    bare = _bare(texts)
    learn_decimal_mark([texts], habits)
    if not habits.decimal:
        # Only values such as 1,234 and 1.234 are left.
        doubtful = "," if habits.point_is_decimal else "[.,]"
        either = texts.filter(bare.str.contains(rf"^[+-]?[0-9]+{doubtful}[0-9]{{3}}$"))
        sheet.refuse(
            name,
            cells.is_in(either.implode()),
            "may have a decimal mark or a thousands separator. Name the decimal mark in "
            f'{LAYOUT_FILE}: [format] decimal = "," (or ".")',
            AmbiguousError,
        )
        if bare.str.contains(".", literal=True).any():
            habits.decimal = "."
    decimal = habits.decimal or "."
    unread = texts.filter(~bare.str.contains(_grammar(decimal)))
    if len(unread):
        why = f"is not a number with {decimal!r} as its decimal mark"
        sheet.refuse(name, cells.is_in(unread.implode()), why)
    digits = bare.str.replace_all(f"[{_OTHER_MARK[decimal]} ']", "")
    values = digits.str.replace(",", ".").cast(pl.Float64)
    return cells.replace_strict(texts, values, default=None, return_dtype=pl.Float64)
