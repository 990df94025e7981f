"""Encodes and writes a worker's outputs on a thread of their own, while the next are worked out."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

# Beyond so many waiting jobs the worker waits too, which bounds their memory.
_MOST_WAITING = 8


def handed_over(frame: pl.DataFrame) -> pl.DataFrame:
    """The same data for a job. Two threads on one frame object can deadlock: polars holds its lock
    while it waits for the interpreter's, and the other way round."""
    return frame.clone()


class Sender:
    """Jobs run in the order given, and none runs after one has failed. So an output may count on
    those before it."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="sender")
        self._jobs: deque[Future[None]] = deque()

    def send(self, job: Callable[[], None]) -> Future[None]:
        earlier = self._jobs[-1] if self.waiting(_MOST_WAITING - 1) else None

        def run() -> None:
            if earlier:
                earlier.result()
            job()

        self._jobs.append(self._thread.submit(run))
        return self._jobs[-1]

    def waiting(self, most: int = _MOST_WAITING) -> int:
        """How many jobs are unfinished, once that is at most `most`. Raises if any has failed."""
        while self._jobs and (len(self._jobs) > most or self._jobs[0].done()):
            self._jobs[0].result()
            self._jobs.popleft()
        return len(self._jobs)

    def finish(self) -> None:
        self.waiting(0)
