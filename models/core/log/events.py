"""Validated events as columns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.series import Members, members
from shelfcast.schemas.columnar import INSTANT, columns_of
from shelfcast.schemas.events import EVENT_TYPES
from shelfcast.schemas.formats import NewerReleaseError

# These add up, so an id counts once. The others state a value, and a feed that reuses an id at a
# later time is stating it anew.
ADDITIVE_TYPES = ("sale", "inventory")


@cache
def instant_fields(kind: str) -> tuple[str, ...]:
    return tuple(name for name, dtype in columns_of(EVENT_TYPES[kind]).items() if dtype == INSTANT)


@cache
def field_schema(kind: str) -> pl.Schema:
    """An instant is epoch milliseconds; where `NAME_local` is true, on the store's wall clock."""
    schema = dict(columns_of(EVENT_TYPES[kind]))
    del schema["type"]
    for name in instant_fields(kind):
        schema |= {name: pl.Int64(), f"{name}_local": pl.Boolean()}
    return pl.Schema(schema)


@cache
def logged_schema(kind: str) -> pl.Schema:
    """The event's fields, then its place in the batch, its hash, and where it came from."""
    envelope = pl.Schema(
        {"seq": pl.Int64, "key": pl.UInt64, "origin": pl.String, "position": pl.Int64}
    )
    return pl.Schema({**field_schema(kind), **envelope, "raw": pl.Binary()})


def event_keys(kind: str, frame: pl.DataFrame) -> pl.Series:
    store = pl.col("store_id").fill_null("")
    parts = [pl.lit(kind), store.str.len_bytes(), store, pl.col("event_id")]
    if kind not in ADDITIVE_TYPES:
        parts += ["occurred_at", *(["item_id"] if "item_id" in frame.columns else [])]  # type: ignore[list-item]
    joined = frame.select(pl.concat_str(parts, separator=":")).to_series()
    return pl.Series("key", stable_hashes(joined))


@dataclass(frozen=True)
class Events:
    """One frame per event type, none empty, each sorted by `seq`: the order across types."""

    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    # The batch that this one was cut from, and the place there of its first event of each type.
    # Slicing what was worked out for that batch costs far less than working it out for a few.
    cut_from: "tuple[Events, dict[str, int]] | None" = field(
        default=None, compare=False, repr=False
    )
    _derived: dict[object, Array] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @cached_property
    def lines(self) -> Members:
        """Of the receipts."""
        receipts = self.tables["sale"]
        if self.cut_from is None:
            return members(receipts["lines"])
        whole, firsts = self.cut_from
        return whole.lines.of(firsts["sale"], firsts["sale"] + receipts.height)

    def derived(self, kind: str, rule: Callable[[str, pl.DataFrame], Array]) -> Array:
        """A value for each event of a type, by a rule that reads nothing but the event."""
        if self.cut_from:
            whole, firsts = self.cut_from
            return whole.derived(kind, rule)[firsts[kind] :][: self.tables[kind].height]
        if (kind, rule) not in self._derived:
            self._derived[kind, rule] = rule(kind, self.tables[kind])
        return self._derived[kind, rule]

    def extended(self, count: int) -> "Events":
        """So many receipts of the batch that this one was cut from, starting with its own."""
        whole, firsts = self.cut_from or (self, {"sale": 0})
        return Events({"sale": whole.tables["sale"].slice(firsts["sale"], count)}, (whole, firsts))

    def __reduce__(self) -> tuple[type["Events"], tuple[dict[str, pl.DataFrame]]]:
        """A piece is pickled without the batch that it was cut from."""
        return Events, (self.tables,)

    def __len__(self) -> int:
        return sum(frame.height for frame in self.tables.values())

    @staticmethod
    def of(tables: Mapping[str, pl.DataFrame]) -> "Events":
        return Events({kind: frame for kind, frame in tables.items() if frame.height})

    @staticmethod
    def from_frames(frames: Mapping[str, pl.DataFrame], origin: str = "history") -> "Events":
        """Events from trusted frames with the contracts' columns, in order of time.

        Times are Datetime columns; one without a zone is store-local.
        """
        kinds = [kind for kind in EVENT_TYPES if kind in frames and frames[kind].height]
        events = Events({kind: _conform(kind, frames[kind], origin) for kind in kinds})
        if not events:
            return events
        times = [frame["occurred_at"].to_numpy() for frame in events.tables.values()]
        return events.sorted_by(np.concatenate(times))

    @staticmethod
    def from_stored(tables: Mapping[str, pl.DataFrame]) -> "Events":
        """Events as an earlier release logged them. Fields that it did not know are absent."""
        current = dict(tables)
        for kind, frame in tables.items():
            if kind not in EVENT_TYPES:
                raise NewerReleaseError(f"The store log holds events of the unknown type {kind}")
            schema = logged_schema(kind)
            if frame.columns == schema.names() and frame.dtypes == schema.dtypes():
                continue
            if unknown := _field_paths(frame.schema) - _field_paths(schema):
                raise NewerReleaseError(f"The store log holds the unknown {kind} {min(unknown)}")
            current[kind] = _matched(frame, schema)
        return Events(current)

    @staticmethod
    def concat(batches: Iterable["Events"]) -> "Events":
        """The batches one after another, renumbered."""
        parts: dict[str, list[pl.DataFrame]] = {}
        start = 0
        for batch in batches:
            for kind, frame in batch.tables.items():
                parts.setdefault(kind, []).append(frame.with_columns(pl.col("seq") + start))
            start += batch.end
        return Events({kind: pl.concat(frames, rechunk=True) for kind, frames in parts.items()})

    @property
    def end(self) -> int:
        """One past the highest `seq`."""
        return max((int(frame["seq"][-1]) + 1 for frame in self.tables.values()), default=0)

    def sorted_by(self, keys: Array) -> "Events":
        """Renumber by `keys`, which holds one value per event, table after table."""
        ranks = np.empty(len(keys), np.int64)
        ranks[np.argsort(keys, kind="stable")] = np.arange(len(keys))
        ends = np.cumsum([frame.height for frame in self.tables.values()])
        return Events(
            {
                kind: frame.with_columns(seq=seq).sort("seq")
                for (kind, frame), seq in zip(
                    self.tables.items(), np.split(ranks, ends[:-1]), strict=True
                )
            }
        )

    def split_at(self, cuts: Array) -> list["Events"]:
        """One more batch than `cuts`; each cut is the first `seq` of the next batch."""
        pieces: list[tuple[dict[str, pl.DataFrame], dict[str, int]]] = [
            ({}, {}) for _ in range(len(cuts) + 1)
        ]
        for kind, frame in self.tables.items():
            edges = [0, *frame["seq"].to_numpy().searchsorted(cuts).tolist(), frame.height]
            for (tables, firsts), (first, end) in zip(pieces, pairwise(edges), strict=True):
                if first < end:
                    tables[kind], firsts[kind] = frame.slice(first, end - first), first
        return [Events(tables, (self, firsts)) for tables, firsts in pieces]

    def json_lines(self) -> pl.DataFrame:
        """The wire form, in order: `type`, `store_id` and `json` (bytes)."""
        frames = [
            frame.select("seq", "store_id", type=pl.lit(kind), json=wire_form(kind, frame))
            for kind, frame in self.tables.items()
        ]
        schema = {"seq": pl.Int64, "store_id": pl.String, "type": pl.String, "json": pl.Binary}
        return pl.concat([pl.DataFrame(schema=schema), *frames]).sort("seq").drop("seq")


