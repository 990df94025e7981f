"""A wall clock that a test sets for its workers. It runs on at the usual speed from there."""

import os
import struct
import time
from datetime import UTC, datetime

_SITECUSTOMIZE = """
import mmap, os, struct, time

with open(os.path.join(os.path.dirname(__file__), "shift"), "rb") as file:
    shift = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
real = time.time_ns
time.time_ns = lambda: real() + struct.unpack("q", shift)[0]
time.time = lambda: time.time_ns() / 1e9
"""


class WallClock:
    """Python processes that start from now on read it. Brokers and the test itself do not."""

    def __init__(self, folder, monkeypatch, moment):
        folder.mkdir(parents=True)
        (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        self._file = folder / "shift"
        self._file.touch()
        self._shifts = []
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        self.set(moment)

    def set(self, moment):
        real = time.time()
        self._shifts.append((real, moment.timestamp() - real))
        with self._file.open("r+b") as file:
            file.write(struct.pack("q", round(self._shifts[-1][1] * 1e9)))

    def at(self, real):
        """What it showed at that real time, in seconds."""
        shift = next(shift for since, shift in reversed(self._shifts) if since <= real)
        return datetime.fromtimestamp(real + shift, UTC)

    def now(self):
        return self.at(time.time())
