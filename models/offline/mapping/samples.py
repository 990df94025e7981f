"""What a mapping makes of a sample, in words for the person who writes it."""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import Any

from pydantic_core import from_json

from shelfcast.models.offline.mapping.documents import parse_path
from shelfcast.models.offline.mapping.feeds import Feed

_ABSENT = re.compile(r"Input has no (.+)\. Correct the path")
_MOST_VALUES = 2_000


def with_sample(reason: str, value: str | None, message: bytes) -> str:
    """A dead letter's reason, which is the same for many, with what this message holds."""
    if value is not None:
        return f"{reason}. Its value is {value!r}"
    if not (absent := _ABSENT.search(reason)):
        return reason
    return reason + nearest_value(absent[1], message)


def written_paths(feed: Feed) -> Iterator[tuple[str, str]]:
    """Each key that the feed's section has, with a path that it reads."""
    for record in filter(None, (feed.event, feed.line)):
        written = {record.prefix + name for name in ("where", *record.rules)}
        yield from ((key, path) for key, path in record.paths() if key in written)


def is_named(path: str, messages: Sequence[bytes]) -> bool:
    """Whether any message has the path's last key."""
    keys = [step for step in parse_path(path) if isinstance(step, str)]
    spellings = {
        json.dumps(key, ensure_ascii=a).encode() for key in keys[-1:] for a in (True, False)
    }
    return not keys or any(each in message for each in spellings for message in messages)


def nearest_value(path: str, message: bytes) -> str:
    """A sentence to add, if the message has any value."""
    try:
        found = dict(islice(_values(from_json(message), ""), _MOST_VALUES))
    except ValueError:
        return ""
    wanted = path.lower()
    by_end = {".".join(path.lower().split(".")[-1 - wanted.count(".") :]): path for path in found}
    nearest = [by_end[end] for end in get_close_matches(wanted, by_end, 1, 0)]
    return "".join(f". The nearest is {path} = {found[path]}" for path in nearest)


def _values(node: Any, path: str) -> Iterator[tuple[str, str]]:
    if path and not isinstance(node, dict):
        yield path, "[...]" if isinstance(node, list) else repr(node)[:60]
    if isinstance(node, dict):
        for key, member in node.items():
            if (path, key) != ("", "schema"):
                yield from _values(member, f"{path}.{key[:60]}".removeprefix("."))
    elif isinstance(node, list) and node and isinstance(node[0], dict):
        yield from _values(node[0], f"{path}[0]")
