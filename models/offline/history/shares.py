"""A history split by shard, so that each of several processes reads only its own stores."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from shelfcast.models.core.log.routing import shard_of
from shelfcast.models.offline.history import folder
from shelfcast.models.offline.history.folder import BY_STORE_ITEM, Parts, read_parts, with_pieces
from shelfcast.models.offline.history.sheet import Sheet
from shelfcast.models.offline.history.spill import Blocks, Spill
from shelfcast.schemas.history import TABLES, History


@dataclass(frozen=True)
class Share:
    """One shard's rows and those for the whole chain, with every store. It can be pickled."""

    outline: History
    blocks: Blocks
    sheets: dict[str, Sheet]

    @contextmanager
    def opened(self) -> Iterator[Parts]:
        """A share that is itself large is sorted on disk, as `open_history` would."""
        held: dict[str, list[pl.DataFrame]] = {}
        rows = 0
        with Spill() as spill:

            def move_to_disk() -> None:
                while held:
                    name, pieces = held.popitem()
                    spill.add(name, pl.concat(pieces, how="diagonal"), BY_STORE_ITEM)

            for name, piece in self.blocks:
                held.setdefault(name, []).append(piece)
                if (rows := rows + piece.height) > folder.PART_ROWS:
                    move_to_disk()
                    rows = 0
            if spill.rows:
                move_to_disk()
                yield Parts(self.outline, spill, self.sheets)
            else:
                yield Parts(with_pieces(self.outline, held, self.sheets))


def split_history(path: Path, shards: int, file: Path) -> tuple[History, Iterator[Share]]:
    """The outline of the whole, and each shard's share in turn. Large tables wait in `file`."""
    with Spill(file) as spill:
        parts = read_parts(path, spill, lambda piece: _homes(piece, shards))
    whole = parts.outline

    def shares() -> Iterator[Share]:
        tables = {name: getattr(whole, name) for name in TABLES if name != "stores"}
        own = {name: by_shard(frame, shards) for name, frame in tables.items()}
        for number in range(shards):
            rows = {name: next(frames) for name, frames in own.items()}
            outline = replace(whole, whole=whole.store_days, **rows)  # type: ignore[arg-type]
            yield Share(outline, spill.blocks(number), parts.sheets or {})

    return whole, shares()


def by_shard(frame: pl.DataFrame, shards: int) -> Iterator[pl.DataFrame]:
    """Each shard's rows in turn, with the rows that name no store."""
    homes = frame.select(_homes(frame, shards)).to_series()
    for number in range(shards):
        yield frame.filter((homes == number).fill_null(True))


def _homes(frame: pl.DataFrame, shards: int) -> pl.Expr:
    stores = frame["store_id"].unique().drop_nulls()
    homes = pl.Series(shard_of(stores, shards))
    return pl.col("store_id").replace_strict(stores, homes, default=None, return_dtype=pl.Int32)
