import base64
import json
import threading
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import fastavro
import pytest

from shelfcast.models.core.log.parsing import parse
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.registry import (
    RegistrySettings,
    RegistryUnavailable,
    Unframer,
    UnreadableMessage,
)


def record(name, **fields):
    described = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": described}


LINE = record(
    "Line",
    item_id="string",
    quantity={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3},
    amount=["null", "double"],
)
SALE = record(
    "Sale",
    event_id="string",
    store_id="long",
    occurred_at={"type": "long", "logicalType": "timestamp-millis"},
    lines={"type": "array", "items": LINE},
    signature="bytes",
)
SCHEMAS = {
    "1": {"schema": json.dumps(SALE)},
    "2": {"schemaType": "JSON", "schema": '{"type": "object"}'},
    "3": {"schemaType": "XSD", "schema": "<schema/>"},
    "4": {"schema": "{}", "references": [{"name": "L", "subject": "gone", "version": 1}]},
    "5": {"schemaType": "PROTOBUF", "schema": "message {"},
}
PLAIN = json.dumps(
    {
        "event_id": "r1",
        "store_id": "7",
        "occurred_at": "2024-03-05T12:00:00Z",
        "lines": [{"item_id": "0042", "quantity": 0.125}],
    }
).encode()


class Registry(BaseHTTPRequestHandler):
    """The one call of Confluent's REST API that a reader makes."""

    def do_GET(self):
        self.server.requests += 1
        schema = SCHEMAS.get(self.path.removeprefix("/schemas/ids/").partition("?")[0])
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"ann:hunter2").decode():
            status, body = 401, {"error_code": 401, "message": "Unauthorized"}
        elif self.server.statuses:
            status, body = self.server.statuses.pop(0), {"message": "Says a proxy"}
        elif not self.path.startswith("/schemas/ids/"):
            status, body = 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        elif schema is None:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        else:
            status, body = 200, schema
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.requests, server.statuses = 0, []
        server.url = f"http://ann:hunter2@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def framed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body


def avro_sale():
    body = BytesIO()
    sale = {
        "event_id": "r1",
        "store_id": 7,
        "occurred_at": datetime(2024, 3, 5, 12, tzinfo=UTC),
        "lines": [{"item_id": "0042", "quantity": Decimal("0.125"), "amount": None}],
        "signature": b"\xff",
    }
    fastavro.schemaless_writer(body, SALE, sale)
    return framed(1, body.getvalue())


def as_event(message):
    events, letters = parse([message], "pos.sales", [0], ("sale",))
    assert letters.is_empty()
    return events.tables["sale"].drop("raw").to_dicts()


def test_avro_and_framed_json_become_the_same_event_as_plain_json(registry, monkeypatch):
    monkeypatch.setenv("SHELFCAST_SCHEMA_REGISTRY_URL", registry.url)
    unframer = Unframer.from_env()
    assert unframer.unframe(PLAIN, "pos.sales") is PLAIN
    for message in [avro_sale(), framed(2, PLAIN)] * 3:
        assert as_event(unframer.unframe(message, "pos.sales")) == as_event(PLAIN)
    assert registry.requests == 2


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"\0\0", "should have a body"),
        (avro_sale()[:-6], "Does not fit its AVRO schema"),
        (framed(2, b"{"), "Does not fit its JSON schema"),
        (framed(3, b"\0"), "is XSD"),
        (framed(5, b"\0"), "does not compile"),
        (framed(2**31, PLAIN), "Schema 2147483648 is not in the registry"),
        (framed(99, PLAIN), "Schema 99 is not in the registry"),
    ],
)
def test_a_bad_message_gets_a_reason_and_costs_at_most_one_request(registry, message, reason):
    unframer = Unframer(RegistrySettings(url=registry.url))
    for _ in range(3):
        with pytest.raises(UnreadableMessage, match=reason):
            unframer.unframe(message, "pos.sales")
    assert registry.requests <= 1


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"\1" + PLAIN, "Schema 7b22.* is not in the registry"),
        (framed(4, PLAIN), "Schema 4 refers to one that is not in the registry"),
    ],
)
def test_a_plain_404_from_a_registry_that_works_is_the_fault_of_the_message(
    registry, message, reason
):
    unframer = Unframer(RegistrySettings(url=registry.url))
    for _ in range(3):
        with pytest.raises(UnreadableMessage, match=reason):
            unframer.unframe(message, "pos.sales")
    assert registry.requests <= 4
    assert as_event(unframer.unframe(avro_sale(), "pos.sales")) == as_event(PLAIN)


def test_junk_that_names_a_new_schema_in_each_message_costs_few_requests(registry):
    unframer = Unframer(RegistrySettings(url=registry.url))
    junk = [framed(100 + number, b"x") for number in range(4_000)]
    junk += [b"\1" + number.to_bytes(16) + b"x" for number in range(4_000)]
    batch = [*junk, b"\0", avro_sale(), PLAIN]
    unframer.look_up(batch, "pos.sales")
    for message in batch[:-2]:
        with pytest.raises(UnreadableMessage):
            unframer.unframe(message, "pos.sales")
    assert as_event(unframer.unframe(avro_sale(), "pos.sales")) == as_event(PLAIN)
    assert registry.requests == 21

    # What was passed over is asked for in a calmer batch.
    unframer.look_up([junk[0], junk[99]], "pos.sales")
    with pytest.raises(UnreadableMessage, match="Schema 199 is not in the registry"):
        unframer.unframe(junk[99], "pos.sales")
    assert registry.requests == 22


@pytest.mark.parametrize("status", [403, 404, 502])
def test_a_proxy_that_fails_for_a_while_costs_no_message(registry, status):
    unframer = Unframer(RegistrySettings(url=registry.url))
    registry.statuses[:] = [status] * 100
    with pytest.raises(RegistryUnavailable):
        unframer.unframe(avro_sale(), "pos.sales")
    registry.statuses[:] = [status]
    assert as_event(unframer.unframe(avro_sale(), "pos.sales")) == as_event(PLAIN)


def test_a_fault_of_the_registry_is_not_blamed_on_the_message(registry):
    for url in (registry.url.replace("ann", "bob"), f"{registry.url}/wrong/path"):
        with pytest.raises(RegistryUnavailable) as fault:
            Unframer(RegistrySettings(url=url)).unframe(avro_sale(), "pos.sales")
        assert "hunter2" not in str(fault.value)


def test_a_bad_url_is_refused_without_being_shown():
    with pytest.raises(ShelfcastError, match="must look like") as refusal:
        Unframer(RegistrySettings(url="ann:hunter2@registry"))
    assert "hunter2" not in str(refusal.value)
