"""Reading an events file: JSON Lines, one event a line."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shelfcast.schemas.errors import ShelfcastError

_BATCH_BYTES = 8 * 1024 * 1024
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")


@dataclass(frozen=True)
class Batch:
    messages: list[bytes]
    line_numbers: list[int]
    bytes_read: int


def read_batches(path: Path) -> Iterator[Batch]:
    """Lines that are not blank. The same file always gives the same batches."""
    if path.suffix.lower() in _TABLE_SUFFIXES:
        raise ShelfcastError(
            f"{path} is one table. Put it in a folder as sales{path.suffix} or "
            f"lines{path.suffix}, and name the folder."
        )
    with path.open("rb") as file:
        lines_read = bytes_read = 0
        while lines := file.readlines(_BATCH_BYTES):
            bytes_read += sum(map(len, lines))
            if not lines_read:
                lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
                _check_is_json_lines(path, lines[0])
            numbered = [
                (n, text) for n, line in enumerate(lines, lines_read + 1) if (text := line.strip())
            ]
            lines_read += len(lines)
            yield Batch([text for _, text in numbered], [n for n, _ in numbered], bytes_read)


def _check_is_json_lines(path: Path, first_line: bytes) -> None:
    opening = first_line.strip()
    if b"\0" in opening[:64] or opening == b"{" or opening.startswith(b"["):
        raise ShelfcastError(
            f"{path} is not JSON Lines. Save it as uncompressed UTF-8 with one event on each line."
        )
