"""Which events a shard takes, and which store-items they are about."""

from dataclasses import replace

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, LATE_SALE_DAYS, LATE_STOCK_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.log.events import ADDITIVE_TYPES, Events
from shelfcast.models.core.log.letters import refuse
from shelfcast.models.core.series import Members, stated
from shelfcast.models.core.shard.admitted import Admitted
from shelfcast.models.core.shard.contents import moved_contents, stated_contents, void_keys
from shelfcast.models.core.shard.labels import NO_PRICE, with_label_quantities
from shelfcast.models.core.shard.numbering import number_items, number_rows
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.state.catalog import MAX_ITEMS
from shelfcast.models.core.state.codes import Statement
from shelfcast.models.core.state.quotas import LIMITS
from shelfcast.models.core.state.recipes import MAX_RECIPE_DEPTH, MAX_RECIPE_ITEMS
from shelfcast.models.core.state.rows import MAX_ROWS
from shelfcast.models.core.state.stores import MAX_STORES

_LATE_DAYS = {"sale": LATE_SALE_DAYS, "inventory": LATE_STOCK_DAYS}
_DAYS_AHEAD = LATE_STOCK_DAYS + 1
_MOVEMENTS = ["delivery", "waste", "transfer", "usage"]
_QUOTAS = {
    "price": Statement.PRICE,
    "display": Statement.DISPLAY,
    "calendar": Statement.DAY,
    "weather": Statement.DAY,
    "uplift": Statement.UPLIFT,
}
_NO_STORE = f"store_id: A shard holds {MAX_STORES:,} stores, and more only after their store event"
_NO_ROW = f"item_id: A shard holds at most {MAX_ITEMS:,} items and {MAX_ROWS:,} store-items"
_NO_RECIPE = (
    f"item_id: Its recipe contains itself, or has over {MAX_RECIPE_DEPTH} levels "
    f"or {MAX_RECIPE_ITEMS} ingredients in all"
)
_REUSED_ID = "event_id: Another event of this store has this id. Give each its own"
_SECOND_VOID = "voids_event_id: These lines of that receipt have already been voided"
_NO_MENTIONS = Members(pl.DataFrame(), np.empty(0, np.intp))


