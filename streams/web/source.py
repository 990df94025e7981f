"""Where the page's data is."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.web.kept import Kept

_LINGER_SECONDS = 300


class Source:
    """The database is opened for each request, so `query` and `replay` can have an embedded one."""

    def __init__(self, directory: Path | None) -> None:
        self._directory, self.kept = directory, Kept()
        self._lingering, self._linger_until = threading.Lock(), 0.0

    def open(self) -> Warehouse:
        return Warehouse.open(self._directory, wait_seconds=3)

    @property
    def replay_folder(self) -> Path | None:
        """Its clock stands where its data ends. A service's database has no state beside it."""
        has_state = self._directory and (self._directory / "state" / "checkpoint.json").exists()
        return self._directory if has_state else None

    def linger(self) -> None:
        """Keeps a folder's engine running for the next request, until another process wants it.

        Starting it on a large chain takes as long as building a page.
        """
        self._linger_until = time.monotonic() + _LINGER_SECONDS
        if self._directory and self._lingering.acquire(blocking=False):
            threading.Thread(target=self._stay_open, daemon=True).start()

    def _stay_open(self) -> None:
        try:
            with suppress(ShelfcastError, OSError), self.open() as warehouse:
                while time.monotonic() < self._linger_until and not warehouse.is_wanted:
                    time.sleep(0.1)
        finally:
            self._lingering.release()
