"""A shard's state as chunks and a manifest, so that a checkpoint rewrites only what changed."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from shelfcast.models.core.arrays import Array
from shelfcast.schemas import formats
from shelfcast.schemas.errors import ShelfcastError

CHUNK_BYTES = 512 * 1024
_CODEC = pa.Codec("lz4")
_THREADS = 4

Manifest = dict[str, Any]


def _slices(name: str, array: Array) -> Iterator[tuple[str, Array]]:
    data = array.reshape(-1).view(np.uint8)
    for index in range(math.ceil(len(data) / CHUNK_BYTES)):
        yield f"{name}/{index}", data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES]


def to_chunks(
    arrays: Mapping[str, Array], previous: Manifest | None = None
) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest (plain JSON), and by key the chunks that differ from `previous`.

    `manifest["chunks"]` maps every key to its content's hash; other keys can be deleted.
    """
    known = previous["chunks"] if previous else {}

    def read(name: str) -> list[tuple[str, str, bytes | None]]:
        found = []
        for key, data in _slices(name, np.ascontiguousarray(arrays[name])):
            digest = xxh3_64_hexdigest(data.data)
            same = digest == known.get(key)
            found.append((key, digest, None if same else _CODEC.compress(data, asbytes=True)))
        return found

    # The shard must hold still meanwhile. Hashing and compressing release the interpreter's lock.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as threads:
        chunks = list(chain.from_iterable(threads.map(read, arrays)))
    hashes = {key: digest for key, digest, _ in chunks}
    changed = {key: packed for key, _, packed in chunks if packed is not None}
    layout = {name: [array.dtype.str, list(array.shape)] for name, array in arrays.items()}
    return {"format": formats.CHUNKS.version, "arrays": layout, "chunks": hashes}, changed


def from_chunks(manifest: Manifest, read: Callable[[str], bytes]) -> dict[str, Array]:
    """The arrays again. `read` gives a key's chunk, or raises KeyError or OSError."""
    formats.CHUNKS.check(manifest["format"])
    arrays = {name: np.empty(shape, dtype) for name, (dtype, shape) in manifest["arrays"].items()}
    for name, array in arrays.items():
        for key, data in _slices(name, array):
            try:
                data[:] = np.frombuffer(_CODEC.decompress(read(key), len(data)), np.uint8)
                intact = xxh3_64_hexdigest(data.data) == manifest["chunks"][key]
            except (KeyError, OSError, ValueError):
                intact = False
            if not intact:
                raise ShelfcastError(
                    f"The checkpoint's chunk {key} is missing or damaged. "
                    "Restore it from a backup, or build the state again from history."
                )
    return arrays
