"""`columns.toml`: a retailer's own file names, column names and spellings."""

import re
import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import PROMOTIONS, TABLES

LAYOUT_FILE = "columns.toml"


class Spelling(BaseModel):
    """The `[format]` section. What it leaves open is taken from the file, where that is certain."""

    model_config = ConfigDict(extra="forbid")

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    date_order: Literal["ymd", "dmy", "mdy"] | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("not an encoding such as cp1252 or utf-16") from None
        return name


class Layout(BaseModel):
    """`tables` maps a table to `file` and to our column names, each with the retailer's name."""

    format: Spelling = Spelling()
    tables: dict[str, dict[str, str]] = {}

    def file(self, table: str) -> str | None:
        return self.tables.get(table, {}).get("file")

    def columns(self, table: str) -> dict[str, str]:
        return {
            ours: theirs for ours, theirs in self.tables.get(table, {}).items() if ours != "file"
        }


def plain_name(name: str) -> str:
    """`Store ID`, `store-id` and `StoreId` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def read_layout(folder: Path, path: Path | None = None) -> Layout:
    """The layout at `path`, else the folder's own, else the default."""
    if path is None:
        path = folder / LAYOUT_FILE
        if not path.is_file():
            return Layout()
    try:
        sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        layout = Layout(format=sections.pop("format", {}), tables=sections)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(str(part) for part in fault["loc"] if part != "tables")
        raise ShelfcastError(f"{path}: {place}: {fault['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise ShelfcastError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    tables = {**TABLES, "promotions": PROMOTIONS}
    for name in layout.tables:
        if name not in tables:
            raise ShelfcastError(f"{path}: [{name}] is not one of format, {', '.join(tables)}.")
        for column in layout.columns(name).keys() - tables[name].schema.keys():
            raise ShelfcastError(
                f'{path}: [{name}] has no column {column!r}. Write our name = "your name"; '
                f"ours are {', '.join(tables[name].schema)}."
            )
    return layout
