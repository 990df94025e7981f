import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from shelfcast.models.core.log.parsing import parse
from shelfcast.schemas.documents import asyncapi, documents, json_schemas
from shelfcast.streams.kafka.outputs import to_json
from shelfcast.streams.settings import Topics
from tests.support.events import at, event, sale
from tests.support.warehouse import frame_of

FOLDER = Path(__file__).parents[2] / "docs" / "contracts"


def test_the_committed_documents_are_current():
    committed = {path.name: json.loads(path.read_text()) for path in FOLDER.glob("*.json")}
    assert committed == documents(), "run: python -m shelfcast.schemas.documents docs/contracts"
    for schema in json_schemas().values():
        Draft7Validator.check_schema(schema)


def test_the_channels_are_the_services_topics():
    topics, document = Topics(), asyncapi()
    channels = {name: tuple(channel["messages"]) for name, channel in document["channels"].items()}
    assert channels.keys() == {*topics.feeds, *topics.json_outputs.values(), topics.final_orders}
    assert channels.items() >= topics.feeds.items()
    for message in document["components"]["messages"].values():
        assert (FOLDER / message["payload"]["$ref"]).is_file()


@pytest.mark.parametrize(
    ("given", "valid"),
    [
        (sale(at(0), A=1.5), True),
        (sale("2025-03-03T10:00:00.5+01:00", store=42, A="-2"), True),
        (sale(1_741_000_000_000, A=1, unknown_field=True), True),
        (sale("yesterday", A=1), False),
        (sale(at(0), A="two"), False),
        (sale(at(0), A=True), False),
        (sale(at(0), A=2e6), False),
        (sale(at(0), store="", A=1), False),
        (event("price", at(0), item_id="A", price=0, valid_to=None), True),
        (event("price", at(0), item_id="A", price=-1), False),
        (event("price", at(0), item_id="A", price=1, promo_type="bogof"), False),
        (event("item", at(0), item_id="A", order_days=["mon"], order_cutoff="14:00"), True),
        (event("item", at(0), item_id="A", order_cutoff="2pm"), False),
        (event("calendar", at(0), date="2025-12-25", holiday="Christmas"), True),
        (event("inventory", at(0), store_id="s", item_id="A", quantity=1), False),
    ],
)
def test_a_schema_judges_an_event_as_ingest_does(given, valid):
    _, letters = parse([json.dumps(given).encode()], "test", [0])
    assert letters.is_empty() == valid
    assert Draft7Validator(json_schemas()[given["type"]]).is_valid(given) == valid


@pytest.mark.parametrize("name", ["recommendation", "dead_letter", "alert"])
def test_what_is_published_fits_its_schema(name):
    (message,) = to_json(f"{name}s", frame_of(f"{name}s", {}))
    schema = json_schemas()[name]
    Draft7Validator(schema).validate(json.loads(message))
    assert json.loads(message).keys() == schema["properties"].keys() - {"part", "parts"}
