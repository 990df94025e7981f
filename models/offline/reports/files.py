"""Result tables as files that people open."""

from pathlib import Path

import polars as pl

from shelfcast.schemas.errors import ShelfcastError


def check_table_path(path: Path) -> None:
    """Call before long work, so that it does not end in a refusal."""
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise ShelfcastError(f"{path} must be a file whose name ends in .csv or .parquet.")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    check_table_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".parquet":
        frame.write_parquet(path)
    else:
        without_formulas(frame).write_csv(path)


def without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run a cell that starts like a formula, even after white space."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(r"^\s*[=+\-@]") & text.cast(pl.Float64, strict=False).is_null()
    quoted = text.str.replace(r"^", "'")
    return frame.with_columns(pl.when(is_formula).then(quoted).otherwise(text))
