"""JSON messages as nested columns, holding only the paths that a mapping reads, all as text."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json, to_json

from shelfcast.models.core.log.scanner import SCAN_FROM, Node, Scanner
from shelfcast.models.core.log.scanning import LIST, NULLABLE, RECORD, SPELLED, TEXT
from shelfcast.schemas.fields import MAX_MESSAGE_BYTES

MAX_PATH_STEPS = 12
EACH = -1
# Keys, and places in lists. EACH stands for every place.
Steps = tuple[str | int, ...]

_STEP = re.compile(r"\.([^.\[\]]+)|\['([^']+)'\]|\[([0-9]{1,3})\]")
# One bad message makes its block take the slow way.
_BLOCK_MESSAGES = 1_000


def parse_path(text: str, base: Steps = (), top: Steps = ()) -> Steps:
    """`a.b[0]['c.d']`, from `base`, or after `$` from `top`. Raises ValueError."""
    if re.match(r"\$[.\[]", text):
        base, text = top, text[1:]
    elif not text.startswith("["):
        text = "." + text
    if _STEP.sub("", text):
        raise ValueError("is not a path such as a.b[0].c")
    steps = (*base, *(int(n) if n else key or quoted for key, quoted, n in _STEP.findall(text)))
    if len(steps) > MAX_PATH_STEPS:
        raise ValueError(f"is more than {MAX_PATH_STEPS} levels deep")
    return steps


@dataclass
class Shape:
    """An object with these `members`, a list of `entries`, or else a single value."""

    members: dict[str, "Shape"] = field(default_factory=dict)
    entries: "Shape | None" = None

    def add(self, steps: Steps) -> None:
        """Raises ValueError."""
        shape = self
        for step in steps:
            if shape.entries if isinstance(step, str) else shape.members:
                raise ValueError("reads as an object what another path reads as a list")
            if isinstance(step, str):
                shape = shape.members.setdefault(step, Shape())
            else:
                shape.entries = shape.entries or Shape()
                shape = shape.entries

    @property
    def size(self) -> int:
        return 1 + sum(each.size for each in (*self.members.values(), self.entries) if each)

    @cached_property
    def dtype(self) -> pl.DataType:
        if self.members:
            return pl.Struct({name: each.dtype for name, each in self.members.items()})
        return pl.List(self.entries.dtype) if self.entries else pl.String()

    @cached_property
    def scanner(self) -> Scanner:
        root = replace(self._node(""), traits=0)
        return Scanner(root, {name: each.dtype for name, each in self.members.items()})

    def _node(self, name: str) -> Node:
        members = [each._node(key) for key, each in self.members.items()]
        if members:
            return Node(RECORD, NULLABLE, members=members, name=name)
        if self.entries:
            return Node(LIST, NULLABLE, members=[self.entries._node("")], name=name)
        return Node(TEXT, NULLABLE | SPELLED, name=name)

    def fit(self, value: Any) -> Any:
        """In this shape. A list of one may come as its entry, as it does from XML."""
        if self.members:
            if not isinstance(value, dict):
                return None
            return {key: each.fit(value[key]) for key, each in self.members.items() if key in value}
        if self.entries and value is not None:
            return [
                self.entries.fit(each) for each in (value if isinstance(value, list) else [value])
            ]
        return (
            to_json(value, inf_nan_mode="strings").decode()
            if isinstance(value, dict | list)
            else value
        )


def decode(messages: pl.Series, shape: Shape) -> tuple[pl.Series, dict[int, str]]:
    """A document for each message, null for `null`, and why some could not be read."""
    if len(messages) < SCAN_FROM or not shape.members:
        return _decode_any(messages, shape)
    plain = shape.scanner.read(messages.to_list(), MAX_MESSAGE_BYTES)
    documents = plain.frame.to_struct("document")
    if len(documents) == len(messages):
        return documents, {}
    others = np.delete(np.arange(len(messages)), plain.taken)
    rest, faults = _decode_any(messages.gather(others), shape)
    order = np.argsort(np.concatenate([plain.taken, others]))
    faults = {int(others[place]): reason for place, reason in faults.items()}
    return pl.concat([documents, rest], rechunk=True).gather(order), faults


def _decode_any(messages: pl.Series, shape: Shape) -> tuple[pl.Series, dict[int, str]]:
    # Polars joins the messages into one array, so two broken ones could pass for two others.
    # Each is therefore wrapped with a mark that no sender can know.
    mark = secrets.token_hex(4)
    dtype = pl.Struct({"document": shape.dtype, mark: pl.Boolean})

    def read(block: pl.Series) -> pl.Series | None:
        try:
            wrapped = '{"document":' + block.cast(pl.String) + f',"{mark}":true}}'
            found = wrapped.str.json_decode(dtype)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None
        whole = found.struct.field(mark).count() == len(found) == len(block)
        return found.struct.field("document") if whole else None

    blocks, faults = [pl.Series("document", dtype=shape.dtype)], dict[int, str]()
    for start in range(0, len(messages), _BLOCK_MESSAGES):
        block = messages.slice(start, _BLOCK_MESSAGES)
        documents = None if (block.bin.size() > MAX_MESSAGE_BYTES).any() else read(block)
        if documents is None:
            fitted, unread = _fitted(block.to_list(), shape)
            faults |= {start + place: reason for place, reason in unread.items()}
            if (documents := read(pl.Series(fitted))) is None:
                singles = [read(pl.Series([each])) for each in fitted]
                odd = [start + place for place, each in enumerate(singles) if each is None]
                faults |= dict.fromkeys(odd, "Input holds a number that is out of range")
                nothing = blocks[0].clear(1)
                documents = pl.concat([nothing if each is None else each for each in singles])
        blocks.append(documents)
    return pl.concat(blocks, rechunk=True), faults


def _fitted(messages: Sequence[bytes], shape: Shape) -> tuple[list[bytes], dict[int, str]]:
    fitted, faults = [], {}
    for place, message in enumerate(messages):
        document = None
        if len(message) > MAX_MESSAGE_BYTES:
            faults[place] = f"Longer than {MAX_MESSAGE_BYTES:,} bytes"
        else:
            try:
                document = from_json(message, allow_inf_nan=False)
            except ValueError as error:
                faults[place] = f"Invalid JSON: {str(error).partition(' at line')[0]}"
        if not isinstance(document, dict | None):
            faults[place] = "Input should be an object"
        fitted.append(to_json(shape.fit(document), inf_nan_mode="strings"))
    return fitted, faults
