"""Rows as the body of an insert, made while it is sent.

A body made whole is copied several times on its way, each time into fresh memory, which costs more
than ClickHouse's own work.
"""

import io
from collections.abc import Generator

import pyarrow as pa

_ROWS_AT_ONCE = 16_384


def arrow_stream(rows: pa.Table, compression: str | None) -> Generator[bytes, None, None]:
    """In ClickHouse's format ArrowStream. `compression` is the one that the server takes."""
    codec = compression if compression in ("lz4", "zstd") else None
    written = io.BytesIO()
    with pa.ipc.new_stream(
        written, rows.schema, options=pa.ipc.IpcWriteOptions(compression=codec)
    ) as writer:
        for batch in rows.to_batches(_ROWS_AT_ONCE):
            writer.write_batch(batch)
            yield written.getvalue()
            written.seek(0)
            written.truncate()
    yield written.getvalue()
