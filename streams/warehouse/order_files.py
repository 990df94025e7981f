"""Purchase orders as the bytes of a file. No name or id can run as a formula in any of them."""

import io
import json
from collections.abc import Callable
from typing import Any

import polars as pl

from shelfcast.models.offline.reports.files import without_formulas
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.purchase_orders import HEAD, PurchaseOrders

_SHEET_ROWS = 1_048_575
# XML cannot hold these.
_UNWRITABLE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_WIDEST_COLUMN = 40


def as_csv(orders: PurchaseOrders) -> bytes:
    return without_formulas(orders.lines).write_csv().encode()


def as_json(orders: PurchaseOrders) -> bytes:
    lines = orders.lines.group_by(HEAD, maintain_order=True).agg(lines=pl.struct(pl.exclude(HEAD)))
    nested = orders.totals().with_columns(lines["lines"]).to_dicts()
    return json.dumps(nested, default=str, ensure_ascii=False).encode() + b"\n"


def as_xlsx(orders: PurchaseOrders) -> bytes:
    """A sheet of purchase orders with their totals, and one of their lines."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    if orders.lines.height > _SHEET_ROWS:
        raise ShelfcastError(
            f"A sheet holds {_SHEET_ROWS:,} lines, and these orders have {orders.lines.height:,}. "
            "Choose a store or a supplier, or write CSV."
        )

    def cell(sheet: Any, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"  # openpyxl would take text that starts with = for a formula
        return text

    book, file = Workbook(write_only=True), io.BytesIO()
    for title, frame in (("Purchase orders", orders.totals()), ("Lines", orders.lines)):
        sheet = book.create_sheet(title)
        sheet.freeze_panes = "A2"
        longest = frame.select(pl.all().cast(pl.String).str.len_chars().max().fill_null(0))
        for number, (name, length) in enumerate(longest.row(0, named=True).items(), 1):
            width = min(max(length, len(name)), _WIDEST_COLUMN) + 2
            sheet.column_dimensions[get_column_letter(number)].width = width
        sheet.append(frame.columns)
        writable = frame.with_columns(pl.col(pl.String).str.replace_all(_UNWRITABLE, "\ufffd"))
        for row in writable.iter_rows():
            sheet.append([cell(sheet, value) for value in row])
    book.save(file)
    return file.getvalue()


FORMATS: dict[str, Callable[[PurchaseOrders], bytes]] = {
    "csv": as_csv,
    "xlsx": as_xlsx,
    "json": as_json,
}
