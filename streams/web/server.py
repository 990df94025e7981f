"""Serves the page with uvicorn, until SIGINT or SIGTERM."""

import socket
import threading
from contextlib import suppress
from pathlib import Path

import uvicorn

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.settings import Settings
from shelfcast.streams.warehouse.client import Warehouse, WarehouseUnavailable
from shelfcast.streams.web.access import Access
from shelfcast.streams.web.app import build_app, warm_up
from shelfcast.streams.web.source import Source

# Long enough for an entry that is on its way to Kafka.
_GRACE_SECONDS = 15


class PageServer:
    """Making one refuses what cannot work, and takes the port."""

    def __init__(self, directory: Path | None, host: str, port: int, access: Access) -> None:
        self._source, self._access = Source(directory), access
        with suppress(WarehouseUnavailable):  # The page says so, until it passes.
            with self._source.open() as warehouse:
                is_outdated = bool(warehouse.pending_migrations())
            # A service brings its own tables up to date, and a finished replay has nobody to.
            if is_outdated and (folder := self._source.replay_folder):
                with Warehouse.embedded(folder) as warehouse:
                    warehouse.migrate()
        if access.write and not self._source.replay_folder:
            Settings.load()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            raise ShelfcastError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Give another --port or --host."
            ) from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}/"

    def serve(self) -> None:
        threading.Thread(target=warm_up, args=[self._source], daemon=True).start()
        config = uvicorn.Config(
            build_app(self._source, self._access),
            log_level="warning",
            # Trust goes by the peer's true address, which no header may replace.
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        uvicorn.Server(config).run([self._socket])
