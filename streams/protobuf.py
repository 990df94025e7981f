"""Protobuf messages as the plain values of an event, from a schema that is known only as text."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any

# Importing it also makes the files that registries take as given: google/type and confluent.
import confluent_kafka.schema_registry.protobuf  # noqa: F401
import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from grpc_tools import protoc

from shelfcast.schemas.events import EVENT_TYPES, OrderDay

_MAIN = "shelfcast-message.proto"
_FILE_NAME = re.compile(r"(?=.{,200}$)(\w[\w.-]*/)*\w[\w.-]*", re.ASCII)
_GIVEN = re.compile(r"(?:google/protobuf|google/type|confluent)/[\w/]+\.proto")
_COMPILE_SECONDS = 60
_EVENTS: dict[str, Any] = EVENT_TYPES
# For a message that does not name its type: what no event with such a field can do without.
_ALWAYS_NEEDED = {name for event in _EVENTS.values() for name in event.__required_keys__} - {
    name for event in _EVENTS.values() for name in event.__optional_keys__
}
# By an event's type, or by the field that holds a part of one.
_NEEDED = {kind: set(event.__required_keys__) for kind, event in _EVENTS.items()} | {
    "lines": {"quantity"},
    "schedule": set(OrderDay.__required_keys__),
}
_KNOWN_TYPES: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": lambda time: time.ToJsonString(),
    "google.type.Date": lambda day: f"{day.year:04}-{day.month:02}-{day.day:02}",
    "google.type.Money": lambda money: money.units + Decimal(money.nanos).scaleb(-9),
    "confluent.type.Decimal": lambda number: Decimal(
        int.from_bytes(number.value, signed=True)
    ).scaleb(-number.scale),
}


class ProtobufReader:
    """`imports` holds the text of each file that `schema` needs. Raises ValueError on a bad one."""

    def __init__(self, schema: str, imports: Mapping[str, str]) -> None:
        pool = descriptor_pool.DescriptorPool()
        try:
            for file in _compiled({**imports, _MAIN: schema}).file:
                pool.Add(file)
        except (TypeError, DecodeError) as error:
            raise ValueError(str(error)) from None
        self._types = list(pool.FindFileByName(_MAIN).message_types_by_name.values())

    def __call__(self, body: bytes) -> Any:
        """`body` starts with the path to its type within the schema, in zigzag numbers."""
        source = BytesIO(body)

        def number() -> Any:
            return fastavro.schemaless_reader(source, "int", None)

        types = self._types
        for index in [number() for _ in range(number())] or [0]:
            if index < 0:
                raise ValueError("no such type")
            described, types = types[index], list(types[index].nested_types)
        return _plain(message_factory.GetMessageClass(described).FromString(source.read()), "")


def _compiled(texts: Mapping[str, str]) -> Any:
    """Registries other than Confluent's give only a schema's source, so protoc has to read it."""
    ready = descriptor_pb2.FileDescriptorSet()
    with tempfile.TemporaryDirectory() as temporary:
        folder, mentioned = Path(temporary), []
        (folder / "source").mkdir()
        for name, text in texts.items():
            if not _FILE_NAME.fullmatch(name) or any(n.startswith(f"{name}/") for n in texts):
                raise ValueError(f"it imports {name[:200]!r}, which is no plain file name")
            if _GIVEN.fullmatch(name) and _given(name):
                continue
            if re.fullmatch(r"[A-Za-z0-9+/=]+", text):  # Some producers register it compiled.
                file = ready.file.add()
                file.ParseFromString(base64.b64decode(text))
                file.name = name
                mentioned += file.dependency
            else:
                path = folder / "source" / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, "utf-8")
                mentioned += _GIVEN.findall(text)
        for name in mentioned:  # It grows meanwhile.
            if name not in (file.name for file in ready.file) and (given := _given(name)):
                given.CopyToProto(ready.file.add())
                mentioned += ready.file[-1].dependency
        (folder / "ready").write_bytes(ready.SerializeToString())
        options = ["-Isource", "--descriptor_set_in=ready", "--include_imports", "-ocompiled"]
        done = subprocess.run(
            [sys.executable, "-m", protoc.__name__, *options, _MAIN],
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=_COMPILE_SECONDS,
        )
        if done.returncode:
            raise ValueError(done.stderr.partition("\n")[0][:200])
        return descriptor_pb2.FileDescriptorSet.FromString((folder / "compiled").read_bytes())


def _given(name: str) -> Any:
    try:
        return _GIVEN.fullmatch(name) and descriptor_pool.Default().FindFileByName(name)
    except KeyError:
        return None


def _plain(message: Any, holder: str) -> Any:
    described = message.DESCRIPTOR
    if convert := _KNOWN_TYPES.get(described.full_name):
        return convert(message)
    if described.file.name == "google/protobuf/wrappers.proto":
        return _value(described.fields[0], message.value)
    fields = described.fields_by_name
    values = {field.name: _field(message, field) for field, _ in message.ListFields()}
    # Unless a field is `optional`, proto3 sends zero and "not set" alike. It counts as zero only
    # where the event needs the field.
    silent = {name for name, field in fields.items() if not (name in values or field.has_presence)}
    if "type" in silent and not holder:
        values["type"] = _field(message, fields["type"]) or None
    for name in sorted(silent & _NEEDED.get(holder or str(values.get("type")), _ALWAYS_NEEDED)):
        values[name] = _field(message, fields[name])
    return values


def _field(message: Any, field: Any) -> Any:
    value = getattr(message, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        return {key: _value(field.message_type.fields[1], each) for key, each in value.items()}
    return [_value(field, each) for each in value] if field.is_repeated else _value(field, value)


def _value(field: Any, value: Any) -> Any:
    if field.message_type:
        return _plain(value, field.name)
    if field.enum_type and (named := field.enum_type.values_by_number.get(value)):
        # By Protobuf's style guide, the word `count` in the enum InventoryKind is
        # INVENTORY_KIND_COUNT.
        prefix = re.sub(r"(?<=.)(?=[A-Z])", "_", field.enum_type.name).lower()
        word = named.name.lower().removeprefix(f"{prefix}_")
        return None if word == "unspecified" else word
    # Widened as it is, a 32-bit 1.99 would be 1.99000000954.
    return float(f"{value:.7g}") if field.type == FieldDescriptor.TYPE_FLOAT else value