def wire_form(kind: str, frame: pl.DataFrame) -> pl.Series:
    """Each event's original bytes, or its JSON where it came from a table."""
    if not frame["raw"].null_count():
        return frame["raw"]
    fields = [pl.lit(kind).alias("type")]
    for name in columns_of(EVENT_TYPES[kind]):
        if name == "type" or frame[name].null_count() == frame.height:
            continue
        value = pl.col(name)
        if name in instant_fields(kind):
            clock = value.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.f")
            value = pl.when(f"{name}_local").then(clock).otherwise(clock + "Z")
        fields.append(value.alias(name))
    rebuilt = pl.struct(fields).struct.json_encode().cast(pl.Binary)
    return frame.select(pl.coalesce("raw", rebuilt)).to_series()


def _conform(kind: str, frame: pl.DataFrame, origin: str) -> pl.DataFrame:
    for name in set(instant_fields(kind)) & set(frame.columns):
        dtype = frame.schema[name]
        if isinstance(dtype, pl.Datetime):
            local = pl.lit(dtype.time_zone is None).alias(f"{name}_local")
            frame = frame.with_columns(pl.col(name).dt.epoch("ms"), local)
    frame = _matched(frame, field_schema(kind))
    keys = event_keys(kind, frame)
    return frame.with_columns(
        seq=pl.lit(0, pl.Int64),
        key=keys,
        origin=pl.lit(origin),
        position=pl.lit(0, pl.Int64),
        raw=pl.lit(None, pl.Binary),
    )


def _members(dtype: pl.DataType) -> dict[str, pl.DataType]:
    """The fields of a list of records, such as a receipt's lines; else none."""
    inner = getattr(dtype, "inner", None)
    return dict(pl.Schema(inner.to_schema())) if isinstance(inner, pl.Struct) else {}


def _field_paths(schema: pl.Schema) -> set[str]:
    nested = {f"{name}.{member}" for name, dtype in schema.items() for member in _members(dtype)}
    return {f"field {path}" for path in (*schema, *nested)}


def _matched(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Exactly these columns, with nulls for the fields that `frame` lacks at either level."""
    present = frame.schema
    if present == schema:
        return frame

    def column(name: str, dtype: pl.DataType) -> pl.Expr:
        value = pl.col(name) if name in present else pl.lit(None)
        if name in present and (had := _members(present[name])):
            members = (
                (pl.element().struct.field(each) if each in had else pl.lit(None))
                .cast(member_type)
                .alias(each)
                for each, member_type in _members(dtype).items()
            )
            value = value.list.eval(pl.struct(members))
        return value.cast(dtype).alias(name)

    return frame.with_columns(column(*each) for each in schema.items()).select(schema.names())
