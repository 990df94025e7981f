"""Sorts ClickHouse's failures into those worth a retry and those that need a person."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError
from urllib3.exceptions import HTTPError

from shelfcast.schemas.errors import ShelfcastError

PASSING = {
    3: "UNEXPECTED_END_OF_FILE",
    32: "ATTEMPT_TO_READ_AFTER_EOF",
    159: "TIMEOUT_EXCEEDED",
    173: "CANNOT_ALLOCATE_MEMORY",
    198: "DNS_ERROR",
    201: "QUOTA_EXCEEDED",
    202: "TOO_MANY_SIMULTANEOUS_QUERIES",
    203: "NO_FREE_CONNECTION",
    209: "SOCKET_TIMEOUT",
    210: "NETWORK_ERROR",
    225: "NO_ZOOKEEPER",
    236: "ABORTED",
    241: "MEMORY_LIMIT_EXCEEDED",
    242: "TABLE_IS_READ_ONLY",
    243: "NOT_ENOUGH_SPACE",
    244: "UNEXPECTED_ZOOKEEPER_ERROR",
    252: "TOO_MANY_PARTS",
    254: "NO_ACTIVE_REPLICAS",
    279: "ALL_CONNECTION_TRIES_FAILED",
    285: "TOO_FEW_LIVE_REPLICAS",
    286: "UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE",
    289: "REPLICA_IS_NOT_IN_QUORUM",
    319: "UNKNOWN_STATUS_OF_INSERT",
    369: "ALL_REPLICAS_ARE_STALE",
    394: "QUERY_WAS_CANCELLED",
    439: "CANNOT_SCHEDULE_TASK",
    473: "DEADLOCK_AVOIDED",
    499: "S3_ERROR",
    517: "CANNOT_ASSIGN_ALTER",
    667: "NOT_INITIALIZED",
    745: "SERVER_OVERLOADED",
    999: "KEEPER_EXCEPTION",
}
# What a proxy or a load balancer answers for a server that is away, with no ClickHouse code.
_PASSING_STATUS = re.compile(r"HTTP status (5\d\d|408|425|429)\b")
SINK_GRANTS = "CREATE, ALTER, DROP TABLE, DROP VIEW, INSERT, SELECT"
_SIGN_IN = "Check SHELFCAST_CLICKHOUSE_USER and SHELFCAST_CLICKHOUSE_PASSWORD."
_ADVICE = {
    60: "`shelfcast query 'SHOW TABLES'` lists the tables; `shelfcast run` creates them.",
    81: "`shelfcast run` creates the database named in SHELFCAST_CLICKHOUSE_URL.",
    164: "`shelfcast query` changes nothing unless it is given --write.",
    192: _SIGN_IN,
    193: _SIGN_IN,
    194: _SIGN_IN,
    497: f"On its database the sink needs {SINK_GRANTS}. The other commands need SELECT.",
    516: _SIGN_IN,
}


class WarehouseUnavailable(ShelfcastError):
    """ClickHouse is down, busy or in use. The same call is safe to repeat."""


class WarehouseFailed(ShelfcastError):
    """A failure that is not known to pass or to need a person. The sink tries again."""


@contextmanager
def translated(place: str) -> Iterator[None]:
    try:
        yield
    except (ClickHouseError, HTTPError) as error:
        code = getattr(error, "code", None)
        if code in PASSING:
            raise WarehouseUnavailable(f"ClickHouse at {place} is overloaded: {error}") from error
        silent = isinstance(error, OperationalError | HTTPError)
        if code is None and (silent or _PASSING_STATUS.search(str(error))):
            raise WarehouseUnavailable(
                f"ClickHouse at {place} does not answer. Check that it runs, and that "
                f"SHELFCAST_CLICKHOUSE_URL names its HTTP port. ({error})"
            ) from error
        if code in _ADVICE:
            raise ShelfcastError(f"{error} {_ADVICE[code]}") from error
        raise WarehouseFailed(str(error)) from error
