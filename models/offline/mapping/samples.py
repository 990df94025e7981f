"""What a mapping makes of a sample, in words for the person who writes it."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

from pydantic_core import from_json

_ABSENT = re.compile(r"Input has no (.+)\. Correct the path")
_MOST_VALUES = 2_000


def with_sample(reason: str, value: str | None, message: bytes) -> str:
    """A dead letter's reason, which is the same for many, with what this message holds."""
    if value is not None:
        return f"{reason}. Its value is {value!r}"
    if not (absent := _ABSENT.search(reason)):
        return reason
    try:
        found = dict(islice(_values(from_json(message), ""), _MOST_VALUES))
    except ValueError:
        return reason
    wanted = absent[1].lower()
    by_end = {".".join(path.lower().split(".")[-1 - wanted.count(".") :]): path for path in found}
    nearest = [by_end[end] for end in get_close_matches(wanted, by_end, 1, 0)]
    return reason + "".join(f". The nearest is {path} = {found[path]}" for path in nearest)


def _values(node: Any, path: str) -> Iterator[tuple[str, str]]:
    if path and not isinstance(node, dict):
        yield path, "[...]" if isinstance(node, list) else repr(node)[:60]
    if isinstance(node, dict):
        for key, member in node.items():
            if (path, key) != ("", "schema"):
                yield from _values(member, f"{path}.{key[:60]}".removeprefix("."))
    elif isinstance(node, list) and node and isinstance(node[0], dict):
        yield from _values(node[0], f"{path}[0]")
