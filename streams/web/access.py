"""Who may read the page, who may write through it, and under what name."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Self
from urllib.parse import unquote, urlsplit

from starlette.requests import Request

from shelfcast.schemas.errors import ShelfcastError

TOKEN_COOKIE, NAME_COOKIE = "shelfcast_token", "shelfcast_name"
_LOOPBACK = ("127.0.0.0/8", "::1")
_RELAYED = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")
_NEEDS_PROXY = (
    "To let others write, put a proxy that signs users in before the page, and start it with "
    "--user-header HEADER and --trusted-proxy ADDRESS."
)


class Forbidden(ShelfcastError):
    pass


@dataclass(frozen=True)
class Access:
    names: frozenset[str]
    write: bool
    user_header: str | None
    proxies: tuple[IPv4Network | IPv6Network, ...]

    @classmethod
    def of(
        cls,
        host: str = "127.0.0.1",
        names: Sequence[str] = (),
        write: bool = False,
        user_header: str | None = None,
        proxies: Sequence[str] = (),
    ) -> Self:
        """Refuses any choice under which a stranger could write, or choose a name."""
        if write and (names or not is_loopback(host)) and not user_header:
            raise ShelfcastError(f"--write alone serves this machine only. {_NEEDS_PROXY}")
        if user_header and not proxies and not is_loopback(host):
            raise ShelfcastError(
                f"Anyone who reaches {host} could send that header. {_NEEDS_PROXY}"
            )
        if proxies and not user_header:
            raise ShelfcastError("--trusted-proxy needs --user-header, which names the user.")
        try:
            networks = tuple(ip_network(proxy) for proxy in proxies or _LOOPBACK)
        except ValueError as error:
            raise ShelfcastError(
                f"--trusted-proxy takes an address or a network: {error}."
            ) from None
        if any(network.prefixlen == 0 for network in networks):
            raise ShelfcastError("--trusted-proxy must name the proxy, not every address.")
        known = frozenset(name.lower() for name in ("localhost", host, *names))
        return cls(known, write, user_header, networks)

    def check_host(self, request: Request) -> None:
        """Another site can point its own name at this address, and so read the page as its own."""
        with suppress(ValueError):
            name = urlsplit(f"//{request.headers.get('host', 'localhost')}").hostname or ""
            if name in self.names or ip_address(name) is not None:
                return
        raise Forbidden(
            "Unknown host name. Start `shelfcast web` with --allow-name NAME to serve it under "
            "this name."
        )

    def writer(self, request: Request) -> str:
        """The name of someone who may write. Without a proxy it is empty until they give one."""
        if not self.write:
            raise Forbidden(
                "This page only reads. Start `shelfcast web` with --write to settle orders."
            )
        peer = ip_address(request.client.host) if request.client else None
        is_trusted = peer is not None and any(peer in network for network in self.proxies)
        if not self.user_header:
            if not is_trusted or _is_relayed(request):
                raise Forbidden(f"This request comes from another machine. {_NEEDS_PROXY}")
            return unquote(request.cookies.get(NAME_COOKIE, ""))
        users = request.headers.getlist(self.user_header)
        if not is_trusted or len(users) != 1 or not users[0].strip():
            raise Forbidden("You are not signed in. Open the page through its sign-in proxy.")
        # Headers are read as Latin-1, and proxies send UTF-8.
        return users[0].encode("latin-1").decode(errors="replace").strip()

    def check_form(self, request: Request, token: str) -> None:
        """A form must come from this page: by the browser's word, and by the page's token."""
        site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
        if site:
            is_own = site == "same-origin"
        else:
            is_own = origin is None or origin.partition("://")[2] == request.headers.get("host")
        expected = request.cookies.get(TOKEN_COOKIE, "")
        if not (is_own and expected and secrets.compare_digest(token.encode(), expected.encode())):
            raise Forbidden("This form did not come from this page. Reload the page and try again.")


def _is_relayed(request: Request) -> bool:
    """A tunnel or a bare proxy adds no header, but the browser names the address that it asked."""
    headers = request.headers
    asked = [f"//{headers.get('host', 'localhost')}", *headers.getlist("origin")]
    with suppress(ValueError):
        # An origin with no host is no page's own, which `check_form` says.
        is_local = all(is_loopback(urlsplit(url).hostname or "localhost") for url in asked)
        return not is_local or any(header in headers for header in _RELAYED)
    return True


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
