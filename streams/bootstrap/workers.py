"""Processes that each work on one shard at a time. The first failure stops them all."""

import gc
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Self, TypeVar, cast

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.startup import prepare_process

_Result = TypeVar("_Result")
_UNCHANGED = "Nothing was installed, and the service's state is as it was."
_LESS_MEMORY = "Use fewer --workers, or more SHELFCAST_SHARDS so that each is smaller"


class Workers:
    """Should this process be killed, they end too."""

    def __init__(self, count: int) -> None:
        # Not forked: polars and librdkafka have threads.
        context = multiprocessing.get_context("spawn")
        self._processes: dict[Connection, BaseProcess] = {}
        threads = max((os.cpu_count() or 1) // count, 1)
        for _ in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, threads), daemon=True)
            process.start()
            theirs.close()
            self._processes[ours] = process

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for pipe, process in self._processes.items():
            process.kill()
            process.join()
            pipe.close()

    def map(
        self,
        function: Callable[..., _Result],
        tasks: Iterable[tuple[Any, ...]],
        report: Callable[[float, int | None], None],
    ) -> list[_Result]:
        """`function(*task, progress)` for each shard's task, which is made only when it is due.

        `report` gets how many shards' worth is done, and as each one ends, how many have.
        """
        waiting, busy = enumerate(tasks), dict[Connection, int]()
        shares, results = dict[int, float](), dict[int, _Result]()

        def give_work(pipe: Connection) -> None:
            if task := next(waiting, None):
                busy[pipe], arguments = task
                with self._watched(pipe, busy[pipe]):
                    pipe.send((function, arguments))

        for pipe in self._processes:
            give_work(pipe)
        while busy:
            for pipe in cast(list[Connection], wait(list(busy))):
                with self._watched(pipe, number := busy[pipe]):
                    kind, value = pipe.recv()
                if kind == "failed":
                    raise ShelfcastError(f"{value}\nShard {number} failed. {_UNCHANGED}")
                shares[number] = min(max(value, 0), 1) if kind == "progress" else 1
                if kind == "done":
                    results[busy.pop(pipe)] = value
                    give_work(pipe)
                report(sum(shares.values()), len(results) if kind == "done" else None)
        return [results[number] for number in range(len(results))]

    @contextmanager
    def _watched(self, pipe: Connection, number: int) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            process = self._processes[pipe]
            process.join(10)
            code = process.exitcode or 0
            end = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
            if code == -signal.SIGKILL:
                end += f", as happens when memory runs out. {_LESS_MEMORY}"
            raise ShelfcastError(f"The worker for shard {number} {end}. {_UNCHANGED}") from None


def _serve(pipe: Connection, threads: int) -> None:
    # Before polars is imported, which the first task does.
    os.environ.setdefault("POLARS_MAX_THREADS", str(threads))
    prepare_process(makes_arrow_arrays=True)
    # Ctrl-C reaches every process, and the parent answers for all.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):  # The parent has gone.
        while True:
            pipe.send(_outcome(pipe, *pipe.recv()))
            gc.collect()  # A shard's parts refer to each other.


def _outcome(
    pipe: Connection, function: Callable[..., object], arguments: tuple[Any, ...]
) -> tuple[str, object]:
    try:
        return "done", function(*arguments, lambda share: pipe.send(("progress", share)))
    except (ShelfcastError, OSError) as error:
        return "failed", str(error)
    except MemoryError:
        return "failed", f"A worker ran out of memory. {_LESS_MEMORY}."
    except Exception:
        return "failed", traceback.format_exc()


def _end_with_parent() -> None:
    cast(BaseProcess, multiprocessing.parent_process()).join()
    os._exit(1)
