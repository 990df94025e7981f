"""Frames that wait on disk by a number, to be read again in another order."""

import io
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

import polars as pl

from shelfcast.schemas.errors import ShelfcastError


@contextmanager
def temporary_writes() -> Iterator[None]:
    """Says what to do when the disk is full."""
    try:
        yield
    except OSError as error:
        raise ShelfcastError(
            f"Writing temporary files in {tempfile.gettempdir()} failed: "
            f"{error.strerror}. Set TMPDIR to a folder with more room."
        ) from None


@dataclass(frozen=True)
class Blocks:
    """Where some frames lie in a spill's named file, for another process to read."""

    path: str
    places: list[tuple[str, int, int]]

    def __iter__(self) -> Iterator[tuple[str, pl.DataFrame]]:
        with Path(self.path).open("rb") as file:
            for table, start, length in self.places:
                yield table, _read_block(file, start, length)


class Spill:
    """Without `path` its file has no name, so it goes when the process does, however that ends."""

    def __init__(self, path: Path | None = None) -> None:
        self._file = path.open("w+b") if path else tempfile.TemporaryFile()  # noqa: SIM115
        self._blocks: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
        self.rows: Counter[int] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with temporary_writes():
            self._file.close()

    def clear(self) -> None:
        self._file.truncate(0)
        self._blocks.clear()
        self.rows.clear()

    def add(self, table: str, frame: pl.DataFrame, number: pl.Expr) -> None:
        groups = frame.with_columns(number.alias("(number)")).partition_by(
            "(number)", as_dict=True, include_key=False
        )
        for (key,), rows in groups.items():
            block = io.BytesIO()
            # The older layout holds only these rows' own text.
            rows.write_ipc(block, compression="lz4", compat_level=pl.CompatLevel.oldest())
            with temporary_writes():
                start = self._file.seek(0, io.SEEK_END)
                self._blocks[table, key].append((start, self._file.write(block.getbuffer())))
            self.rows[key] += rows.height

    def groups(self, most_rows: int) -> Iterator[list[int]]:
        """The numbers in order, in groups of up to so many rows, or of one number."""
        group: list[int] = []
        size = 0
        for number, rows in sorted(self.rows.items()):
            if group and size + rows > most_rows:
                yield group
                group, size = [], 0
            group, size = [*group, number], size + rows
        if group:
            yield group

    def read(self, table: str, numbers: Iterable[int]) -> list[pl.DataFrame]:
        places = (place for number in numbers for place in self._blocks.get((table, number), ()))
        return [_read_block(self._file, *place) for place in places]

    def blocks(self, number: int) -> Blocks:
        own = ((table, places) for (table, key), places in self._blocks.items() if key == number)
        return Blocks(self._file.name, [(table, *at) for table, places in own for at in places])


def _read_block(file: IO[bytes], start: int, length: int) -> pl.DataFrame:
    file.seek(start)
    return pl.read_ipc(io.BytesIO(file.read(length)))


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy to keep. A few rows of a large frame otherwise hold on to all of its text."""
    return pl.DataFrame(frame.to_arrow(compat_level=pl.CompatLevel.oldest()))
