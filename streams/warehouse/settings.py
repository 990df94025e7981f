"""Where ClickHouse is and how to sign in."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from shelfcast.schemas.errors import ShelfcastError

_EMBEDDED_SCHEME = "chdb://"
# The URL itself stays out of every message: it may hold a password.
_URL_HELP = (
    "SHELFCAST_CLICKHOUSE_URL must look like http://HOST:8123/DATABASE, "
    "https://HOST:8443/DATABASE or chdb://DIR. Percent-encode a password inside it, "
    "or give it as SHELFCAST_CLICKHOUSE_PASSWORD."
)


@dataclass(frozen=True)
class Server:
    scheme: str
    host: str
    port: int
    database: str | None
    user: str | None
    password: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}/{self.database or ''}".rstrip("/")


class WarehouseSettings(BaseSettings):
    """Read from `SHELFCAST_CLICKHOUSE_*`. A user or password here wins over the URL's."""

    model_config = SettingsConfigDict(
        env_prefix="SHELFCAST_CLICKHOUSE_", env_ignore_empty=True, hide_input_in_errors=True
    )

    url: SecretStr | None = None
    user: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def location(self) -> Server | Path:
        """The server, or the folder of an embedded database."""
        if self.url is None:
            raise ShelfcastError(
                "No ClickHouse is configured. Set SHELFCAST_CLICKHOUSE_URL, such as "
                "http://localhost:8123/shelfcast, or read a replay's folder with --db DIR."
            )
        url = self.url.get_secret_value().strip()
        if url.startswith(_EMBEDDED_SCHEME):
            return Path(url.removeprefix(_EMBEDDED_SCHEME))
        server = self._parse_server(url)
        self._check_tls_files(server)
        return server

    def _parse_server(self, url: str) -> Server:
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise ShelfcastError(_URL_HELP) from None
        database = parts.path.strip("/")
        plain = not parts.query and not parts.fragment and re.fullmatch(r"[\w-]*", database)
        if parts.scheme not in ("http", "https") or not parts.hostname or not plain:
            raise ShelfcastError(_URL_HELP)
        return Server(
            scheme=parts.scheme,
            host=parts.hostname,
            port=port or (8443 if parts.scheme == "https" else 8123),
            database=database or None,
            user=self.user or unquote(parts.username or "") or None,
            password=(
                self.password.get_secret_value() if self.password else unquote(parts.password or "")
            ),
        )

    def _check_tls_files(self, server: Server) -> None:
        files = {"CA_FILE": self.ca_file, "CERT_FILE": self.cert_file, "KEY_FILE": self.key_file}
        for name, path in files.items():
            if path is not None and server.scheme != "https":
                raise ShelfcastError(
                    f"SHELFCAST_CLICKHOUSE_{name} is set, but the URL is not encrypted. "
                    "Start SHELFCAST_CLICKHOUSE_URL with https://."
                )
            if path is not None and not path.is_file():
                raise ShelfcastError(f"SHELFCAST_CLICKHOUSE_{name} names {path}: no such file.")
