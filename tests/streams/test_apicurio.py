"""The registry path against a real registry, with messages from Confluent's own serializers."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from shelfcast.models.core.log.parsing import parse
from shelfcast.streams.registry import (
    RegistrySettings,
    RegistryUnavailable,
    Unframer,
    UnreadableMessage,
)
from tests.support.kafka import free_ports, wait_for
from tests.support.servers import fetched
from tests.support.tools import tool

pytestmark = pytest.mark.kafka

HEAD = {"event_id": "r1", "occurred_at": "2024-03-05T12:00:00Z"}
SALE = HEAD | {"store_id": "7", "lines": [{"item_id": "0042", "quantity": 1.1, "amount": 2.5}]}
LINE_PROTO = """
syntax = "proto3";
package till;
import "google/protobuf/wrappers.proto";
message Line { string item_id = 1; float quantity = 2; google.protobuf.DoubleValue amount = 3; }
"""
EVENTS_PROTO = """
syntax = "proto3";
package till;
import "google/protobuf/timestamp.proto";
import "google/type/date.proto";
import "till/line.proto";
message Sale {
  string event_id = 1; google.protobuf.Timestamp occurred_at = 2; int64 store_id = 3;
  repeated Line lines = 4; string voids_event_id = 5; map<string, string> notes = 6;
}
message Backroom {
  message Inventory {
    enum Kind { KIND_COUNT = 0; KIND_DELIVERY = 1; }
    string event_id = 1; string occurred_at = 2; string store_id = 3; string item_id = 4;
    Kind kind = 5; double quantity = 6; google.type.Date expires_on = 7;
  }
}
message Item {
  enum Status { ACTIVE = 0; BLOCKED = 1; }
  string event_id = 1; string occurred_at = 2; string store_id = 3; string item_id = 4;
  int32 max_cases = 5; optional int32 lead_time_days = 6; Status status = 7;
}
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    (jar,), (port,) = fetched("apicurio").glob("*runner.jar"), free_ports(1)
    folder = tmp_path_factory.mktemp("apicurio")
    options = f"-Xmx400m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dquarkus.http.port={port}"
    command = [tool("java"), *options.split(), "-Dquarkus.http.host=127.0.0.1", "-jar", jar]
    log = folder / "log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        wait_for(lambda: process.poll() or "Listening on" in log.read_text(), "Apicurio")
        yield f"http://127.0.0.1:{port}/apis/ccompat/v6"
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def client(url):
    return SchemaRegistryClient({"url": url})


@pytest.fixture(scope="module")
def unframer(url):
    return Unframer(RegistrySettings(url=url))


def parsed(kind, message):
    events, letters = parse([message], "feed", [0], (kind,))
    assert letters.is_empty(), letters["reason"][0]
    return events.tables[kind].drop("raw").to_dicts()


def same(unframer, kind, message, plain):
    return parsed(kind, unframer.unframe(message, "feed")) == parsed(
        kind, json.dumps(plain).encode()
    )


def record(name, **fields):
    described = [{"name": field, "type": kind} for field, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "fields": described})


def test_avro_with_a_reference_and_json_schema(client, unframer):
    line = record("Line", item_id="string", quantity="double", amount="double")
    client.register_schema("line", Schema(line, "AVRO"))
    sale = record(
        "Sale",
        event_id="string",
        store_id="string",
        occurred_at={"type": "long", "logicalType": "timestamp-millis"},
        lines={"type": "array", "items": "Line"},
    )
    schema = Schema(sale, "AVRO", [SchemaReference("Line", "line", 1)])
    write = AvroSerializer(client, schema, conf={"subject.name.strategy.type": "TOPIC"})
    context = SerializationContext("pos.sales", MessageField.VALUE)
    message = write(SALE | {"occurred_at": datetime(2024, 3, 5, 12, tzinfo=UTC)}, context)
    assert same(unframer, "sale", message, SALE)

    loose = json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"})
    number = client.register_schema("loose", Schema(loose, "JSON"))
    assert same(unframer, "sale", b"\0" + number.to_bytes(4) + json.dumps(SALE).encode(), SALE)


@pytest.fixture(scope="module")
def protobuf(client, tmp_path_factory):
    """Frames a message of a type, as a producer in any language would."""
    import google.type.date_pb2

    folder = tmp_path_factory.mktemp("proto")
    (folder / "till").mkdir()
    (folder / "till/line.proto").write_text(LINE_PROTO)
    (folder / "events.proto").write_text(EVENTS_PROTO)
    googles = google.type.date_pb2.__file__.removesuffix("/google/type/date_pb2.py")
    options = ["-I.", f"-I{googles}", "--include_imports", "-oset", "events.proto"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options], cwd=folder, check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes()).file:
        pool.Add(file)
    client.register_schema("till-line", Schema(LINE_PROTO, "PROTOBUF"))
    imports = [SchemaReference("till/line.proto", "till-line", 1)]
    number = client.register_schema("events", Schema(EVENTS_PROTO, "PROTOBUF", imports))

    def frame(name, path, fields):
        message = message_factory.GetMessageClass(pool.FindMessageTypeByName(f"till.{name}"))()
        body = json_format.ParseDict(fields, message).SerializeToString()
        return b"\0" + number.to_bytes(4) + path + body

    return frame


def test_protobuf_with_imports_nested_types_and_zeros(protobuf, unframer):
    assert same(unframer, "sale", protobuf("Sale", b"\0", SALE | {"notes": {"a": "b"}}), SALE)

    # An empty shelf is all zeros on the wire, and must not be read as a count that lacks fields.
    where = HEAD | {"store_id": "7", "item_id": "A"}
    count = protobuf("Backroom.Inventory", b"\4\2\0", where)
    assert same(unframer, "inventory", count, where | {"kind": "count", "quantity": 0})
    dated = {"kind": "KIND_DELIVERY", "expires_on": {"year": 2024, "month": 3, "day": 9}}
    delivery = protobuf("Backroom.Inventory", b"\4\2\0", where | dated | {"quantity": 6})
    plain = where | {"kind": "delivery", "quantity": 6, "expires_on": "2024-03-09"}
    assert same(unframer, "inventory", delivery, plain)

    # But a field that was left alone must not cap the order at 0 cases, or unblock the item.
    item = HEAD | {"item_id": "A", "lead_time_days": 0}
    assert same(unframer, "item", protobuf("Item", b"\2\4", item), item)

    for path in (b"\2\x0e", b"\2\1", b"\0\xff", b"\xfe\xff\xff\xff\x0f"):
        with pytest.raises(UnreadableMessage, match="Does not fit its PROTOBUF schema"):
            unframer.unframe(protobuf("Sale", path, SALE), "feed")


@pytest.mark.parametrize("start", [b"\1", b"\0\x80", b"\0\xff", b"\0\x7f", b"\0\0\0\0\0"])
def test_junk_is_a_dead_letter_and_a_wrong_url_is_not(url, unframer, start):
    with pytest.raises(UnreadableMessage, match="is not in the registry"):
        unframer.unframe(start + json.dumps(SALE).encode(), "feed")
    misled = Unframer(RegistrySettings(url=url.replace("ccompat", "compat")))
    with pytest.raises(RegistryUnavailable):
        misled.unframe(b"\0\0\0\0\1" + start, "feed")
