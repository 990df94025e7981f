"""A shard's state as chunks and a manifest, so that a checkpoint rewrites only what changed."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count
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
    manifest, pack = copy_chunks(arrays, previous, 0)
    return manifest, pack()


def copy_chunks(
    arrays: Mapping[str, Array], previous: Manifest | None, room: int
) -> tuple[Manifest, Callable[[], dict[str, bytes]]]:
    """The same, but about `room` bytes of the chunks are only copied. The function that gives the
    chunks compresses those, and the arrays may change before it is called."""
    known, copies = previous["chunks"] if previous else {}, count(1)
    changed: dict[str, bytes | Array] = {}

    def read(name: str) -> Iterator[tuple[str, str]]:
        for key, data in _slices(name, np.ascontiguousarray(arrays[name])):
            if (digest := xxh3_64_hexdigest(data.data)) != known.get(key):
                changed[key] = data.copy() if next(copies) * CHUNK_BYTES <= room else _packed(data)
            yield key, digest

    # The shard must hold still meanwhile. All of this work releases the interpreter's lock.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as threads:
        hashes = dict(chain.from_iterable(threads.map(lambda name: list(read(name)), arrays)))
    layout = {name: [array.dtype.str, list(array.shape)] for name, array in arrays.items()}
    manifest = {"format": formats.CHUNKS.version, "arrays": layout, "chunks": hashes}
    return manifest, lambda: {key: _packed(changed.pop(key)) for key in hashes if key in changed}


def _packed(chunk: bytes | Array) -> bytes:
    return chunk if isinstance(chunk, bytes) else bytes(_CODEC.compress(chunk, asbytes=True))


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
