"""Runs several roles as child processes, and restarts those that fail."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

from shelfcast.streams.roles.logs import start_logging
from shelfcast.streams.roles.process import EXIT_NEEDS_OPERATOR, stop_on_signals
from shelfcast.streams.settings import Settings

logger = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 30
_STEADY_SECONDS = 30
_SHUTDOWN_SECONDS = 60


class Child:
    def __init__(self, role: str, variables: dict[str, str]) -> None:
        self.role, self._variables = role, variables
        self._pause = 0.0
        self._start()

    def _start(self) -> None:
        # -P keeps the working directory's files from shadowing installed modules.
        command = [sys.executable, "-P", "-m", "shelfcast.streams", "run", self.role, "--child"]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, env=os.environ | self._variables
        )
        self._started = time.monotonic()
        self._restart_at: float | None = None

    def keep_running(self) -> None:
        """Call it after a `poll`. It waits longer after each failure in quick succession."""
        now = time.monotonic()
        if self.process.returncode is None:
            return
        if self._restart_at is None:
            self.process.communicate()
            steady = now - self._started > _STEADY_SECONDS
            self._pause = 0.5 if steady else min(max(2 * self._pause, 0.5), _LONGEST_PAUSE_SECONDS)
            self._restart_at = now + self._pause
            details = {"child": self.role, "exit_code": self.process.returncode}
            logger.warning("Restarting %s in %.1f s", self.role, self._pause, extra=details)
        elif now >= self._restart_at:
            self._start()


def supervise(roles: Sequence[str], settings: Settings) -> int:
    """Blocks until a signal, or until ordering needs an operator. Returns the exit code."""
    start_logging("supervisor", settings.log_level)
    stopping = threading.Event()
    stop_on_signals(stopping)
    children = []
    for index, role in enumerate(roles):
        variables = {"SHELFCAST_SHADOW": str(settings.shadow)}
        if settings.health_port:
            variables["SHELFCAST_HEALTH_PORT"] = str(settings.health_port + index)
        children.append(Child(role, variables))

    code = 0
    while not code and not stopping.wait(0.2):
        for child in children:
            # Orders do not need the sink. It is started again until its fault is mended.
            if child.process.poll() == EXIT_NEEDS_OPERATOR and child.role != "sink":
                logger.error("Stopping all roles: %s needs an operator, see above", child.role)
                code = EXIT_NEEDS_OPERATOR
                break
            child.keep_running()
    _stop(children)
    return code


def _stop(children: list[Child]) -> None:
    deadline = time.monotonic() + _SHUTDOWN_SECONDS
    for child in children:
        child.process.terminate()
    for child in children:
        try:
            child.process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            child.process.kill()
