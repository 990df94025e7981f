"""The service's settings, read from `SHELFCAST_*` variables."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, FilePath, PrivateAttr, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.events import INPUT_TOPICS

if TYPE_CHECKING:
    from shelfcast.models.offline.mapping.topics import MappedTopic

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{0,120}$")]
_TOKEN_URL = re.compile(
    r"(https://[\w.-]+|http://(127\.0\.0\.1|localhost))(:\d{1,5})?(/[!-~]*)?", re.ASCII
)
_EXTENSION = re.compile(r" *([A-Za-z]+)=([\w.:/@-]+) *", re.ASCII)


class Topics(BaseSettings):
    """Topic names, each with the prefix already in front."""

    model_config = SettingsConfigDict(env_prefix="SHELFCAST_TOPIC_", env_ignore_empty=True)

    prefix: TopicName = ""

    sales: TopicName = "pos.sales"
    prices: TopicName = "pos.prices"
    displays: TopicName = "store.displays"
    inventory: TopicName = "store.inventory"
    context: TopicName = "store.context"
    forecasts: TopicName = "store.forecasts"
    catalog: TopicName = "catalog"

    recommendations: TopicName = "order.recommendations"
    final_orders: TopicName = "orders.final"
    decisions: TopicName = "orders.decisions"
    dead_letters: TopicName = "dead-letters"
    alerts: TopicName = "alerts"

    store_log: TopicName = "shelfcast.store-log"
    checkpoints: TopicName = "shelfcast.checkpoints"
    evidence: TopicName = "shelfcast.evidence"
    tables: TopicName = "shelfcast.tables"
    models: TopicName = "shelfcast.models"
    pacer: TopicName = "shelfcast.pacer"

    _prefixed: bool = False
    _mapped: "dict[str, MappedTopic]" = PrivateAttr({})

    @model_validator(mode="after")
    def _add_prefix(self) -> Self:
        if self._prefixed:  # Validation runs again when this becomes a field of Settings.
            return self
        self._prefixed = True
        names = self.model_dump(exclude={"prefix"})
        if len(set(names.values())) < len(names):
            raise ValueError("two SHELFCAST_TOPIC_* settings name the same topic")
        for field, name in names.items():
            setattr(self, field, self.prefix + name)
        return self

    def read_mapping(self, path: Path) -> None:
        """Its topics are further feeds, or take the place of the usual ones of their names."""
        from shelfcast.models.offline.mapping.topics import read_mapping

        mapped = {self.prefix + name: topic for name, topic in read_mapping(path).items()}
        if own := mapped.keys() & set(self.model_dump().values()) - self.feeds.keys():
            raise ShelfcastError(f"{path} names the topic {min(own)}, which Shelfcast writes.")
        self._mapped = mapped

    @property
    def feeds(self) -> "dict[str, tuple[str, ...] | MappedTopic]":
        """Each input topic with the event types it carries, or with its mapping."""
        fields = {field.default: name for name, field in Topics.model_fields.items()}
        usual = {getattr(self, fields[topic]): types for topic, types in INPUT_TOPICS.items()}
        return {**usual, **self._mapped}

    @property
    def catalogs(self) -> set[str]:
        """The input topics that carry only the catalog, which is read before the others."""
        kinds = set(INPUT_TOPICS["catalog"])
        return {self.catalog} | {name for name, t in self._mapped.items() if kinds >= set(t.types)}

    @property
    def json_outputs(self) -> dict[str, str]:
        """Each table that is published one JSON row a message, with its topic."""
        return {
            "recommendations": self.recommendations,
            "decisions": self.decisions,
            "dead_letters": self.dead_letters,
            "alerts": self.alerts,
        }

    def group(self, role: str) -> str:
        """The consumer group of a role; transactional ids are formed the same way."""
        return f"{self.prefix}shelfcast-{role}"


class OAuth(BaseSettings):
    """Where OAUTHBEARER tokens come from: an OIDC endpoint, or a function of the user's."""

    model_config = SettingsConfigDict(
        env_prefix="SHELFCAST_KAFKA_OAUTH_", env_ignore_empty=True, frozen=True
    )

    token_url: str | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    scope: str | None = None
    ca_file: FilePath | None = None
    callback: str | None = None
    extensions: str = ""

    @property
    def extension_values(self) -> dict[str, str]:
        return dict(_EXTENSION.findall(self.extensions))

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [self.token_url, self.client_id, self.client_secret]
        if any(given) and (self.callback or not all(given)):
            raise ValueError(
                "set SHELFCAST_KAFKA_OAUTH_TOKEN_URL, _CLIENT_ID and _CLIENT_SECRET together, "
                "or else only _CALLBACK"
            )
        if self.token_url and not _TOKEN_URL.fullmatch(self.token_url):
            raise ValueError(
                "SHELFCAST_KAFKA_OAUTH_TOKEN_URL must look like https://HOST/PATH. "
                "Only this machine's own address may use http://"
            )
        if self.extensions and not all(map(_EXTENSION.fullmatch, self.extensions.split(","))):
            raise ValueError(
                "SHELFCAST_KAFKA_OAUTH_EXTENSIONS must look like name=value,name=value"
            )
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SHELFCAST_", env_ignore_empty=True)

    kafka_bootstrap: str = "127.0.0.1:9092"
    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = (
        "PLAIN"
    )
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_key_password: SecretStr | None = None
    kafka_oauth: OAuth = Field(default_factory=OAuth)
    kafka_compression: Literal["lz4", "gzip", "none"] = "lz4"
    kafka_timeout_seconds: float = Field(15, gt=0)

    shards: int = Field(4, ge=1, le=1024)
    partitions: int = Field(4, ge=1, le=1024)
    replication_factor: int | None = Field(None, ge=1)
    retention_days: int = Field(14, ge=1)

    model: Path | None = None
    mapping: FilePath | None = None
    shadow: bool = False
    checkpoint_seconds: float = Field(60, gt=0)
    session_timeout_seconds: float = Field(10, ge=1, le=300)
    stall_seconds: float = Field(120, gt=0)

    health_host: str = "127.0.0.1"
    health_port: int | None = Field(None, ge=0, le=65_000)
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    topics: Topics = Field(default_factory=Topics)

    @property
    def uses_sasl(self) -> bool:
        return self.kafka_security_protocol.startswith("SASL")

    @property
    def uses_tls(self) -> bool:
        return self.kafka_security_protocol.endswith("SSL")

    @property
    def uses_oauth(self) -> bool:
        return self.uses_sasl and self.kafka_sasl_mechanism == "OAUTHBEARER"

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        if bool(self.kafka_oauth.token_url or self.kafka_oauth.callback) != self.uses_oauth:
            raise ValueError(
                "SHELFCAST_KAFKA_OAUTH_TOKEN_URL or _CALLBACK goes together with "
                "SHELFCAST_KAFKA_SASL_MECHANISM=OAUTHBEARER and "
                "SHELFCAST_KAFKA_SECURITY_PROTOCOL=SASL_SSL: set all or none"
            )
        credentials = [self.kafka_username is not None, self.kafka_password is not None]
        if self.uses_oauth and any(credentials):
            raise ValueError("OAUTHBEARER takes no SHELFCAST_KAFKA_USERNAME or _PASSWORD")
        if not self.uses_oauth and credentials != [self.uses_sasl] * 2:
            raise ValueError(
                "SHELFCAST_KAFKA_USERNAME and SHELFCAST_KAFKA_PASSWORD go together with "
                "SHELFCAST_KAFKA_SECURITY_PROTOCOL=SASL_SSL or SASL_PLAINTEXT: set all or none"
            )
        if (self.kafka_ca_file or self.kafka_cert_file) and not self.uses_tls:
            raise ValueError(
                "a certificate is set, but TLS is off: "
                "set SHELFCAST_KAFKA_SECURITY_PROTOCOL to SSL or SASL_SSL"
            )
        if bool(self.kafka_cert_file) != bool(self.kafka_key_file):
            raise ValueError("set SHELFCAST_KAFKA_CERT_FILE and SHELFCAST_KAFKA_KEY_FILE together")
        return self

    @model_validator(mode="after")
    def _read_mapping(self) -> Self:
        if self.mapping:
            self.topics.read_mapping(self.mapping)
        return self

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Reads the environment; flags that are not None win. Errors never quote a value."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            prefixes = {kind.__name__: kind.model_config["env_prefix"] for kind in (Topics, OAuth)}
            prefix = prefixes.get(error.title, "SHELFCAST_")
            faults = [
                f"{prefix}{str(fault['loc'][0]).upper()}: {fault['msg']}"
                if fault["loc"]
                else fault["msg"].removeprefix("Value error, ")
                for fault in error.errors()
            ]
            raise ShelfcastError("Bad settings. " + "; ".join(faults)) from None
