"""Tables as the named arrays that a checkpoint holds, and back."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.migrations import migrate
from shelfcast.schemas import formats
from shelfcast.schemas.errors import ShelfcastError

_FORMAT_KEY = "header.format"


def _views(table: Columns, column: Column, values: Array) -> Iterator[tuple[str, Array]]:
    key = f"{table.stored_as}.{column.stored_as}"
    if not column.fields:
        yield key, values
    for place, field in enumerate(column.fields):
        yield f"{key}.{field}", values[..., place]


def export_tables(tables: Iterable[Columns]) -> dict[str, Array]:
    """Views of the tables, and the format's version."""
    arrays: dict[str, Array] = {_FORMAT_KEY: np.array([formats.STATE.version], np.int32)}
    for table in tables:
        for name, column in table.declared.items():
            arrays.update(_views(table, column, table[name]))
    return arrays


def restore_tables(tables: list[Columns], arrays: Mapping[str, Array]) -> None:
    """Adopt writable arrays of any release up to this one, into new tables.

    What they lack keeps its fill value. What they hold and no table declares is refused, since
    going on would lose it.
    """
    saved = dict(arrays)
    saved = migrate(saved, formats.STATE.check(int(saved.pop(_FORMAT_KEY)[0])))
    declared = export_tables(tables)
    if unknown := sorted(saved.keys() - declared.keys()):
        raise formats.NewerReleaseError(f"The saved state holds the unknown field {unknown[0]}")
    for key, values in saved.items():
        found, wanted = ((str(a.dtype), a.shape[1:]) for a in (values, declared[key]))
        if found != wanted:
            raise ShelfcastError(
                f"The saved state holds {key} as {found}, and this release needs {wanted}. "
                "Run the release that wrote it, or a later one."
            )
    for table in tables:
        _restore(table, saved)


def _restore(table: Columns, saved: Mapping[str, Array]) -> None:
    columns = {}
    for name, column in table.declared.items():
        found = [saved.get(key) for key, _ in _views(table, column, table[name])]
        if not (present := [values for values in found if values is not None]):
            continue
        if column.fields:
            unstated = np.full_like(present[0], column.fill)
            columns[name] = np.stack([unstated if v is None else v for v in found], axis=-1)
        else:
            columns[name] = present[0]
    if columns:
        table.load(columns)
