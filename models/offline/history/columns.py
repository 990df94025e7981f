"""A sheet's own columns as ours: by their rules, then typed, then within their contracts."""

import re
from dataclasses import dataclass, replace

import polars as pl

from shelfcast.models.offline.history.countries import read_countries
from shelfcast.models.offline.history.dates import parse_times
from shelfcast.models.offline.history.id_cells import read_ids
from shelfcast.models.offline.history.layout import LAYOUT_FILE, TableLayout
from shelfcast.models.offline.history.numbers import learn_decimal_mark, parse_numbers
from shelfcast.models.offline.history.sheet import Habits, Sheet
from shelfcast.models.offline.history.source_file import SourceFile
from shelfcast.models.offline.history.zones import utc_to_wall
from shelfcast.models.offline.mapping.fields import check_bounds, is_id, read_words
from shelfcast.models.offline.mapping.values import evaluate, kept_by, placed
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import LOCAL_TIME, Table

_OFFSET_CODE = re.compile(r"%[:#]*z|%\+")


@dataclass(frozen=True)
class _Cells:
    """A raw sheet as the source of rules. `headings` names what each of our columns is made of."""

    raw: Sheet
    headings: dict[str, str]
    habits: Habits

    @property
    def height(self) -> int:
        return len(self.raw.rows)

    def column(self, name: str) -> pl.Series:
        return self.raw.cells[name]

    def numbers(self, key: str, cells: pl.Series) -> pl.Series:
        return parse_numbers(self.sheet({key: cells}), key, self.habits)

    def refuse(self, key: str, cells: pl.Series, bad: pl.Series, why: str) -> None:
        self.sheet({key: cells}).refuse(key, bad, why)

    def sheet(self, columns: dict[str, pl.Series]) -> Sheet:
        return replace(self.raw, cells=pl.DataFrame(columns), headings=self.headings)

    def only(self, kept: pl.Series) -> "_Cells":
        cells, rows = self.raw.cells.filter(kept), self.raw.rows.filter(kept)
        return replace(self, raw=replace(self.raw, cells=cells, rows=rows))


def read_columns(
    raw: Sheet,
    file: SourceFile,
    table: Table,
    layout: TableLayout,
    habits: Habits,
    stores: pl.DataFrame,
) -> tuple[pl.DataFrame, Sheet]:
    """The typed columns that the file has, and the same as they were before they were typed."""
    try:
        source = _wanted_rows(raw, file, layout, habits)
        types = {name: file.types.get(name, pl.String()) for name in file.rules}
        sheet = source.sheet({n: evaluate(r, source, n, types[n]) for n, r in file.rules.items()})
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise ShelfcastError(
            f"{raw.path} does not fit [{layout.name}] in {LAYOUT_FILE}: {cause}"
        ) from None
    types = {name: dtype for name, dtype in types.items() if name in file.types}
    columns = {}
    for name, dtype in types.items():
        cells = sheet.cells[name]
        if not _can_hold(cells.dtype, name, dtype):
            raise ShelfcastError(
                f"{raw.path}: column {sheet.headings[name]!r} is of type {cells.dtype}. "
                f"Export it as text or as {dtype}."
            )
        if dtype.is_numeric():
            columns[name] = source.numbers(name, cells)
            check_bounds(source, name, cells, columns[name], table.field_type(name))
        elif not dtype.is_temporal():
            cells = read_ids(sheet, name, habits) if is_id(name) else cells
            columns[name] = read_words(source, name, cells, dtype, table.field_type(name))
    if "country" in columns:
        columns["country"] = read_countries(sheet, columns["country"])
    temporal = [name for name, dtype in types.items() if dtype.is_temporal()]
    for name, times in parse_times(sheet, temporal, habits).items():
        times = placed(file.rules[name], times)
        if (
            name == "ts"
            and "day_total" in table.schema
            and _dates_alone(sheet, times, file, habits)
        ):
            columns["day_total"] = pl.repeat(True, times.height, eager=True)
            times = times.with_columns(offset=pl.lit(None, pl.Duration("ms")))
        # A format gives its times in UTC, whatever their offset was.
        had_offset = bool(_OFFSET_CODE.search(file.rules[name].format or ""))
        columns |= _on_store_clocks(sheet, name, types[name], times, columns, stores, had_offset)
    for name in table.required:
        sheet.refuse(name, columns[name].is_null(), "cannot stand here: a value is needed")
    return sheet.cells.with_columns(**columns), sheet


