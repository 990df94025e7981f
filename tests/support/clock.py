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
    """Python processes that have `variables` in their environment read it. Brokers do not."""

    def __init__(self, folder, moment):
        folder.mkdir(parents=True)
        (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        self._file = folder / "shift"
        self._file.touch()
        paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
        self.variables = {"PYTHONPATH": os.pathsep.join(paths)}
        self.set(moment)

    def set(self, moment):
        self.shift = moment.timestamp() - time.time()
        with self._file.open("r+b") as file:
            file.write(struct.pack("q", round(self.shift * 1e9)))

    def now(self):
        return datetime.fromtimestamp(time.time() + self.shift, UTC)
