"""People's decisions on orders. No final is revised, and no order is placed twice.

A decision on a draft is an override. One on a held final says what is placed, as an `order` event
does. Any other final has gone to the order system already, and only that system can change it.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.log.events import logged_schema
from shelfcast.models.core.ordering.ranges import Ranges
from shelfcast.models.core.ordering.reasons import Reason
from shelfcast.models.core.ordering.replenishment import Replenishment, order_ids
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.names import Keyed, pair_keys
from shelfcast.models.core.state.part import Part

_VERDICT = {
    "place": pl.Int64,
    "outcome": pl.String,
    "refusal": pl.String,
    "revision": pl.Int64,
    "units": pl.Float64,
    "order_by": pl.Int64,
}


class Refusal(Enum):
    OVER = "The delivery day is over."
    OVERTAKEN = "Another decision on this order came first. Look at it, then decide again."
    NOT_HELD = "Shelfcast has no open order for that day. Look it up in the order system."
    PLACED = "This order is already placed. Change it in the order system."
    STOPPED = "The item is blocked, unavailable or out of the range, so it cannot be ordered."
    TOO_LATE = "The cutoff has passed. Ask the supplier, and if they agree, approve it as late."


class _Open(Keyed):
    """An entry per held final and per decided draft, until its delivery day is over."""

    revision = Column("revision", np.int32)
    last_id = Column("last_id", np.uint64)
    placed = Column("placed", np.bool_)
    approved_cases = Column("approved_cases", np.int32, fill=-1)
    # The rest is set for a held final only.
    order_by = Column("order_by", np.int64, fill=NEVER)
    came_late = Column("came_late", np.bool_)
    case_size = Column("case_size", np.float64)
    # What the order system had placed before the freeze. The final is on top of it.
    stated = Column("stated", np.int64)


@dataclass(frozen=True)
class Settled:
    """`overrides` and `orders` are events for the order book, each with its `row`."""

    records: pl.DataFrame
    overrides: pl.DataFrame
    orders: pl.DataFrame


class Settling(Part):
    def __init__(self, world: World, orders: Replenishment) -> None:
        self._world, self._orders = world, orders
        self.open = _Open("settling")
        orders.approved = self._approved

    def _approved(self, rows: Array, days: Array) -> Array:
        entries = self.open.find(pair_keys(rows, days))
        return np.where(
            entries >= 0, self.open.approved_cases[entries] if self.open.size else -1, -1
        )

    def note_finals(self, rows: Array, finals: pl.DataFrame) -> None:
        held = finals["hold"].to_numpy()
        rows = rows[held]
        finals = finals["delivery_date", "order_by", "reasons", "case_size"].filter(held)
        days = finals["delivery_date"].to_physical().to_numpy()
        entries = self.open.add(pair_keys(rows, days))
        self.open.order_by[entries] = finals["order_by"].to_physical().to_numpy()
        self.open.came_late[entries] = finals["reasons"].list.contains(Reason.LATE.value).to_numpy()
        self.open.case_size[entries] = finals["case_size"].to_numpy()
        self.open.stated[entries] = self._in_book(rows, days)["stated"]

    def forget_old(self, today: int) -> None:
        self.open.keep(self.open.key & 0xFFFFFFFF >= today)

    def settle(self, events: pl.DataFrame, rows: Array, at: Array) -> Settled:
        """Each decision depends on those before it, so they are judged one by one, in order."""
        events = events.with_columns(
            pl.col("revision").fill_null(0).alias("seen"),
            pl.col("late").fill_null(False),
            pl.col("cases").fill_null(0),
            row=rows,
            decided_at=at,
        ).drop("revision")
        events = events.with_columns(**self._circumstances(events, rows, at))
        verdicts = [
            (place, *verdict)
            for place, event in enumerate(events.iter_rows(named=True))
            if (verdict := self._judge(event))
        ]
        judged = pl.DataFrame(verdicts, _VERDICT, orient="row")
        records = events[judged["place"]].hstack(judged).with_columns(decision_id="event_id")
        # In the book the latest statement holds, so each is stamped after all before it.
        stamp = pl.max_horizontal("now", pl.col("last_word") + 1)
        overrides = records.filter(outcome="draft_set")
        turn = pl.int_range(pl.len())
        stamp = ((stamp - turn).cum_max() + turn).over("order_id")
        orders = records.filter(pl.col("outcome").is_in(["place", "rejected"])).with_columns(
            kind=pl.lit("order"), quantity=pl.col("stated") / 1000 + pl.col("units")
        )
        return Settled(
            records,
            _as_events("override", overrides, stamp),
            _as_events("inventory", orders, stamp),
        )

    def _circumstances(self, events: pl.DataFrame, rows: Array, at: Array) -> dict[str, Any]:
        world, stores = self._world, self._world.rows.store[rows]
        days = events["delivery_date"].to_physical().to_numpy().astype(np.int64)
        now, book = np.maximum(at, world.as_of(rows)), self._in_book(rows, days)
        ranges = Ranges(world, rows, world.catalog.fields(stores, world.rows.item[rows]))
        stops = ranges.on(days - world.today_of(rows)).stops
        return {
            "order_id": order_ids(events["store_id"], events["item_id"], days),
            "entry_key": pair_keys(rows, days),
            "id_hash": stable_hashes(events["event_id"]),
            "now": now,
            "is_over": days < world.stores.to_local(stores, now) // DAY,
            "is_draft": self._orders.timetable.has_draft(rows, days),
            "is_stopped": np.any([*stops.values(), ~world.is_ordered(rows)], axis=0),
            "stated": book["stated"],
            "delivered": book["delivered"],
            "last_word": np.max([book[f"{n}_at"] for n in ("stated", "final", "override")], axis=0),
        }

    def _in_book(self, rows: Array, days: Array) -> dict[str, Array]:
        book = self._orders.inventory.orders
        entries, owners = book.of_rows(rows)
        asked = book.day_of(entries) == days[owners]
        found = {}
        for name in ("stated", "delivered", "stated_at", "final_at", "override_at"):
            found[name] = np.full(len(rows), book.declared[name].fill, book[name].dtype)
            found[name][owners[asked]] = book[name][entries[asked]]
        return found

    def _judge(self, event: dict[str, Any]) -> tuple[Any, ...] | None:
        """The columns of `_VERDICT` but the first; None for a repeat of the last one accepted."""
        table, key = self.open, np.array([event["entry_key"]])
        entry = int(table.find(key)[0])
        known = {name: column.fill for name, column in table.declared.items()}
        if entry >= 0:
            known = {name: table[name][entry].item() for name in table.declared}
        if known["last_id"] == event["id_hash"]:
            return None
        is_final, cases = known["order_by"] != NEVER, event["cases"]
        final = (round(cases * known["case_size"], 3), known["order_by"])
        terms = final if is_final else (None, None)
        if refusal := _refusal(event, known, is_final):
            return "refused", refusal.value, known["revision"], *terms
        entry = int(table.add(key)[0])
        table.revision[entry] += 1
        table.last_id[entry], table.placed[entry] = event["id_hash"], is_final and cases > 0
        table.approved_cases[entry] = cases if event["action"] == "approve" else -1
        outcome = "draft_set" if not is_final else "place" if cases else "rejected"
        return outcome, None, known["revision"] + 1, *terms


def _refusal(event: dict[str, Any], known: dict[str, Any], is_final: bool) -> Refusal | None:
    placed = known["placed"] or event["delivered"] or event["stated"] > known["stated"]
    # A decision waits behind a late final, so it comes out late too, whenever it was made.
    too_late = (known["came_late"] or event["now"] > known["order_by"]) and not event["late"]
    applies = {
        Refusal.OVER: event["is_over"],
        Refusal.NOT_HELD: not (is_final or event["is_draft"]),
        Refusal.PLACED: is_final and placed,
        Refusal.OVERTAKEN: event["seen"] != known["revision"],
        Refusal.STOPPED: event["cases"] and event["is_stopped"],
        Refusal.TOO_LATE: event["cases"] and is_final and too_late,
    }
    return next((refusal for refusal, holds in applies.items() if holds), None)


def _as_events(kind: str, records: pl.DataFrame, at: pl.Expr) -> pl.DataFrame:
    schema = logged_schema(kind)
    records = records.with_columns(occurred_at=at, occurred_at_local=False)
    stated = records.select("row", *(name for name in schema if name in records.columns))
    return pl.concat([pl.DataFrame(schema=schema), stated], how="diagonal")
