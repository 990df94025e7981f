"""Opens clickhouse-connect on chdb, which admits one process to a folder at a time.

A process that is waiting to get in holds a lock on the folder. That tells a long-lived holder to
step out, and keeps it from stepping back in ahead of the one that waited.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import clickhouse_connect
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ProgrammingError

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.errors import WarehouseUnavailable


def database_in(directory: Path) -> Path:
    return directory.resolve() / "clickhouse"


def open_embedded(directory: Path, create: bool, wait_seconds: float) -> Client:
    path = database_in(directory)
    if "?" in str(path):
        raise ShelfcastError(f"Embedded ClickHouse cannot use {directory}: its path holds a '?'.")
    if create:
        path.mkdir(parents=True, exist_ok=True)
    elif not path.is_dir():
        raise ShelfcastError(
            f"{directory} holds no database. Name the folder that `shelfcast replay --out` or "
            "`shelfcast demo` wrote."
        )
    deadline = time.monotonic() + wait_seconds
    with _handle(path) as handle:
        while not (_take_next_turn(handle) and (client := _try_to_open(path))):
            if time.monotonic() >= deadline:
                raise WarehouseUnavailable(
                    f"Another process is using {directory}, and an embedded database admits one "
                    "at a time. Try again when it has finished."
                )
            time.sleep(0.05)
    return client


def is_waited_for(directory: Path) -> bool:
    with _handle(database_in(directory)) as handle:
        return not _take_next_turn(handle)


@contextmanager
def _handle(path: Path) -> Iterator[int]:
    handle = os.open(path, os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)


def _take_next_turn(handle: int) -> bool:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _try_to_open(path: Path) -> Client | None:
    try:
        return clickhouse_connect.get_client(interface="chdb", path=str(path))
    except ProgrammingError as error:
        if "Cannot lock file" in str(error):
            return None
        raise
