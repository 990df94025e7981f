"""A scanner's rules, read from pydantic's schema of a contract.

Whatever that scanner takes, pydantic would have taken with the same result. It leaves any message
with a field whose rule is not known here.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from shelfcast.models.core.log import scanning as s
from shelfcast.models.core.log.scanner import LARGEST, Node, Scanner
from shelfcast.schemas.columnar import columns_of

Schema = Mapping[str, Any]
_LAST_INSTANT = 7e12
# By the type of a schema: its kind, and the keys that are heeded here or cannot refuse a value.
_KNOWN = {
    "str": (s.TEXT, {"min_length", "max_length", "strip_whitespace"}),
    "float": (s.NUMBER, {"ge", "le", "allow_inf_nan"}),
    "int": (s.INTEGER, {"ge", "le"}),
    "bool": (s.FLAG, set()),
    "date": (s.DATE, set()),
    "datetime": (s.INSTANT, {"microseconds_precision"}),
    "literal": (s.WORD, {"expected"}),
    "list": (s.LIST, {"items_schema", "min_length", "max_length", "fail_fast"}),
    "typed-dict": (s.RECORD, {"fields", "cls", "computed_fields", "extra_behavior", "config"}),
}
_NEUTRAL = {"type", "strict", "metadata", "ref"}


@cache
def scanner_of(contract: type, *required: str) -> Scanner:
    """For a TypedDict. A message must have the fields in `required` too."""
    root = _node(TypeAdapter(contract).core_schema, {})
    for member in root.members:
        member.traits |= s.REQUIRED * (member.name in required)
    return Scanner(root, columns_of(contract))


def _node(schema: Schema, config: Schema) -> Node:
    if schema["type"] == "nullable":
        inner = _node(schema["schema"], config)
        return replace(inner, traits=inner.traits | s.NULLABLE)
    if schema["type"] == "union" and schema.get("mode") == "left_to_right":
        return _first_choice(schema["choices"][0], schema["choices"][1], config)
    kind, keys = _KNOWN.get(schema["type"], (s.UNUSUAL, set()))
    if kind == s.UNUSUAL or schema.keys() - keys - _NEUTRAL:
        return Node(s.UNUSUAL)
    if kind == s.RECORD:
        return _record(schema)
    if kind == s.INSTANT:
        counted = config.get("val_temporal_unit") == "milliseconds" and not schema.get("strict")
        truncates = schema.get("microseconds_precision") != "error"
        return Node(kind if truncates else s.UNUSUAL, s.COUNTED * counted, 0, _LAST_INSTANT)
    lowest = schema.get("ge", schema.get("min_length", -LARGEST))
    highest = schema.get("le", schema.get("max_length", LARGEST))
    node = Node(kind, s.TRIMMED * schema.get("strip_whitespace", False), lowest, highest)
    if kind == s.TEXT and lowest > 1:
        node.lowest *= 4  # The scan counts bytes.
    elif kind == s.WORD:
        words = [word for word in schema["expected"] if isinstance(word, str)]
        node.members = [Node(s.UNUSUAL, name=word) for word in words]
    elif kind == s.LIST:
        node.members = [_node(schema["items_schema"], config)]
    return node


def _first_choice(first: Schema, second: Schema, config: Schema) -> Node:
    """The second choice counts where it is another spelling of the first."""
    node = _node(first, config)
    if node.kind == s.TEXT and first.get("strict") and second["type"] == "function-after":
        integer = _node(second["schema"], config)
        unbounded = integer.lowest <= -LARGEST and integer.highest >= LARGEST
        if second["function"]["function"] is str and integer.kind == s.INTEGER and unbounded:
            node.traits |= s.COUNTED
    elif node.kind == s.NUMBER and second["type"] == "chain":
        lax = {key: value for key, value in first.items() if key != "strict"}
        node.traits |= s.QUOTED * (second["steps"] == [{"type": "str", "strict": True}, lax])
    return node


def _record(schema: Schema) -> Node:
    config = schema.get("config", {})
    if config.keys() - {"title", "val_temporal_unit"} or schema["extra_behavior"] != "ignore":
        return Node(s.UNUSUAL)
    record = Node(s.RECORD)
    for name, member in schema["fields"].items():
        if member.keys() - {"schema", "required"} - _NEUTRAL:
            return Node(s.UNUSUAL)
        node = _node(member["schema"], config)
        traits = node.traits | s.REQUIRED * member["required"]
        record.members.append(replace(node, name=name, traits=traits))
    return record
