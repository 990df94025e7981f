import base64
import json

import pytest
from confluent_kafka.schema_registry.confluent.type.decimal_pb2 import Decimal
from google.protobuf import descriptor_pb2
from google.type.money_pb2 import Money
from pydantic_core import to_json

from shelfcast.streams.protobuf import ProtobufReader


def nested(number, message):
    body = message.SerializeToString()
    return bytes([number << 3 | 2, len(body)]) + body


def test_money_and_decimals_are_exact():
    schema = """
        syntax = "proto3";
        import "google/type/money.proto";
        import "confluent/type/decimal.proto";
        message Price { google.type.Money price = 1; confluent.type.Decimal regular_price = 2; }
    """
    price, regular = Money(units=1, nanos=490_000_000), Decimal(value=b"\x00\xc7", scale=2)
    event = ProtobufReader(schema, {})(b"\0" + nested(1, price) + nested(2, regular))
    assert list(map(float, json.loads(to_json(event)).values())) == [1.49, 1.99]


def test_a_schema_that_was_registered_compiled():
    file = descriptor_pb2.FileDescriptorProto(name="own.proto", syntax="proto3")
    file.dependency.append("google/protobuf/timestamp.proto")
    field = {"name": "occurred_at", "number": 1, "label": 1, "type": 11}
    file.message_type.add(name="Sale").field.add(**field, type_name=".google.protobuf.Timestamp")
    read = ProtobufReader(base64.b64encode(file.SerializeToString()).decode(), {})
    assert read(b"\0\x0a\x02\x08\x3c") == {"occurred_at": "1970-01-01T00:01:00Z"}


@pytest.mark.parametrize(
    "names", [["../up.proto"], ["a/../../up.proto"], ["a", "a/b.proto"], ["x" * 300]]
)
def test_an_import_with_an_odd_name_is_the_fault_of_the_schema(names):
    with pytest.raises(ValueError, match="plain file name"):
        ProtobufReader('syntax = "proto3";', dict.fromkeys(names, 'syntax = "proto3";'))


def test_a_field_that_was_not_sent_is_zero_only_where_its_event_needs_it():
    schema = """
        syntax = "proto3";
        enum Type { OVERRIDE = 0; DECISION = 1; }
        enum Action { APPROVE = 0; }
        message Entry { Type type = 1; int32 cases = 2; Action action = 3; bool late = 4; }
    """
    read = ProtobufReader(schema, {})
    assert read(b"\0") == {"type": "override", "cases": 0}
    assert read(b"\0\x08\x01") == {"type": "decision", "action": "approve"}
