"""JSON Schemas and an AsyncAPI document, generated from the contracts.

After changing a contract: python -m shelfcast.schemas.documents docs/contracts
"""

import json
import sys
from pathlib import Path
from typing import Any, Literal, NotRequired

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from shelfcast.schemas.decisions import DecisionRecord
from shelfcast.schemas.events import EVENT_TYPES, INPUT_TOPICS
from shelfcast.schemas.outputs import Alert, DeadLetter, Recommendation

CONTRACT_VERSION = "1.0.0"
Document = dict[str, Any]


class PublishedDeadLetter(DeadLetter):
    """A refused event. `payload` is its original bytes, as text or in Base64. A letter too long
    for one message comes in `parts`, counted from 1: decode each payload, and join them."""

    payload_encoding: Literal["utf-8", "base64"]
    part: NotRequired[int]
    parts: NotRequired[int]


_OUTPUTS = {
    "recommendation": Recommendation,
    "dead_letter": PublishedDeadLetter,
    "alert": Alert,
    "decision_record": DecisionRecord,
}
_OUTPUT_TOPICS = {
    "order.recommendations": (
        "recommendation",
        "Every version, keyed by store and item. Keep the highest `version` of each key.",
    ),
    "orders.final": (
        "recommendation",
        "Each order once it is frozen. A message may repeat: place each `order_id` once.",
    ),
    "orders.decisions": (
        "decision_record",
        "People's decisions. Where `outcome` is `place`, place that `order_id` once.",
    ),
    "dead-letters": ("dead_letter", "Refused events. `letter_id` is the same on every repeat."),
    "alerts": ("alert", "Things to look at. `alert_id` is the same on every repeat."),
}
_NUMERAL = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_DATE_AND_TIME = r"^\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d(:\d\d([.,]\d+)?)?([Zz]|[-+]\d\d:?\d\d)?)?$"


class _AsOnTheWire(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        if self.mode == "serialization":
            return super().datetime_schema(schema)
        # The format `date-time` would refuse a store-local time.
        return {"anyOf": [{"type": "string", "pattern": _DATE_AND_TIME}, {"type": "number"}]}

    def chain_schema(self, schema: core_schema.ChainSchema) -> JsonSchemaValue:
        return {"type": "string", "pattern": _NUMERAL}

    def bytes_schema(self, schema: core_schema.BytesSchema) -> JsonSchemaValue:
        return {"type": "string"}


def _json_schema(contract: type, mode: Literal["validation", "serialization"]) -> Document:
    schema = TypeAdapter(contract).json_schema(
        mode=mode, ref_template="#/definitions/{model}", schema_generator=_AsOnTheWire
    )
    # Draft 7 is what AsyncAPI and the schema registries read.
    if "$defs" in schema:
        schema["definitions"] = schema.pop("$defs")
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}


def json_schemas() -> dict[str, Document]:
    inputs = {name: _json_schema(kind, "validation") for name, kind in EVENT_TYPES.items()}
    for names in INPUT_TOPICS.values():
        for name in names if len(names) > 1 else ():
            inputs[name]["required"].append("type")
    return inputs | {name: _json_schema(kind, "serialization") for name, kind in _OUTPUTS.items()}


def asyncapi() -> Document:
    """Its payloads refer to the schema files beside it."""
    topics = {
        topic: ("receive", names, "Keyed in any way, or not at all.")
        for topic, names in INPUT_TOPICS.items()
    } | {topic: ("send", (name,), text) for topic, (name, text) in _OUTPUT_TOPICS.items()}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Shelfcast",
            "version": CONTRACT_VERSION,
            "description": "Point-of-sale events in, order recommendations out, on Kafka. "
            "Topic names are the defaults. Unknown fields are ignored, and new ones may appear.",
        },
        "defaultContentType": "application/json",
        "channels": {
            topic: {
                "address": topic,
                "description": text,
                "messages": {name: {"$ref": f"#/components/messages/{name}"} for name in names},
            }
            for topic, (_, names, text) in topics.items()
        },
        "operations": {
            f"{action}.{topic}": {"action": action, "channel": {"$ref": f"#/channels/{topic}"}}
            for topic, (action, _, _) in topics.items()
        },
        "components": {
            "messages": {
                name: {"name": name, "payload": {"$ref": f"./{name}.schema.json"}}
                for name in (*EVENT_TYPES, *_OUTPUTS)
            }
        },
    }


def documents() -> dict[str, Document]:
    """Each document, by its file name."""
    schemas = {f"{name}.schema.json": schema for name, schema in json_schemas().items()}
    return schemas | {"asyncapi.json": asyncapi()}


def write_documents(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, document in documents().items():
        (folder / name).write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_documents(Path(sys.argv[1]))
