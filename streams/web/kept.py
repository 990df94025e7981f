"""Sums over a whole large chain. They take seconds, so no reader waits for them."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

# A sum rests this many times as long as it took, so it loads ClickHouse a tenth of the time.
_REST = 9
_FIRST_WAIT_SECONDS = 0.1


class NotYet(Exception):
    """The first result is still on its way."""


@dataclass(frozen=True)
class _Result:
    value: Any
    stamp: object
    began: float
    renew_from: float


class Kept:
    """Gives the last result at once, and renews it in the background when its data has changed."""

    def __init__(self) -> None:
        self._results: dict[object, _Result] = {}
        self._running: dict[object, Future[_Result]] = {}
        self._lock = threading.Lock()

    def get(self, key: object, stamp: object, compute: Callable[[], Any]) -> tuple[Any, float]:
        """The value, and by how many seconds it may be behind. Raises what `compute` raised."""
        with self._lock:
            if key in self._running and self._running[key].done():
                self._results[key] = self._running.pop(key).result()
            last = self._results.get(key)
            is_due = not last or (last.stamp != stamp and time.monotonic() >= last.renew_from)
            if is_due and key not in self._running:
                self._running[key] = _start(stamp, compute)
            running = [] if last else [self._running[key]]
        if last:
            return last.value, 0 if last.stamp == stamp else time.monotonic() - last.began
        if wait(running, _FIRST_WAIT_SECONDS).not_done:
            raise NotYet
        return self.get(key, stamp, compute)


def _start(stamp: object, compute: Callable[[], Any]) -> Future[_Result]:
    future: Future[_Result] = Future()

    def work() -> None:
        began = time.monotonic()
        try:
            value = compute()
        except Exception as error:
            future.set_exception(error)
        else:
            ended = time.monotonic()
            future.set_result(_Result(value, stamp, began, ended + _REST * (ended - began)))

    # Not an executor's thread, which would hold up the process's end.
    threading.Thread(target=work, daemon=True).start()
    return future
