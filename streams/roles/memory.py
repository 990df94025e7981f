"""A role keeps the memory that it frees while it is busy, and gives it back afterwards.

By default the allocators return each batch's memory, and the next batch pays for every page again.
"""

import ctypes
import os
import platform
import threading
import time

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -2, -3, -4, -8
# One heap serves all threads, since glibc gives back the end of no other on request.
_GLIBC = {_ARENA_MAX: 1, _TRIM_THRESHOLD: 2**30, _TOP_PAD: 32 * 2**20, _MMAP_THRESHOLD: 32 * 2**20}
# polars and embedded ClickHouse each have a jemalloc of their own.
_JEMALLOC_VARIABLES = ("_RJEM_MALLOC_CONF", "JE_MALLOC_CONF")
_JEMALLOC = "dirty_decay_ms:20000,oversize_threshold:0"
_LOOK_SECONDS = 0.5
_QUIET_SHARE_OF_A_CORE = 0.15
# CPU seconds of work after which memory goes back: once it is quiet, and in any case.
_SOME_WORK, _MUCH_WORK = 1, 60


def keep_freed_memory(role: str) -> None:
    """Call it before polars or pyarrow is imported, and before any thread has started."""
    # The updater's large blocks are its state. Those of the other roles are batches.
    large_batches = role != "updater"
    for name in _JEMALLOC_VARIABLES if large_batches else ():
        os.environ[name] = ",".join(filter(None, [os.environ.get(name), _JEMALLOC]))
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in (_GLIBC | ({_MMAP_MAX: 0} if large_batches else {})).items():
            libc.mallopt(option, value)
        threading.Thread(target=_give_back, args=(libc,), daemon=True).start()


def _give_back(libc: ctypes.CDLL) -> None:
    given_at = 0.0
    while True:
        before = time.process_time()
        time.sleep(_LOOK_SECONDS)
        now = time.process_time()
        is_quiet = now - before < _QUIET_SHARE_OF_A_CORE * _LOOK_SECONDS
        if now - given_at > (_SOME_WORK if is_quiet else _MUCH_WORK):
            libc.malloc_trim(0)
            given_at = now
