"""Every name, type and code that reaches a disk. To renew: python -m tests.stored.schema"""

import json
from dataclasses import fields
from enum import IntEnum
from pathlib import Path

import numpy as np

from shelfcast.models.core.demand.evidence import EVIDENCE_SCHEMA
from shelfcast.models.core.log.events import logged_schema
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Tick
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state import codes
from shelfcast.schemas import formats
from shelfcast.schemas.events import EVENT_TYPES
from shelfcast.streams.kafka.checkpoints import Checkpoint
from shelfcast.streams.kafka.models import Activation

SNAPSHOT = Path(__file__).with_name("schema.json")


def _table(table):
    found = {"(per)": table.per.value}
    for column in table.declared.values():
        width = column.shape[: len(column.shape) - bool(column.fields)]
        fill = column.fill if np.ndim(column.fill) == 0 else "by place"
        for suffix in [f".{name}" for name in column.fields] or [""]:
            found[column.stored_as + suffix] = f"{column.dtype}{list(width) or ''}, {fill}"
    return found


def _columns(schema):
    return {name: str(dtype) for name, dtype in schema.items()}


def describe():
    enums = [e for e in vars(codes).values() if isinstance(e, type) and issubclass(e, IntEnum)]
    return {
        "formats": {n: f.version for n, f in vars(formats).items() if type(f) is formats.Format},
        "state": {table.stored_as: _table(table) for table in Shard().state.tables},
        "codes": {each.__name__: codes.by_name(each) for each in enums if len(each)},
        "log": {kind: _columns(logged_schema(kind)) for kind in EVENT_TYPES}
        | {"chain": _columns(EVIDENCE_SCHEMA)},
        "json": {
            each.__name__: sorted(field.name for field in fields(each))
            for each in (Tick, Pacer, Checkpoint, Activation)
        },
    }


if __name__ == "__main__":
    SNAPSHOT.write_text(json.dumps(describe(), indent=1, sort_keys=True) + "\n")
