"""Numbers as people spell them. A file that could be read two ways is refused."""

import polars as pl

from shelfcast.models.offline.history.layout import LAYOUT_FILE
from shelfcast.models.offline.history.sheet import Sheet

NO_VALUE = ["na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-"]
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


def parse_numbers(sheet: Sheet, columns: list[str], decimal: str | None) -> dict[str, pl.Series]:
    """The file's numeric columns together, since one decimal mark holds for them all."""
    texts = {
        name: sheet.cells[name].drop_nulls().unique(maintain_order=True)
        for name in columns
        if sheet.cells[name].dtype == pl.String
    }
    bare = {name: _bare(text) for name, text in texts.items()}
    decimal = decimal or _decimal_mark(sheet, texts, bare)
    parsed = {}
    for name in columns:
        cells = sheet.cells[name]
        if name in texts:
            unread = texts[name].filter(~bare[name].str.contains(_grammar(decimal)))
            why = f"is not a number with {decimal!r} as its decimal mark"
            sheet.refuse(name, cells.is_in(unread.implode()), why)
            digits = bare[name].str.replace_all(f"[{_OTHER_MARK[decimal]} ']", "")
            values = digits.str.replace(",", ".").cast(pl.Float64)
            parsed[name] = cells.replace_strict(texts[name], values, return_dtype=pl.Float64)
        elif cells.dtype == pl.Float32:
            # Through its shortest spelling, so that 0.1 stays 0.1 and not 0.10000000149.
            parsed[name] = cells.cast(pl.String).cast(pl.Float64)
        else:
            parsed[name] = cells.cast(pl.Float64)
    return parsed


def _decimal_mark(sheet: Sheet, texts: dict[str, pl.Series], bare: dict[str, pl.Series]) -> str:
    votes = dict.fromkeys(_OTHER_MARK, 0)
    for values in bare.values():
        point, comma = (values.str.contains(_grammar(mark)) for mark in ".,")
        votes["."] += int((point & ~comma).sum())
        votes[","] += int((comma & ~point).sum())
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # Only values such as 1,234 and 1.234 are left. With commas between cells, a point is a point.
    doubtful = "," if sheet.delimiter == "," else "[.,]"
    for name, values in bare.items():
        either = texts[name].filter(values.str.contains(rf"^[+-]?[0-9]+{doubtful}[0-9]{{3}}$"))
        sheet.refuse(
            name,
            sheet.cells[name].is_in(either.implode()),
            "may have a decimal mark or a thousands separator. Name the decimal mark in "
            f'{LAYOUT_FILE}: [format] decimal = "," (or ".")',
        )
    return "."
