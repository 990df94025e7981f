"""`columns.toml`: a retailer's own file names, column names and spellings."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import field_validator

from shelfcast.models.offline.mapping.articles import Articles
from shelfcast.models.offline.mapping.rules import (
    Filter,
    Name,
    Rule,
    Section,
    field_rules,
    read_toml,
    validated,
)
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import COUNTS, ORDERS, PROMOTIONS, TABLES, Table

LAYOUT_FILE = "columns.toml"
_SECTIONS = {**TABLES, "promotions": PROMOTIONS, "counts": COUNTS, "orders": ORDERS}


class Spelling(Section):
    """The `[format]` section. What it leaves open is taken from the file, where that is certain."""

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    date_order: Literal["ymd", "dmy", "mdy"] | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("is not an encoding such as cp1252 or utf-16") from None
        return name


class FileOptions(Spelling):
    """The keys of a table's section that are no columns."""

    file: Name | None = None
    sheet: Name | None = None
    where: Filter | None = None


@dataclass(frozen=True)
class TableLayout:
    name: str
    options: FileOptions
    rules: dict[str, Rule]
    articles: Articles
    # Whether an accent and its letter become one character (Unicode's NFC).
    composed_ids: bool = False


@dataclass(frozen=True)
class Layout:
    tables: dict[str, TableLayout] = field(default_factory=dict)
    format: Spelling = field(default_factory=Spelling)
    articles: Articles = field(default_factory=Articles)

    def of(self, table: str) -> TableLayout:
        usual = TableLayout(table, FileOptions(**self.format.model_dump()), {}, self.articles)
        return self.tables.get(table, usual)


def plain_name(name: str) -> str:
    """`Store ID`, `store-id` and `StoreId` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def readable_columns(table: Table) -> dict[str, pl.DataType]:
    return table.schema | dict.fromkeys(table.price_sources, pl.Float64())


def read_layout(folder: Path, path: Path | None = None) -> Layout:
    """The layout at `path`, else the folder's own, else the default."""
    if path is None:
        path = folder / LAYOUT_FILE
        if not path.is_file():
            return Layout()
    sections = read_toml(path)
    spelling = validated(Spelling, sections.pop("format", {}), path, "format")
    articles = validated(Articles, _take(sections, Articles), path)
    tables = {}
    for name, section in sections.items():
        if name not in _SECTIONS or not isinstance(section, dict):
            known = ", ".join(_SECTIONS)
            raise ShelfcastError(f"{path}: [{name[:60]}] is not one of format, {known}.")
        given = spelling.model_dump() | _take(section, FileOptions)
        options, columns = (
            validated(FileOptions, given, path, name),
            readable_columns(_SECTIONS[name]),
        )
        for column in section.keys() - columns.keys():
            raise ShelfcastError(
                f'{path}: [{name}] has no column {column[:60]!r}. Write our name = "your name"; '
                f"ours are {', '.join(columns)}, beside {', '.join(FileOptions.model_fields)}."
            )
        tables[name] = TableLayout(
            name, options, field_rules(section, columns, path, name), articles
        )
    return Layout(tables, spelling, articles)


def _take(section: dict[str, Any], model: type[Section]) -> dict[str, Any]:
    return {key: section.pop(key) for key in model.model_fields if key in section}
