"""One JSON object a line on standard error."""

import json
import logging
import re
from datetime import UTC, datetime

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "data"}
_REPEAT_SECONDS = 30
# Faust logs under the module that subclasses it.
_LIBRARIES = (
    "asyncio",
    "faust",
    "mode",
    "aiokafka",
    "clickhouse_connect",
    "urllib3",
    f"{__package__}.agent",
)


class JsonFormatter(logging.Formatter):
    """Whatever a call passes as `extra` becomes fields."""

    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "pid": record.process,
            "logger": record.name,
            "message": record.getMessage(),
        } | {name: value for name, value in record.__dict__.items() if name not in _STANDARD}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


class RepeatFilter(logging.Filter):
    """During an outage the Kafka clients log each attempt to connect, many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[tuple[str, str]] = set()
        self._period = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(("aiokafka", "librdkafka")):
            return True
        if (period := record.created // _REPEAT_SECONDS) != self._period:
            self._period, self._seen = period, set()
        kind = (record.name, re.sub(r"\d+", "", record.getMessage()))
        is_new = kind not in self._seen
        self._seen.add(kind)
        return is_new


def start_logging(role: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(role))
    handler.addFilter(RepeatFilter())
    logging.basicConfig(level=level, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # Faust's timers warn whenever the worker's thread is busy for a second.
    logging.getLogger("mode.timers").setLevel(logging.ERROR)
    # Below this level they print whole requests, and those can hold credentials.
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
