"""Frames that wait on disk by a number, to be read again in another order."""

import io
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Self

import polars as pl

from shelfcast.schemas.errors import ShelfcastError


class Spill:
    """Its file has no name, so it goes when the process does, however that ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._blocks: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
        self.rows: Counter[int] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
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
            try:
                start = self._file.seek(0, io.SEEK_END)
                self._blocks[table, key].append((start, self._file.write(block.getbuffer())))
            except OSError as error:
                raise ShelfcastError(
                    f"A large history is sorted in {tempfile.gettempdir()}, which failed: "
                    f"{error.strerror}. Set TMPDIR to a folder with more room."
                ) from None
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
        frames = []
        for number in numbers:
            for start, length in self._blocks.get((table, number), ()):
                self._file.seek(start)
                frames.append(pl.read_ipc(io.BytesIO(self._file.read(length))))
        return frames


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy to keep. A few rows of a large frame otherwise hold on to all of its text."""
    return pl.DataFrame(frame.to_arrow(compat_level=pl.CompatLevel.oldest()))