class Admission:
    def __init__(self, world: World, outbox: Outbox) -> None:
        self._world, self._outbox = world, outbox

    def admit(self, events: Events, stores: dict[str, Array]) -> dict[str, Admitted]:
        """Drops repeats, refuses what is late or over a limit, and adds rows for the rest."""
        world = self._world
        batches = {kind: self._timely(kind, events, stores[kind]) for kind in events.tables}
        batches = {kind: batch for kind, batch in batches.items() if batch.frame.height}
        number_items(world, batches)
        for kind, batch in batches.items():
            batch = self._within_quota(kind, self._first_seen(kind, batch))
            batches[kind] = self._resolved(kind, batch) if kind in ADDITIVE_TYPES else batch
        number_rows(world, batches)
        for kind, batch in batches.items():
            if (batch.rows < 0).any():
                lacking = (batch.items < 0) | (batch.rows < 0) & (batch.stores[batch.events] >= 0)
                lacking &= stated(batch.lines["item_id"])
                batches[kind] = self._refuse_any(kind, batch, lacking, _NO_ROW)
        batches = {kind: batch for kind, batch in batches.items() if batch.frame.height}
        if batches:
            self._remember(batches)
        return batches

    def _refuse(self, kind: str, batch: Admitted, faulty: Array, reason: str) -> Admitted:
        if not faulty.any():
            return batch
        self._outbox.add("dead_letters", refuse(kind, batch.frame.filter(faulty), reason))
        return batch.where(~faulty)

    def _refuse_any(self, kind: str, batch: Admitted, mentions: Array, reason: str) -> Admitted:
        """The events that have one of these mentions."""
        if not mentions.any():
            return batch
        faulty = np.bincount(batch.events[mentions], minlength=batch.frame.height) > 0
        return self._refuse(kind, batch, faulty, reason)

    def _timely(self, kind: str, events: Events, stores: Array) -> Admitted:
        world, frame = self._world, events.tables[kind]
        at = said = frame["occurred_at"].to_numpy()
        if (is_local := frame["occurred_at_local"]).any():
            at = world.stores.resolve(stores, said, is_local.to_numpy())
        batch = Admitted.unnumbered(frame, stores, at, _mentions(kind, events))
        batch.at = said if kind == "store" else at
        if kind not in ADDITIVE_TYPES:
            batch.contents = events.derived(kind, stated_contents)

        def without(faulty: Array, reason: str) -> Admitted:
            if not faulty.any():
                return batch
            # A repeat of what was taken is no fault.
            self._refuse(kind, batch, faulty & world.seen.is_new(batch.keys), reason)
            return batch.where(~faulty)

        unnumbered = (stores < 0) & stated(frame["store_id"])
        may_wait = kind == "store" and unnumbered.any()
        if may_wait and world.stores.let_wait(said[unnumbered], frame.filter(unnumbered)):
            return batch.where(~unnumbered)
        batch = without(unnumbered, _NO_STORE)
        if kind in _LATE_DAYS and batch.frame.height:
            batch.local = world.stores.to_local(batch.stores, batch.at)
            times = batch.local if world.progress.sealed_locally[0] else batch.at
            sealed = times < world.progress.sealed_until[0]
            if kind == "inventory":
                sealed &= batch.frame["kind"].is_in(_MOVEMENTS).to_numpy()
            batch = without(
                sealed, "occurred_at: Before the end of the history that bootstrap loaded"
            )
            late = world.stores.today[batch.stores] - batch.local // DAY > _LATE_DAYS[kind]
            reason = f"occurred_at: More than {_LATE_DAYS[kind]} days behind its store's clock"
            batch = without(late, reason)
        if kind == "inventory":
            # A count from far ahead would outrank every true one until its date came.
            ahead = batch.at - world.stores.as_of[batch.stores] > _DAYS_AHEAD * DAY
            reason = f"occurred_at: More than {_DAYS_AHEAD} days ahead of its store's clock"
            batch = without(ahead, reason)
        return batch

    def _first_seen(self, kind: str, batch: Admitted) -> Admitted:
        seen = self._world.seen
        if kind in ADDITIVE_TYPES:
            batch.contents = moved_contents(kind, batch)
        new, differs = seen.compare(batch.keys, batch.contents)
        if kind not in ADDITIVE_TYPES:
            # These state a value, so taking another under the same id can count nothing twice.
            return batch.where(new | differs)
        self._refuse(kind, batch, differs, _REUSED_ID)
        batch = batch.where(new)
        if kind == "sale" and batch.frame["voids_event_id"].count():
            voids, keys = void_keys(batch)
            again = np.zeros(batch.frame.height, bool)
            again[voids] = ~seen.is_new(keys)
            batch = self._refuse(kind, batch, again, _SECOND_VOID)
        return batch

    def _within_quota(self, kind: str, batch: Admitted) -> Admitted:
        if kind not in _QUOTAS:
            return batch
        quota, by_item = _QUOTAS[kind], len(batch.items) > 0
        items = batch.items + 1 if by_item else np.zeros_like(batch.stores)
        allowed = self._world.quotas.take(quota, batch.stores, items)
        reason = (
            f"{'item_id' if by_item else 'store_id'}: It has over {LIMITS[quota]:,} {kind} "
            "statements that are in force, or were made today"
        )
        return self._refuse(kind, batch, ~allowed, reason)

    def _resolved(self, kind: str, batch: Admitted) -> Admitted:
        """Barcodes as the items that they sell as, and recipes as their ingredients."""
        batch = self._refuse_any(kind, batch, batch.items < 0, _NO_ROW)
        if kind == "sale":
            batch, unpriced = with_label_quantities(self._world, batch)
            batch = self._refuse_any(kind, batch, unpriced, NO_PRICE)
        if not self._world.recipes.are_stated:
            return batch
        is_made, stores = np.ones(len(batch.items), bool), batch.stores[batch.events]
        if kind == "inventory":
            is_made = batch.frame["kind"].is_in(["waste", "usage", "transfer"]).to_numpy()
        items, factors, sources = self._world.recipes.uses(stores, batch.items, is_made)
        factors *= batch.factors[sources]
        if len(sources) > len(stores):
            own = {name: getattr(batch, name)[sources] for name in ("events", "barcodes", "rows")}
            batch = replace(batch, lines=batch.lines[sources], **own)
        if kind == "inventory":
            # The singles may still be on the shelf when the packs have gone.
            items = np.where((batch.lines["kind"] == "stockout").to_numpy(), batch.barcodes, items)
        batch = replace(batch, items=items, factors=factors)
        return self._refuse_any(kind, batch, items < 0, _NO_RECIPE)

    def _remember(self, batches: dict[str, Admitted]) -> None:
        world, added = self._world, []
        for kind, batch in batches.items():
            days = np.maximum(batch.local, world.progress.last_tick[0] + DAY) // DAY
            new = slice(None) if kind in ADDITIVE_TYPES else world.seen.is_new(batch.keys)
            added.append((batch.keys[new], days[new], batch.contents[new]))
            if kind == "sale" and len((voids := void_keys(batch))[0]):
                added.append((voids[1], days[voids[0]], np.zeros(len(voids[0]), np.uint16)))
        world.seen.add(*map(np.concatenate, zip(*added, strict=True)))


def _mentions(kind: str, events: Events) -> Members:
    if kind == "sale":
        return events.lines
    frame = events.tables[kind]
    return Members(frame, np.arange(frame.height)) if "item_id" in frame else _NO_MENTIONS
