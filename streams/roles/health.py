"""A role's liveness, readiness and metrics over HTTP."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.roles import metrics
from shelfcast.streams.settings import Settings

FIRST_PORT = 9460


class Health:
    """What a role tells the outside. It calls `beat` whenever it has progressed or has no work."""

    def __init__(self, role: str, stall_seconds: float) -> None:
        self.ready = False
        self.stopping = threading.Event()
        self._stall_seconds = stall_seconds
        self.beat()
        metrics.READY.labels(role).set_function(lambda: self.serving)

    def beat(self) -> None:
        self._last_beat = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._last_beat < self._stall_seconds

    @property
    def serving(self) -> bool:
        return self.ready and self.alive and not self.stopping.is_set()


def serve_health(health: Health, settings: Settings) -> int:
    """Answers from a thread of its own, and returns the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            checks = {"/healthz": health.alive, "/readyz": health.serving}
            if path == "/metrics":
                status, body = 200, generate_latest()
            elif path in checks:
                status, body = (200, b"ok\n") if checks[path] else (503, b"no\n")
            else:
                status, body = 404, b"Try /healthz, /readyz or /metrics.\n"
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: object) -> None:
            """Probes would fill the log."""

    fixed = settings.health_port
    for port in range(FIRST_PORT, FIRST_PORT + 200) if fixed is None else [fixed]:
        try:
            server = ThreadingHTTPServer((settings.health_host, port), Handler)
        except OSError as error:
            failure = error
            continue
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.server_port
    raise ShelfcastError(
        f"Cannot serve health checks on {settings.health_host}:{port}: {failure.strerror}. "
        "Change SHELFCAST_HEALTH_PORT, or unset it to take the first free port."
    )