def _wanted_rows(raw: Sheet, file: SourceFile, layout: TableLayout, habits: Habits) -> _Cells:
    headings = {
        key: " + ".join(dict.fromkeys(raw.headings[name] for name, _ in rule.inputs())) or key
        for key, rule in file.rules.items()
    }
    source = _Cells(raw, headings, habits)
    learn_decimal_mark([raw.cells[name] for name in file.numeric], habits)
    if where := layout.options.where:
        naming = replace(source, headings={"where": " + ".join(where.inputs)})
        source = source.only(kept_by(where, naming, "where"))
    if layout.articles.never_ordered and "item_id" in file.rules:
        ids = evaluate(file.rules["item_id"], source, "item_id", pl.String())
        ids = read_ids(source.sheet({"item_id": ids}), "item_id", habits)
        source = source.only(layout.articles.are_ordered(ids))
    return source


def _can_hold(found: pl.DataType, column: str, wanted: pl.DataType) -> bool:
    if isinstance(found, pl.Date | pl.Datetime):
        return wanted.is_temporal()
    if found == pl.Time:
        return column == "order_cutoff"
    if isinstance(found, pl.List):
        return isinstance(wanted, pl.List) and found.inner in (pl.String, pl.Struct)
    return found in (pl.String, wanted) or found.is_numeric()


def _dates_alone(sheet: Sheet, times: pl.DataFrame, file: SourceFile, habits: Habits) -> bool:
    """Lines with no time of day count for their day, and say nothing about its hours."""
    at_midnight = times["clock"] == times["clock"].dt.truncate("1d")
    if habits.dates_alone is None and at_midnight.count():
        # Databases write a date as midnight in UTC. One such time alone may be a real one.
        is_instant = times["offset"].count() and times["clock"].n_unique() == 1
        habits.dates_alone = at_midnight.all() and not is_instant
    if not (habits.dates_alone and at_midnight.all()):
        return False
    if heading := file.unused_time:
        why = (
            f"has no time of day, which the column {heading!r} seems to hold. Join them in "
            f'{LAYOUT_FILE}: [lines] ts = ["{sheet.headings["ts"]}", "{heading}"]. '
            "If it does not, write day_total = { value = true } there"
        )
        sheet.refuse("ts", at_midnight & ("day_total" not in file.rules), why)
    return "day_total" not in file.rules


def _on_store_clocks(
    sheet: Sheet,
    name: str,
    dtype: pl.DataType,
    times: pl.DataFrame,
    columns: dict[str, pl.Series],
    stores: pl.DataFrame,
    had_offset: bool,
) -> dict[str, pl.Series]:
    clock, offset = times["clock"], times["offset"]
    if dtype != LOCAL_TIME:
        why = "has a time of day. Give the store's date alone"
        sheet.refuse(name, clock != clock.dt.truncate("1d"), why)
        return {name: clock.dt.date()}
    if not offset.count():
        return {name: clock}
    store_ids = columns.get("store_id", pl.repeat(None, len(clock), dtype=pl.String, eager=True))
    zoned = store_ids.is_in(stores.drop_nulls("time_zone")["store_id"].implode())
    sheet.refuse(
        name,
        ((offset.dt.total_minutes() != 0) | (offset.is_not_null() & had_offset)) & ~zoned,
        "is not in UTC, and its store has no time zone, so its day is unknown. "
        "Add stores.csv with the columns store_id and time_zone",
    )
    utc = (clock - offset).dt.replace_time_zone("UTC")
    local = utc_to_wall(utc, store_ids, stores).fill_null(clock)
    return {name: local, "ts_utc": utc} if name == "ts" else {name: local}
