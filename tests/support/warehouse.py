"""Rows for the output tables, with plain values in every column that a test does not name."""

import json
from datetime import UTC, date, datetime
from typing import Literal, get_args, get_origin, get_type_hints

import polars as pl

from shelfcast.schemas.columnar import columns_of
from shelfcast.schemas.outputs import OUTPUT_TABLES

NOON = datetime(2024, 3, 5, 12, tzinfo=UTC)
TODAY = NOON.date()
PLAIN = {str: "x", bytes: b"", bool: False, int: 0, float: 0.0, date: TODAY, datetime: NOON}


def _plain(hint):
    return get_args(hint)[0] if get_origin(hint) is Literal else PLAIN.get(hint, [])


def frame_of(table, *rows):
    contract = OUTPUT_TABLES[table]
    plain = {
        name: None if type(None) in get_args(hint) else _plain(hint)
        for name, hint in get_type_hints(contract).items()
    }
    unknown = {name for row in rows for name in row} - set(plain)
    assert not unknown, f"{table} has no {unknown}"
    return pl.DataFrame([plain | row for row in rows], schema=columns_of(contract))


def store(warehouse, table, *rows):
    warehouse.insert(table, frame_of(table, *rows))


def select(warehouse, sql):
    """Rows as tuples of JSON values."""
    result = warehouse.query(sql, "JSONCompactEachRow")
    return [tuple(json.loads(line)) for line in result.splitlines()]


def empty(warehouse):
    for table in [*OUTPUT_TABLES, "latest_recommendations", "final_orders"]:
        warehouse.execute(f"TRUNCATE TABLE stored_{table}")
