"""Keeps a playback's state and outputs in a folder that a later run continues from."""

import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, LATE_STOCK_DAYS
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state.columns import Columns
from shelfcast.models.core.state.dedup import Seen
from shelfcast.streams.embedded.state_folder import StateFolder
from shelfcast.streams.embedded.storer import INSERT_ROWS, Storer
from shelfcast.streams.warehouse.client import Warehouse

_CHECKPOINT_SECONDS = 20
# More records than a run writes between two checkpoints.
_OFFSETS_ABANDONED = 2**24


class Runner:
    """Outputs are stored before the checkpoint that covers them, so a killed run loses nothing.

    Every event ever applied is remembered by its hash, so sources may overlap by any length.
    `source` identifies the input: run again on the same one, a killed run repeats itself exactly.
    """

    def __init__(
        self,
        directory: Path,
        forecaster: Forecaster,
        mode: Literal["replay", "history"],
        source: str,
        publish_every: int | None = DAY,
    ) -> None:
        self.shard = Shard(forecaster)
        self.playback = Playback(self.shard, mode)
        self.applied = self.repeated = 0
        self.refused: Counter[str] = Counter()
        self._source, self._publish_every = source, publish_every
        self._read = Seen()
        self._drafted: list[int | str] = []
        self._payloads: Counter[int] = Counter()
        with ExitStack() as opened:
            self._folder = StateFolder(directory / "state")
            opened.callback(self._folder.close)
            self.warehouse = opened.enter_context(Warehouse.embedded(directory))
            self._storer = Storer(self.warehouse)
            opened.callback(self._storer.close)
            self._resume()
            self._save(finished=False)
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened.close()

    def feed(self, events: Events) -> None:
        fresh = Events.of({kind: self._unread(frame) for kind, frame in events.tables.items()})
        self.repeated += len(events) - len(fresh)
        # An event refused for being in the future is not remembered: its time may come.
        taken: dict[str, list[pl.DataFrame]] = {kind: [] for kind in fresh.tables}
        every, clock = self._publish_every, self.shard.clock

        def on_applied(record: Record) -> None:
            nonlocal clock
            for kind, frame in record.events.tables.items():
                taken[kind].append(frame)
            before, clock = clock, self.shard.clock
            if every and clock // every > before // every:
                self.store("recommendations", self.shard.recommend())

        self.add_letters(self.playback.feed(fresh, int(time.time() * 1000), on_applied))
        for read in (pl.concat(frames) for frames in taken.values() if frames):
            self.applied += read.height
            new = self._read.is_new(keys := _read_keys(read))
            self._read.add(keys[new], np.zeros(new.sum(), np.uint16), _read_contents(read)[new])
        if len(self._read.recent) > len(self._read.earlier) // 8:
            self._read.forget_before(0)
        self.store_all(self.playback.drain())
        if time.monotonic() - self._saved_at > _CHECKPOINT_SECONDS:
            self._checkpoint(finished=False)

    def _unread(self, frame: pl.DataFrame) -> pl.DataFrame:
        """One with a known id and time but other bytes goes on, for the shard to judge."""
        new, differs = self._read.compare(_read_keys(frame), _read_contents(frame))
        lately = frame["occurred_at"].to_numpy() > self.shard.clock - (LATE_STOCK_DAYS - 1) * DAY
        return frame if new.all() else frame.filter(new | differs & lately)

    def enter(self, events: Events) -> None:
        """Apply what a person entered, without moving the clock. Publish its drafts, and save."""
        self.playback.apply(Record(events))
        self.store("recommendations", self.shard.recommend(most_stale=0))
        self._checkpoint(finished=True)

    def add_letters(self, letters: pl.DataFrame) -> None:
        """A letter is known by its content, so the same bad line in two files is one letter."""
        if not letters.height:
            return
        ids = []
        for payload in stable_hashes(letters["payload"]).tolist():
            ids.append(f"{payload}-{self._payloads[payload]}")
            self._payloads[payload] += 1
        self.refused.update(letters["reason"])
        self.store("dead_letters", letters.with_columns(letter_id=pl.Series(ids)))

    def store(self, table: str, frame: pl.DataFrame) -> None:
        self._storer.store(table, frame)

    def finish(self) -> None:
        """Publish a fresh draft for every store-item, and save."""
        model = self.shard.scoring.model_name
        if self._drafted != [self.shard.offset, model]:
            # In a record of its own, so that these versions are above any published before.
            self.playback.apply(Record())
            self.shard.redraft()
            self.shard.project()
            self._drafted = [self.shard.offset, model]
        while self.shard.waiting()[0]:
            self.store("recommendations", self.shard.recommend(INSERT_ROWS))
        self._checkpoint(finished=True)

    def store_all(self, outputs: dict[str, pl.DataFrame]) -> None:
        for table, frame in outputs.items():
            if table == "dead_letters":
                self.add_letters(frame)
            else:
                self.store(table, frame)

    def _checkpoint(self, finished: bool) -> None:
        self.store_all(self.playback.drain())
        self._storer.flush()
        self._save(finished)

    def _save(self, finished: bool) -> None:
        arrays = self.shard.export()
        for name, read in self._read_tables().items():
            arrays |= {name: read["key"], f"{name}.content": read["content"]}
        notes = {
            "pacer": asdict(self.playback.pacer),
            "drafted": self._drafted,
            "unfinished": None if finished else self._source,
        }
        self._folder.save(arrays, notes)
        self._saved_at = time.monotonic()

    def _read_tables(self) -> dict[str, Columns]:
        return {"read.recent": self._read.recent, "read.earlier": self._read.earlier}

    def _resume(self) -> None:
        if not (saved := self._folder.load()):
            return
        arrays, notes = saved
        for name, table in self._read_tables().items():
            keys = arrays.pop(name)
            table.load({"key": keys, "content": arrays.pop(f"{name}.content", np.zeros(len(keys)))})
        self.shard.restore(arrays)
        self.playback.pacer = replace(Pacer(**notes["pacer"]), mode=self.playback.pacer.mode)
        self._drafted = notes["drafted"]
        if notes["unfinished"] not in (None, self._source):
            # The killed run may have stored rows past its checkpoint; ours must outrank them.
            self.playback.apply(Record(), self.shard.offset + _OFFSETS_ABANDONED)


def _read_keys(frame: pl.DataFrame) -> Array:
    keys: Array = frame["key"].to_numpy() + frame["occurred_at"].to_numpy().view(np.uint64)
    return keys


def _read_contents(frame: pl.DataFrame) -> Array:
    """Unknown for an event that came from a table."""
    if not frame["raw"].count():
        return np.zeros(frame.height, np.uint16)
    hashes = np.maximum(stable_hashes(frame["raw"]).astype(np.uint16), 1)
    contents: Array = hashes * frame["raw"].is_not_null().to_numpy()
    return contents
