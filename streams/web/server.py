"""Serves the page. It opens the database anew for each request and closes it again, so a page
left open does not keep `query` or `replay` out of an embedded one."""

import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.client import Warehouse, WarehouseUnavailable
from shelfcast.streams.web.page import dashboard, notice
from shelfcast.streams.web.results import Results
from shelfcast.streams.web.selection import Selection

_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_RETRY_SECONDS = 5


class PageServer(ThreadingHTTPServer):
    def __init__(self, directory: Path | None, host: str, port: int, names: Sequence[str]) -> None:
        self._directory = directory
        self._names = {"localhost", host.lower(), *map(str.lower, names)}
        self._one_at_a_time = threading.Lock()
        self._results = Results()
        self._refuse_what_cannot_work()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise ShelfcastError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Give another --port or --host."
            ) from None
        self.is_private = ip_address(self.socket.getsockname()[0]).is_loopback
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}/"

    def answer(self, host: str, target: str) -> tuple[HTTPStatus, str]:
        if not self._is_known(host):
            advice = "Start `shelfcast web` with --allow-name NAME to serve it under this name."
            return HTTPStatus.FORBIDDEN, notice("Unknown host name", advice)
        path, _, query = target.partition("?")
        if path == "/healthz":
            return HTTPStatus.OK, "ok\n"
        if path != "/":
            return HTTPStatus.NOT_FOUND, notice("No such page", "Everything is on the first one.")
        try:
            with self._one_at_a_time, self._open() as warehouse:
                return HTTPStatus.OK, dashboard(warehouse, Selection.parse(query), self._results)
        except WarehouseUnavailable as error:
            return HTTPStatus.SERVICE_UNAVAILABLE, notice("Waiting for the database", str(error))
        except ShelfcastError as error:
            return HTTPStatus.INTERNAL_SERVER_ERROR, notice("Cannot show the page", str(error))

    def _open(self) -> Warehouse:
        return Warehouse.open(self._directory, wait_seconds=3)

    def _refuse_what_cannot_work(self) -> None:
        with suppress(WarehouseUnavailable):  # The page says so, until it passes.
            self._open().close()

    def _is_known(self, host: str) -> bool:
        """Another site can point its own name at this address, and so read the page as its own."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ip_address(name) is not None
        except ValueError:
            return False


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30

    def do_GET(self) -> None:
        status, page = self.server.answer(self.headers.get("Host", "localhost"), self.path)
        body = page.encode()
        headers = _HEADERS | {"Content-Length": str(len(body))}
        if status == HTTPStatus.SERVICE_UNAVAILABLE:
            headers["Refresh"] = str(_RETRY_SECONDS)
        try:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The reader has moved on.

    def log_message(self, format: str, *arguments: object) -> None:
        """Errors are shown on the page itself."""
