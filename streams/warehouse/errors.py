"""Sorts ClickHouse's failures into those worth a retry and those that need a person."""

from collections.abc import Iterator
from contextlib import contextmanager

from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError
from urllib3.exceptions import HTTPError

from shelfcast.schemas.errors import ShelfcastError

_PASSING = {
    159,  # TIMEOUT_EXCEEDED
    202,  # TOO_MANY_SIMULTANEOUS_QUERIES
    209,  # SOCKET_TIMEOUT
    210,  # NETWORK_ERROR
    236,  # ABORTED
    241,  # MEMORY_LIMIT_EXCEEDED
    242,  # TABLE_IS_READ_ONLY
    243,  # NOT_ENOUGH_SPACE
    252,  # TOO_MANY_PARTS
    319,  # UNKNOWN_STATUS_OF_INSERT
    394,  # QUERY_WAS_CANCELLED
    999,  # KEEPER_EXCEPTION
}
_SIGN_IN = "Check SHELFCAST_CLICKHOUSE_USER and SHELFCAST_CLICKHOUSE_PASSWORD."
_ADVICE = {
    60: "`shelfcast query 'SHOW TABLES'` lists the tables; `shelfcast run` creates them.",
    81: "`shelfcast run` creates the database named in SHELFCAST_CLICKHOUSE_URL.",
    164: "`shelfcast query` changes nothing unless it is given --write.",
    192: _SIGN_IN,
    193: _SIGN_IN,
    194: _SIGN_IN,
    516: _SIGN_IN,
}


class WarehouseUnavailable(ShelfcastError):
    """ClickHouse is down, busy or in use. The same call is safe to repeat."""


@contextmanager
def translated(place: str) -> Iterator[None]:
    try:
        yield
    except (ClickHouseError, HTTPError) as error:
        code = getattr(error, "code", None)
        if code in _PASSING:
            raise WarehouseUnavailable(f"ClickHouse at {place} is overloaded: {error}") from error
        if code is None and isinstance(error, OperationalError | HTTPError):
            raise WarehouseUnavailable(
                f"ClickHouse at {place} does not answer. Check that it runs, and that "
                f"SHELFCAST_CLICKHOUSE_URL names its HTTP port. ({error})"
            ) from error
        raise ShelfcastError(f"{error} {_ADVICE.get(code or 0, '')}".strip()) from error
