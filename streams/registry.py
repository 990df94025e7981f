"""Messages framed by a Schema Registry (JSON Schema or Avro), turned into plain JSON."""

import time
from collections.abc import Callable
from functools import cached_property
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
_REMEMBER_UNKNOWN_SECONDS = 30
_MAX_REMEMBERED = 10_000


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


class Unframer:
    """Blocks on the registry once for each schema that it has not seen."""

    def __init__(self, settings: RegistrySettings) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
        except ImportError:
            raise ShelfcastError(
                "SHELFCAST_SCHEMA_REGISTRY_URL is set, but the registry's client is not installed. "
                "Install Shelfcast with its extra: pip install '.[registry]'"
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
        self._unknown_until: dict[bytes, float] = {}

    @classmethod
    def from_env(cls) -> Self | None:
        settings = RegistrySettings()
        return cls(settings) if settings.url else None

    def unframe(self, value: bytes, topic: str) -> bytes:
        """Plain JSON passes through untouched, so a feed can change format while it runs."""
        if not is_framed(value):
            return value
        length = _HEADER_LENGTH[value[:1]]
        if not length < len(value) <= MAX_MESSAGE_BYTES:
            raise UnreadableMessage(
                f"message: A frame should have a body of 1 to {MAX_MESSAGE_BYTES:,} bytes"
            )
        schema_type = self._schema_type(value[:length], topic)
        if schema_type not in self._deserializers:
            raise UnreadableMessage(f"message: Its schema is {schema_type}, not Avro or JSON")
        try:
            return to_json(self._deserializers[schema_type](value), bytes_mode="base64")
        except Exception:  # fastavro raises whatever the broken bytes lead it to
            raise UnreadableMessage(f"message: Does not fit its {schema_type} schema") from None

    def check(self) -> None:
        """Raises unless the registry answers and accepts the credentials."""
        try:
            self._client.get_subjects()
        except Exception as error:
            raise self._unavailable(error, "the feeds") from None

    @cached_property
    def _deserializers(self) -> dict[str, Callable[[bytes], Any]]:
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

    def _schema_type(self, header: bytes, topic: str) -> str:
        by_id = header[0] == 0
        name = int.from_bytes(header[1:]) if by_id else str(UUID(bytes=header[1:]))
        if self._unknown_until.get(header, 0) <= time.monotonic():
            try:
                fetch: Any = self._client.get_schema if by_id else self._client.get_schema_by_guid
                schema = fetch(name)
                self._fetch_references(schema)
                return str(schema.schema_type or "AVRO")
            except Exception as error:
                if getattr(error, "error_code", None) != _SCHEMA_NOT_FOUND:
                    raise self._unavailable(error, topic) from None
            # Otherwise a producer with a wrong id would cost one request a message.
            if len(self._unknown_until) >= _MAX_REMEMBERED:
                self._unknown_until.clear()
            self._unknown_until[header] = time.monotonic() + _REMEMBER_UNKNOWN_SECONDS
        raise UnreadableMessage(f"message: Schema {name} is not in the registry")

    def _fetch_references(self, schema: Any) -> None:
        """Fills the client's cache, so that a failure to decode is never the network's."""
        for reference in schema.references or ():
            found = self._client.get_version(reference.subject, reference.version, deleted=True)
            self._fetch_references(found.schema)

    def _unavailable(self, error: Exception, topic: str) -> RegistryUnavailable:
        return RegistryUnavailable(
            f"The Schema Registry at {self.place} gave no schema for {topic}: {error}. "
            "Check that it runs, and the SHELFCAST_SCHEMA_REGISTRY_* variables."
        )
