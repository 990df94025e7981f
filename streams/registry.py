"""Messages framed by a Schema Registry (Avro, Protobuf or JSON Schema), turned into plain JSON."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import UUID

from pydantic import SecretStr
from pydantic_core import to_json
from pydantic_settings import BaseSettings, SettingsConfigDict

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.fields import MAX_MESSAGE_BYTES

# A frame starts with 0 and a schema's 4-byte id, or with 1 and its 16-byte GUID. JSON never does.
_HEADER_LENGTH = {b"\x00": 5, b"\x01": 17}
_SCHEMA_NOT_FOUND = 40403
_LAST_ID = 2**31 - 1
# What a registry that works may say about one schema. Any other failure is the registry's own.
_REFUSALS = (400, 403, 404, 410, 422)
_REMEMBER_REFUSAL_SECONDS = 30
_MAX_REMEMBERED = 10_000
_MAX_REFUSALS_PER_BATCH = 20
_INSTALL = "Install Shelfcast with its extra: pip install '.[registry]'"

_Reader = Callable[[bytes], Any]


class UnreadableMessage(Exception):
    """The message is at fault. The text is its dead letter's reason."""


class RegistryUnavailable(ShelfcastError):
    """The registry is at fault: the message must be tried again, not refused."""


class RegistrySettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SHELFCAST_SCHEMA_REGISTRY_", env_ignore_empty=True, hide_input_in_errors=True
    )

    url: SecretStr | None = None
    user: str | None = None
    password: SecretStr = SecretStr("")
    ca_file: str | None = None


def is_framed(value: bytes) -> bool:
    return value[:1] in _HEADER_LENGTH


def _names_no_schema(error: Exception) -> bool:
    return getattr(error, "error_code", None) == _SCHEMA_NOT_FOUND


