"""Messages, or the entries of their lists, as rows for rules to read."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.mapping.documents import EACH, Steps, parse_path
from shelfcast.models.offline.mapping.values import as_text
from shelfcast.schemas.fields import MAX_RECEIPT_LINES

_MAX_SHARED_BYTES = 2_000
FAULT = pl.Schema({"message": pl.Int64, "key": pl.String, "why": pl.String, "value": pl.String})


@dataclass(frozen=True)
class Rows:
    """Row i is `values[i]`, which lies at `base` in the message numbered `messages[i]`.

    `raw` and `documents` have one entry for each message. Paths that start with `$` read those.
    """

    raw: pl.Series
    documents: pl.Series
    base: Steps
    values: pl.Series
    messages: Array
    # For an entry of a list: the row that has the list, and its place in it.
    owners: Array
    places: Array
    faults: list[pl.DataFrame] = field(default_factory=list)

    @classmethod
    def at(cls, raw: pl.Series, documents: pl.Series, base: Steps) -> "Rows":
        numbers = np.arange(len(raw))
        return cls(raw, documents, base, walk(documents, base), numbers, numbers, numbers * 0)

    @property
    def height(self) -> int:
        return len(self.messages)

    def only(self, kept: pl.Series) -> "Rows":
        if kept.all():
            return self
        mask = kept.to_numpy()
        arrays = {name: getattr(self, name)[mask] for name in ("messages", "owners", "places")}
        rows = replace(self, values=self.values.filter(kept), **arrays)
        rows._columns.update({name: each.filter(kept) for name, each in self._columns.items()})
        return rows

    def each_its_own(self) -> "Rows":
        return replace(self, owners=np.arange(self.height))

    def entries(self, key: str, path: str) -> "Rows":
        lists = self._at(path)
        counts = lists.list.len().fill_null(0)
        too_long = counts > MAX_RECEIPT_LINES
        self.refuse(key, counts, too_long, f"has more than {MAX_RECEIPT_LINES:,} entries")
        if too_long.any():
            lists, counts = lists.list.head(MAX_RECEIPT_LINES), counts.clip(0, MAX_RECEIPT_LINES)
        sizes = counts.to_numpy().astype(np.int64)
        owners = np.repeat(np.arange(self.height), sizes)
        return replace(
            self,
            base=(*parse_path(path, self.base), EACH),
            values=lists.explode(empty_as_null=False, keep_nulls=False),
            messages=self.messages[owners],
            owners=self.owners[owners],
            places=np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners],
        )

    def column(self, name: str) -> pl.Series:
        if name not in self._columns:
            values = self._at(name)
            if values.dtype != pl.String:  # Other paths lead through it, so it can only be tested.
                values = values.is_not_null().replace_strict({True: "true", False: None})
            if values.count():
                values = values.str.strip_chars()
                if values.str.len_bytes().min() == 0:
                    values = values.replace("", None)
            self._columns[name] = values
        return self._columns[name]

    def numbers(self, key: str, cells: pl.Series) -> pl.Series:
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() > cells.null_count():
            self.refuse(key, cells, numbers.is_null() & cells.is_not_null(), "is not a number")
        return numbers

    def require(self, key: str, path: str) -> None:
        """A null may be meant. A key that the message lacks altogether is more likely a typo."""
        empty = self._at(path).is_null()
        name = next((step for step in reversed(parse_path(path)) if isinstance(step, str)), None)
        if not empty.any() or name is None:
            return
        numbers = np.unique(self.messages[empty.to_numpy()])
        raw, named = self.raw.gather(numbers), np.zeros(len(numbers), bool)
        for spelling in {json.dumps(name), json.dumps(name, ensure_ascii=False)}:
            named |= raw.bin.contains(spelling.encode()).to_numpy()
        if not named.all():
            absent = empty & pl.Series(np.isin(self.messages, numbers[~named]))
            why = f"has no {path}. Correct the path, or mark it as optional"
            self.refuse(key, pl.repeat(None, self.height, eager=True), absent, why)

    def refuse(self, key: str, cells: pl.Series, bad: pl.Series, why: str) -> None:
        if bad.any():
            bad = bad.fill_null(False)
            found = {"message": self.messages[bad.to_numpy()], "key": key, "why": why}
            value = as_text(cells.filter(bad)).str.head(60)
            self.faults.append(pl.DataFrame(found | {"value": value}, FAULT))

    @cached_property
    def _columns(self) -> dict[str, pl.Series]:
        return {}

    def _at(self, path: str) -> pl.Series:
        if path.startswith(("$.", "$[")):
            values = walk(self.documents, parse_path(path))
            if EACH in self.base and values.dtype == pl.String:  # Each entry gets a copy.
                too_long = (values.str.len_bytes() > _MAX_SHARED_BYTES).fill_null(False)
                why = f"is longer than {_MAX_SHARED_BYTES:,} bytes"
                self.refuse(path, values.gather(self.messages), too_long.gather(self.messages), why)
                values = values.set(too_long, None)
            return values.gather(self.messages)
        return walk(self.values, parse_path(path))


def walk(values: pl.Series, steps: Steps) -> pl.Series:
    for step in steps:
        is_key = isinstance(step, str)
        values = (
            values.struct.field(str(step))
            if is_key
            else values.list.get(int(step), null_on_oob=True)
        )
    return values
