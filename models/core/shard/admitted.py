"""A batch of one event type, with the numbers of the stores, items and rows that it names."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.series import Members
from shelfcast.schemas.fields import MAX_QUANTITY

_PER_EVENT = ("stores", "at", "local", "contents")


@dataclass(slots=True)
class Admitted:
    """Stores and rows are -1 where an event is chain-wide. Admission fills it in."""

    # One per event.
    frame: pl.DataFrame
    stores: Array
    at: Array
    local: Array
    # A short hash of what it says.
    contents: Array
    # One per mention of an item: a receipt has one for each line, and a recipe's line one for
    # each ingredient. `barcodes` are as stated, and `items` what they stand for, times `factors`.
    lines: pl.DataFrame
    events: Array
    barcodes: Array
    items: Array
    factors: Array
    rows: Array

    @staticmethod
    def unnumbered(frame: pl.DataFrame, stores: Array, at: Array, mentions: Members) -> "Admitted":
        size = len(mentions.places)
        items, rows = np.full((2, size), -1, np.int32)
        own = (frame, stores, at, at, np.zeros(len(at), np.uint16))
        return Admitted(*own, mentions.frame, mentions.places, items, items, np.ones(size), rows)

    @staticmethod
    def of_rows(
        frame: pl.DataFrame, stores: Array, at: Array, local: Array, rows: Array, items: Array
    ) -> "Admitted":
        """Events that the shard derives from others, each about one row."""
        size = frame.height
        mentions = (frame, np.arange(size), items, items, np.ones(size), rows)
        return Admitted(frame, stores, at, local, np.zeros(size, np.uint16), *mentions)

    @property
    def units(self) -> Array:
        """Per mention, in units of its item."""
        units: Array = self.lines["quantity"].to_numpy() * self.factors
        limited: Array = np.minimum(np.maximum(units, -(MAX_QUANTITY**2)), MAX_QUANTITY**2)
        return limited

    @property
    def keys(self) -> Array:
        return self.frame["key"].to_numpy()

    def where(self, kept: Array) -> "Admitted":
        if kept.all():
            return self
        mentioned = kept[self.events]
        own = {name: getattr(self, name)[kept] for name in _PER_EVENT}
        own |= {n: getattr(self, n)[mentioned] for n in ("barcodes", "items", "factors", "rows")}
        return Admitted(
            frame=self.frame.filter(kept),
            lines=self.lines.filter(mentioned) if self.lines.width else self.lines,
            events=(np.cumsum(kept) - 1)[self.events[mentioned]],
            **own,
        )

    def one_per_mention(self) -> "Admitted":
        """Each event once for each of its mentions."""
        if len(self.events) == self.frame.height:
            return self
        own = {name: getattr(self, name)[self.events] for name in _PER_EVENT}
        return replace(self, frame=self.lines, events=np.arange(len(self.events)), **own)
