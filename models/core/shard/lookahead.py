"""Admits the receipts of several records together, where the caller knows which are coming.

Admitting a few receipts costs as much as admitting thousands. Within a day no tick changes which
are admitted, and no tick reads what that leaves behind, unless it is a new store or store-item. So
the state comes out as if each record had been admitted in its turn.
"""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from shelfcast.models.core.clock import DAY, FOREVER
from shelfcast.models.core.demand.ledger import Lines
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.admission import Admission
from shelfcast.models.core.shard.numbering import number_stores
from shelfcast.models.core.shard.sales_intake import sale_lines

# With more receipts than this, the fixed cost no longer counts.
_MOST_RECEIPTS = 10_000


class Lookahead:
    def __init__(self, world: World, admission: Admission) -> None:
        self._world, self._admission = world, admission
        self._admitted: deque[Lines] = deque()
        self._rows_then = 0

    def take(self, events: Events, coming: Sequence[Record]) -> Lines | None:
        """The admitted lines of `events`, or None if they are still to be admitted.

        `coming` are the pacer's next records of the same batch, and must be applied next.
        """
        # While rows keep being added, looking ahead would only find more new ones.
        is_growing, self._rows_then = len(self._world.rows) > self._rows_then, len(self._world.rows)
        if not (self._admitted or is_growing) and len(run := self._run(events, coming)) > 1:
            self._admit(run)
        return self._admitted.popleft() if self._admitted else None

    def _run(self, events: Events, coming: Sequence[Record]) -> list[Events]:
        """`events` and those that follow, for as long as they are receipts and no day ends."""
        if not coming or events.tables.keys() != {"sale"}:
            return []
        stores, now = self._world.stores, int(self._world.progress.last_tick[0])
        midnight = stores.next_midnight(np.arange(len(stores))).min(initial=FOREVER)
        # How long an event is remembered goes by the date in UTC.
        end = min(int(midnight), (now // DAY + 1) * DAY)
        run, size = [events], len(events)
        for record in coming:
            size += len(record.events)
            is_plain = record.events.tables.keys() == {"sale"} and size <= _MOST_RECEIPTS
            if not (is_plain and record.tick and now <= record.tick.at < end):
                break
            run.append(record.events)
            now = record.tick.at
        return run

    def _admit(self, run: list[Events]) -> None:
        ends = np.cumsum([len(events) for events in run])
        ends = ends[ends <= self._count_known(run[0].extended(int(ends[-1])))]
        if len(ends) < 2:
            return
        receipts = run[0].extended(int(ends[-1]))
        batches = self._admission.admit(receipts, number_stores(self._world, receipts))
        lines, edges = Lines.none(), [0] * (len(ends) + 1)
        if batch := batches.get("sale"):
            last = receipts.tables["sale"]["seq"].to_numpy()[ends - 1]
            seq = batch.frame["seq"].to_numpy()[batch.events]
            lines, edges = sale_lines(batch), [0, *seq.searchsorted(last, "right").tolist()]
        self._admitted.extend(lines.where(slice(*each)) for each in pairwise(edges))

    def _count_known(self, receipts: Events) -> int:
        """How many of the first receipts name only stores, items and rows that have a number."""
        world, lines = self._world, receipts.lines
        stores = world.stores.ids.find(receipts.tables["sale"]["store_id"])
        items = world.catalog.ids.find(lines.frame["item_id"])
        owners = stores[lines.places]
        places = lines.places
        if world.recipes.are_stated:
            items, _, sources = world.recipes.uses(owners, items, items >= 0)
            owners, places = owners[sources], places[sources]
        unknown = places[world.rows.find_pairs(owners, items) < 0]
        return int(np.append(unknown, np.flatnonzero(stores < 0)).min(initial=len(stores)))
