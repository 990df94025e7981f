"""Debezium's changes of a table's rows. The old content is withdrawn, and the new stated."""

from dataclasses import replace

import polars as pl

from shelfcast.models.core.hashing import content_ids, stable_hashes
from shelfcast.models.core.log.events import ADDITIVE_TYPES, field_schema
from shelfcast.models.offline.mapping.documents import Shape
from shelfcast.models.offline.mapping.feeds import Feed
from shelfcast.models.offline.mapping.records import read_events
from shelfcast.models.offline.mapping.rows import Rows, walk

_PLACE = ["message", "place"]
_MOVEMENTS = ["delivery", "waste", "transfer", "usage"]
# The connectors' names for a change's place in the database's log, which a repeat shares.
_LOG_PLACE = ("ts_ms", "lsn", "file", "pos", "row", "scn", "rs_id", "change_lsn", "event_serial_no")
# PostgreSQL leaves out a long text that an update did not touch.
_UNCHANGED = "__debezium_unavailable_value"
_FULL_ROWS = "The table must send its old rows whole (in PostgreSQL, REPLICA IDENTITY FULL)"
# By type: the fields by which a later event replaces an earlier one, and what withdraws it.
_STATEMENTS: dict[str, tuple[list[str], dict[str, pl.Expr]]] = {
    "price": (["item_id", "price_id"], {"cancelled": pl.lit(True)}),
    "display": (["item_id", "display_id", "valid_from"], {"capacity": pl.lit(0.0)}),
    "item": (["item_id"], {"status": pl.lit("delisted"), "valid_from": pl.lit(None, pl.Int64)}),
    "uplift": (
        ["item_id", "category", "uplift_id", "valid_from", "valid_to"],
        {"factor": pl.lit(1.0)},
    ),
    "calendar": (
        ["date"],
        {name: pl.when(name).then(False) for name in ("holiday", "closed", "no_delivery")},
    ),
}


def add_envelope(shape: Shape) -> None:
    for steps in (("op",), ("ts_ms",), *(("source", name) for name in _LOG_PLACE)):
        shape.add(steps)


def with_payload(change: Shape) -> Shape:
    """With schemas enabled, the change is the message's `payload`."""
    return Shape(change.members | {"payload": change})


def unwrapped(documents: pl.Series) -> pl.Series:
    payload = documents.struct.field("payload")
    outer = documents.struct.unnest().drop("payload").to_struct()
    return outer.zip_with(payload.is_null() & documents.is_not_null(), payload)


def read_changes(feed: Feed, rows: Rows) -> pl.DataFrame:
    """As `read_events`. `rows` are at the new content of messages that are not null."""
    rows = _without_tombstones(rows)
    op = rows.column("$.op")
    known = op.is_in(list("rcudm")).fill_null(False)  # An `m` is a note in the database's log.
    rows.refuse("debezium", op, ~known, "is no snapshot, insert, update or delete of a row")
    defaults = {"occurred_at": _changed_at(feed, rows.documents)}
    additive = feed.kind in ADDITIVE_TYPES
    if not additive:
        defaults["event_id"] = pl.Series(stable_hashes(rows.raw)).cast(pl.String)
    new = read_events(feed, rows.only(op.is_in(list("rcu")).fill_null(False)), defaults)
    new = new.with_columns(pl.col(pl.String).replace(_UNCHANGED, None))
    if feed.kind == "item" and "status" in feed.event.rules:
        new = new.with_columns(pl.col("status").fill_null("active"))  # It may have been deleted.
    changed = op.is_in(list("ud")).fill_null(False)
    if not changed.any():
        return new

    before = walk(rows.documents, feed.base("before")).gather(rows.messages)
    old_rows = replace(rows, base=feed.base("before"), values=before, faults=[]).only(changed)
    # A statement is withdrawn at the time of the change: the old row's own time would lose to it.
    rules = {
        name: rule for name, rule in feed.event.rules.items() if additive or name not in defaults
    }
    old = read_events(replace(feed, event=replace(feed.event, rules=rules)), old_rows, defaults)
    # An update of a statement replaces it, so it can do without the old row.
    needed = rows.messages[(changed if additive else op.eq_missing("d")).to_numpy()]
    for faults in old_rows.faults:
        old = old.join(faults, on="message", how="anti")
        faults = faults.filter(pl.col("message").is_in(needed))
        told = pl.col("why") + f", before the change. {_FULL_ROWS}"
        rows.faults.append(faults.with_columns(told))

    if additive:
        old, new = _differences(feed, old, new, rows.only(changed))
    elif feed.kind in _STATEMENTS and (feed.kind != "item" or "status" in feed.event.rules):
        identity, withdrawn = _STATEMENTS[feed.kind]
        old = old.join(new, on=["message", "store_id", *identity], how="anti", nulls_equal=True)
        old = old.with_columns(event_id="undone-" + pl.col("event_id"), **withdrawn)
    else:
        deleted = pl.Series(rows.messages).is_in(old["message"].implode()) & op.eq_missing("d")
        why = "is a delete, which cannot undo this event. Write where = \"$.op <> 'd'\""
        if feed.kind == "item":
            why += ", or map its status, so that a delete delists it"
        rows.refuse("debezium", op, deleted, why)
        old = old.clear()
    return pl.concat([old, new])


def _without_tombstones(rows: Rows) -> Rows:
    """Those that come in an envelope."""
    if not (unnamed := rows.column("$.op").is_null()).any():
        return rows
    raw = rows.raw.gather(rows.messages)
    empty = raw.bin.contains(b'"payload":null') | raw.bin.contains(b'"payload": null')
    return rows.only(~(unnamed & empty))


def _changed_at(feed: Feed, documents: pl.Series) -> pl.Series:
    """Statements go by the connector's clock, which also puts a snapshot in order with changes."""
    sent, made = walk(documents, ("ts_ms",)), walk(documents, ("source", "ts_ms"))
    if feed.kind in ADDITIVE_TYPES:
        return made.replace("0", None).fill_null(sent)
    return sent.fill_null(made)


def _differences(
    feed: Feed, old: pl.DataFrame, new: pl.DataFrame, changed: Rows
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Sales and movements add up, so a changed row takes its old content back under a new id."""
    content = [*_PLACE, *field_schema(feed.kind)]
    same = old.join(new, on=content, how="semi", nulls_equal=True)
    old, new = (each.join(same, on=_PLACE, how="anti") for each in (old, new))
    log_place = [walk(changed.documents, ("source", name)) for name in _LOG_PLACE]
    change = pl.select(pl.concat_str(log_place, separator=":", ignore_nulls=True)).to_series()

    def ids(events: pl.DataFrame) -> pl.Series:
        return content_ids(events, pl.lit(change).gather("message"), pl.col("event_id"))

    is_update = pl.col("message").is_in(changed.messages)
    new = new.with_columns(event_id=pl.when(is_update).then(ids(new)).otherwise("event_id"))
    old = old.with_columns(event_id="undone-" + ids(old))
    if feed.kind == "sale":
        negated = pl.element().struct.with_fields(-pl.field("quantity"), -pl.field("amount"))
        old = old.with_columns(pl.col("lines").list.eval(negated), voids_event_id="event_id")
    else:
        # A count or an empty shelf was seen, and the next one will correct it.
        kind = pl.col("kind")
        old = old.filter(kind.is_in([*_MOVEMENTS, "order"])).with_columns(
            quantity=pl.when(kind == "order").then(0.0).otherwise(-pl.col("quantity"))
        )
    return old, new
