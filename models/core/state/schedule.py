"""Values that hold from one instant to another, per store-item: what prices and displays share."""

from collections.abc import Mapping
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, find_sorted, last_per_group, matches
from shelfcast.models.core.clock import DAY, HOUR, LATE_SALE_DAYS
from shelfcast.models.core.series import filled, stated
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import ClosingRows, Part
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.span_index import SpanIndex, find_edges, paint
from shelfcast.models.core.state.stores import Stores

OPEN_END = 100_000 * DAY
# How far back a late event corrects what was recorded for closed days.
AMEND_DAYS = 7
_INSTANTS = ("occurred_at", "valid_from", "valid_to")


class Spans(Columns):
    """`owner` is a row, or an item in the table of chain-wide statements."""

    owner = Column("owner", np.int32)
    # Within a layer, the span that started last shows.
    layer = Column("layer", np.uint32)
    # A later statement with the same non-zero identity replaces the span.
    identity = Column("identity", np.uint32)
    stated_at = Column("stated_at", np.int64)
    start = Column("start", np.int64)
    end = Column("end", np.int64)
    # Bit 0: `start` is on the store's wall clock. Bit 1: `end` is. Cleared once a store is known.
    local = Column("local", np.uint8)
    cancelled = Column("cancelled", bool)
    first_day = Column("first_day", np.int32)
    end_day = Column("end_day", np.int32)

    def restored(self) -> None:
        self.index = SpanIndex()


class _Amendments(Columns):
    days = Column("days", np.uint8)


S = TypeVar("S", bound=Spans)


def span_columns(events: pl.DataFrame, at: Array) -> dict[str, Array]:
    has_start = stated(events["valid_from"])
    start = np.where(has_start, filled(events["valid_from"], 0), events["occurred_at"].to_numpy())
    local = {name: filled(events[f"{name}_local"], False) for name in _INSTANTS}
    start_local = np.where(has_start, local["valid_from"], local["occurred_at"])
    return {
        "stated_at": at,
        "start": start.clip(0, OPEN_END),
        "end": filled(events["valid_to"], OPEN_END).clip(0, OPEN_END),
        "local": start_local + local["valid_to"] * 2,
    }


