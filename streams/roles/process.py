"""Runs one role as this process. Every fault ends it: recovery is always a restart."""

import faulthandler
import importlib
import logging
import os
import signal
import sys
import threading
import time
from typing import NoReturn

from confluent_kafka import KafkaException

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.access import check_access
from shelfcast.streams.kafka.clients import KafkaUnavailableError, denied, explained
from shelfcast.streams.kafka.topics import prepare_cluster
from shelfcast.streams.roles.health import Health, serve_health
from shelfcast.streams.roles.logs import start_logging
from shelfcast.streams.settings import Settings

logger = logging.getLogger(__name__)

# The codes of sysexits.h.
EXIT_RESTART = 75
EXIT_NEEDS_OPERATOR = 78
_ORPHAN_SECONDS = 10


def exit_for(error: BaseException) -> NoReturn:
    """Ends the process at once, from any thread. Nothing unconfirmed is counted on."""
    if isinstance(error, KafkaException):
        error = explained(error)
    elif (name := type(error).__name__).endswith("AuthorizationFailedError"):  # aiokafka's
        error = denied(name, str(error))
    passing, expected = isinstance(error, KafkaUnavailableError), isinstance(error, ShelfcastError)
    logger.error("%s", error, exc_info=None if expected else error)
    os._exit(EXIT_NEEDS_OPERATOR if expected and not passing else EXIT_RESTART)


def stop_on_signals(stopping: threading.Event) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())


def _watch(health: Health) -> None:
    while health.alive:
        time.sleep(0.5)
    exit_for(KafkaUnavailableError("No progress within SHELFCAST_STALL_SECONDS. Check Kafka."))


def _stop_with_parent(health: Health) -> None:
    os.read(sys.stdin.fileno(), 1)  # The parent holds the other end, however it dies.
    health.stopping.set()
    time.sleep(_ORPHAN_SECONDS)
    exit_for(KafkaUnavailableError("The supervising process is gone."))


def run_role(role: str, settings: Settings, supervised: bool = False) -> NoReturn:
    start_logging(role, settings.log_level)
    faulthandler.enable()  # A crash inside a C library would otherwise leave no trace.
    health = Health(role, settings.stall_seconds)
    stop_on_signals(health.stopping)
    for guard in [_watch, _stop_with_parent] if supervised else [_watch]:
        threading.Thread(target=guard, args=(health,), daemon=True).start()
    try:
        logger.info("Starting", extra={"health_port": serve_health(health, settings)})
        # Imported by name, so that each role loads only the libraries that it uses.
        module = importlib.import_module(f"{__package__}.{role}")
        cluster = prepare_cluster(settings)
        check_access(cluster, [role])
        module.run(cluster, health)
    except Exception as error:
        exit_for(error)
    logger.info("Stopped")
    os._exit(0)