class Unframer:
    """Blocks on the registry once for each schema that it has not seen."""

    def __init__(self, settings: RegistrySettings) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
        except ImportError:
            raise ShelfcastError(
                "SHELFCAST_SCHEMA_REGISTRY_URL is set, but the registry's client is not installed. "
                + _INSTALL
            ) from None
        url = settings.url.get_secret_value() if settings.url else ""
        config: dict[str, Any] = {"url": url, "timeout": 10, "max.retries": 1}
        if settings.user:
            password = settings.password.get_secret_value()
            config["basic.auth.user.info"] = f"{settings.user}:{password}"
        if settings.ca_file:
            config["ssl.ca.location"] = settings.ca_file
        try:
            self.place = urlsplit(url).netloc.rpartition("@")[2]
            self._client = SchemaRegistryClient(config)
        except (ValueError, OSError):
            # The client's own message quotes the URL, which may hold a password.
            raise ShelfcastError(
                "SHELFCAST_SCHEMA_REGISTRY_URL must look like https://HOST:8081, with credentials "
                "either in it or in _USER and _PASSWORD, and _CA_FILE must be a PEM file."
            ) from None
        self._readers: dict[bytes, tuple[str, _Reader]] = {}
        self._refusals: dict[bytes, tuple[float, str]] = {}
        self._passed_over: set[bytes] = set()

    @classmethod
    def from_env(cls) -> Self | None:
        settings = RegistrySettings()
        return cls(settings) if settings.url else None

    def look_up(self, values: Iterable[bytes], topic: str) -> None:
        """Fetches a batch's new schemas, the most used first, until too many prove to be junk.

        Junk can name another schema in every message, and asking for each would stall ingest.
        """
        uses = Counter(value[: _HEADER_LENGTH[value[:1]]] for value in values if is_framed(value))
        self._passed_over, refused = set(), 0
        for header in sorted(uses.keys() - self._readers.keys(), key=lambda h: (-uses[h], h)):
            if len(header) < _HEADER_LENGTH[header[:1]] or self._refusal(header):
                continue
            if refused == _MAX_REFUSALS_PER_BATCH:
                self._passed_over.add(header)
                continue
            try:
                self._learn(header, topic)
            except UnreadableMessage:
                refused += 1

    def unframe(self, value: bytes, topic: str) -> bytes:
        """Plain JSON passes through untouched, so a feed can change format while it runs."""
        if not is_framed(value):
            return value
        length = _HEADER_LENGTH[value[:1]]
        if not length < len(value) <= MAX_MESSAGE_BYTES:
            raise UnreadableMessage(
                f"message: A frame should have a body of 1 to {MAX_MESSAGE_BYTES:,} bytes"
            )
        header = value[:length]
        schema_type, read = self._readers.get(header) or self._learn(header, topic)
        try:
            return to_json(read(value), bytes_mode="base64")
        except Exception:  # A decoder raises whatever the broken bytes lead it to.
            raise UnreadableMessage(f"message: Does not fit its {schema_type} schema") from None

    def check(self) -> None:
        """Raises unless the registry answers and accepts the credentials."""
        try:
            self._client.get_subjects()
        except Exception as error:
            raise self._unavailable(error, "the feeds") from None

    @cached_property
    def _deserializers(self) -> dict[str, _Reader]:
        from confluent_kafka.schema_registry.avro import AvroDeserializer
        from confluent_kafka.schema_registry.json_schema import JSONDeserializer

        # Schemas are found by id alone, so producers may name their subjects in any way.
        by_id = {"subject.name.strategy": lambda _context, _record: None}
        return {
            "AVRO": AvroDeserializer(self._client, conf=by_id),
            # Ingest validates against the contracts, and its reasons name the field.
            "JSON": JSONDeserializer(
                None, schema_registry_client=self._client, conf=by_id | {"validate": False}
            ),
        }

    def _refusal(self, header: bytes) -> str:
        """Why the registry is not to be asked about this schema now, or nothing."""
        if header in self._passed_over:
            return "message: Its schema was not looked up, as too many others were unknown"
        until, reason = self._refusals.get(header, (0, ""))
        return reason if time.monotonic() < until else ""

    def _learn(self, header: bytes, topic: str) -> tuple[str, _Reader]:
        if not (reason := self._refusal(header)):
            try:
                self._readers[header] = self._reader(header, topic)
                return self._readers[header]
            except UnreadableMessage as refusal:
                reason = str(refusal)
            # Otherwise a producer with a wrong id would cost one request a message.
            if len(self._refusals) >= _MAX_REMEMBERED:
                self._refusals.clear()
            self._refusals[header] = (time.monotonic() + _REMEMBER_REFUSAL_SECONDS, reason)
        raise UnreadableMessage(reason)

    def _reader(self, header: bytes, topic: str) -> tuple[str, _Reader]:
        name = int.from_bytes(header[1:]) if header[0] == 0 else str(UUID(bytes=header[1:]))
        subject = f"message: Schema {name}"
        if isinstance(name, int) and name > _LAST_ID:
            raise UnreadableMessage(f"{subject} is not in the registry")
        fetch: Any = self._client.get_schema if header[0] == 0 else self._client.get_schema_by_guid
        schema = self._ask(partial(fetch, name), subject, topic)
        # This also fills the client's cache, so that a failure to decode is never the network's.
        imports, wanted = {}, list(schema.references or ())
        while wanted:
            if (reference := wanted.pop()).name not in imports:
                fetch = partial(
                    self._client.get_version, reference.subject, reference.version, True
                )
                found = self._ask(fetch, f"{subject} refers to one that", topic).schema
                imports[reference.name] = found.schema_str
                wanted += found.references or ()
        schema_type = str(schema.schema_type or "AVRO")
        if schema_type in self._deserializers:
            return schema_type, self._deserializers[schema_type]
        if schema_type != "PROTOBUF":
            raise UnreadableMessage(f"{subject} is {schema_type}, not Avro, Protobuf or JSON")
        try:
            from shelfcast.streams.protobuf import ProtobufReader

            read = ProtobufReader(schema.schema_str, imports)
        except ImportError:
            raise UnreadableMessage(f"{subject} is Protobuf. {_INSTALL}") from None
        except ValueError as error:
            raise UnreadableMessage(f"{subject} does not compile: {error}") from None
        return schema_type, lambda value: read(value[len(header) :])

    def _ask(self, request: Callable[[], Any], subject: str, topic: str) -> Any:
        """A plain 404 may mean a junk id, or a wrong URL, or a proxy whose registry is away.

        So it counts against the message only if it comes both before and after a sign of life.
        """
        sure = False
        while True:
            try:
                return request()
            except Exception as error:
                status = getattr(error, "http_status_code", None)
                if _names_no_schema(error) or (sure and status in _REFUSALS):
                    fault = "may not be read from" if status == 403 else "is not in"
                    raise UnreadableMessage(f"{subject} {fault} the registry") from None
                if not (sure := status in _REFUSALS and self._answers()):
                    raise self._unavailable(error, topic) from None

    def _answers(self) -> bool:
        """Either will do, since a gateway or an account may allow only one of the two."""
        client = self._client
        for request in (
            partial(client.get_schema, _LAST_ID),
            partial(client.get_subjects, limit=1),
        ):
            try:
                request()
                return True
            except Exception as error:
                if _names_no_schema(error):
                    return True
        return False

    def _unavailable(self, error: Exception, topic: str) -> RegistryUnavailable:
        return RegistryUnavailable(
            f"The Schema Registry at {self.place} gave no schema for {topic}: {error}. "
            "Check that it runs, and the SHELFCAST_SCHEMA_REGISTRY_* variables."
        )