def days_covered(local_start: Array, local_end: Array) -> tuple[Array, Array]:
    """A span counts for the days whose trading it mostly covers, and for at least one."""
    first_day = np.minimum(local_start + 6 * HOUR, local_end - 1) // DAY
    return first_day, np.maximum((local_end + 12 * HOUR - 1) // DAY, first_day + 1)


class Schedule(Part, Generic[S]):
    """A chain-wide statement is copied to every store that has the item, now or later."""

    def __init__(self, stored_as: str, table: type[S], stores: Stores, rows: Rows) -> None:
        self._stores, self._rows = stores, rows
        self.spans, self.chain_wide = table(f"{stored_as}_spans"), table(f"{stored_as}_chain_spans")
        self.amendments = _Amendments(f"{stored_as}_amendments", Per.STORE_ITEM)
        self.revision = 0  # counts the statements, for what is derived from them

    def __len__(self) -> int:
        return len(self.spans) + len(self.chain_wide)

    def rows_added(self, rows: Array) -> None:
        if len(self.chain_wide):
            places, spans = matches(self._rows.item[rows], self.chain_wide.owner)
            self._place(rows[places], self.chain_wide.take(spans))

    def add(self, rows: Array, items: Array, spans: Mapping[str, Array]) -> tuple[Array, Array]:
        """Add statements; a row of -1 is chain-wide. Returns each row reached, and by which."""
        own, shared = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
        reached, sources = rows[own], own
        if len(shared):
            self.chain_wide.append(owner=items[shared], **{n: v[shared] for n, v in spans.items()})
            _drop_replaced(self.chain_wide, len(shared))
            stocked = self._rows.of_items(items[shared])
            which, where = matches(items[shared], self._rows.item[stocked])
            sources = np.concatenate([own, shared[which]])
            order = np.argsort(sources, kind="stable")
            reached, sources = np.concatenate([reached, stocked[where]])[order], sources[order]
        self._place(reached, {name: values[sources] for name, values in spans.items()})
        return reached, sources

    def _place(self, rows: Array, spans: dict[str, Array]) -> None:
        stores = self._rows.store[rows]
        start = self._stores.resolve(stores, spans["start"], spans["local"] & 1 > 0)
        end = self._stores.resolve(stores, spans["end"], spans["local"] & 2 > 0)
        local_start, local_end = (self._stores.to_local(stores, edge) for edge in (start, end))
        first_day, end_day = days_covered(local_start, local_end)
        cancelled = spans.get("cancelled", False) | (end <= start)
        placed = {"start": start, "end": end, "first_day": first_day, "end_day": end_day}
        self.spans.append(**(spans | placed | {"owner": rows, "local": 0, "cancelled": cancelled}))
        _drop_replaced(self.spans, len(rows))
        self.revision += 1
        late = np.clip(self._stores.today[stores] - first_day, 0, AMEND_DAYS) * ~cancelled
        np.maximum.at(self.amendments.days, rows, late.astype(np.uint8))

    def of_rows(self, rows: Array) -> tuple[Array, Array]:
        """The live spans of distinct `rows`, and each one's place in `rows`."""
        spans = self.spans
        return spans.index.find(spans.owner, spans.cancelled, len(self._rows), rows)

    def showing(
        self, rows: Array, first: int, days: int, started_by: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Per row and layer, the span on each of `days` days from today + `first`, or -1.

        Returns those, in order of row, each one's place in `rows`, and its layer. Spans that
        start after a row's `started_by` are left out.
        """
        spans = self.spans
        chosen, owners = self.of_rows(rows)
        if started_by is not None:
            started = spans.start[chosen] <= started_by[owners]
            chosen, owners = chosen[started], owners[started]
        origin = self._stores.today[self._rows.store[rows]] + first
        showing, heads = np.empty((len(chosen), days), np.int64), np.empty(len(chosen), np.int64)
        fields = (spans.layer, spans.start, spans.stated_at, spans.first_day, spans.end_day)
        heads = heads[: paint(chosen, owners, origin, *fields, showing, heads)]
        return showing[: len(heads)], owners[heads], spans.layer[chosen[heads]]

    def changing(self, stores: Array, since: Array) -> Array:
        """The rows of `stores` in which a span began or ended between `since` and now."""
        spans, rows = self.spans, np.empty(len(self.spans), np.int64)
        first, last = min(since.tolist()), max(self._stores.as_of[stores].tolist())
        rows = rows[: find_edges(spans.start, spans.end, spans.owner, first, last, rows)]
        if len(rows) and len(stores) < len(self._stores):
            rows = rows[np.isin(self._rows.store[rows], stores)]
        return rows

    def age_rows(self, day: ClosingRows) -> None:
        self.amendments.days[day.rows] = 0

    def forget_old(self, today: int) -> None:
        """Drop the spans that can no longer show on `today` or the days that it may amend."""
        for table in filter(len, (self.spans, self.chain_wide)):
            # One with an identity may still be cancelled, or must hold off an older version.
            grace = np.where(table.identity > 0, LATE_SALE_DAYS, AMEND_DAYS + 2)
            settled = (today - grace) * DAY
            over = np.where(table.cancelled, table.stated_at, table.end) < settled
            groups = table.owner.astype(np.int64) << 32 | table.layer
            lasting = (table.end > OPEN_END - 2 * DAY) & (table.start < settled) & ~table.cancelled
            if lasting.any():
                covers = np.flatnonzero(lasting)
                covers = covers[last_per_group(groups[covers], table.start[covers])]
                early = np.flatnonzero((table.start < settled) & ~table.cancelled)
                by, covered = find_sorted(groups[covers], groups[early])
                over[early] |= covered & (table.start[early] < table.start[covers[by]])
            table.keep(~over)


def _drop_replaced(table: Spans, added: int) -> None:
    if not added or not table.identity[-added:].any():
        return
    rivals = np.flatnonzero(np.isin(table.owner, table.owner[-added:], kind="table"))
    rivals = rivals[table.identity[rivals] > 0]
    groups = table.owner[rivals].astype(np.int64) << 32 | table.identity[rivals]
    latest = rivals[last_per_group(groups, table.stated_at[rivals])]
    if len(latest) < len(rivals):
        keep = np.ones(len(table), bool)
        keep[rivals], keep[latest] = False, True
        table.keep(keep)
