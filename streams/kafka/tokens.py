"""OAUTHBEARER tokens, from an OIDC endpoint or the user's function, shared by both clients."""

import base64
import json
import logging
import pkgutil
import re
import ssl
import threading
import time
import urllib.request
from collections.abc import Callable
from functools import cache, partial
from http.client import HTTPException
from urllib.parse import urlencode, urlsplit

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.settings import OAuth

logger = logging.getLogger(__name__)

# Its text, and when it expires in seconds since 1970.
Token = tuple[str, float]
_REQUEST_SECONDS = 10
_UNSTATED_LIFE_SECONDS = 60
_LONGEST_LIFE_SECONDS = 100 * 365 * 86_400
_BEARER = re.compile(r"[\w.~+/-]+=*", re.ASCII)  # RFC 7628


class NoTokenNow(ShelfcastError):
    """Asking again may help."""


class Tokens:
    """Renews a token once half of its life is over. Any thread may ask."""

    def __init__(self, fetch: Callable[[], Token]) -> None:
        self._fetch, self._lock = fetch, threading.Lock()
        self._token: Token = ("", 0)
        self._renew_at = 0.0

    def current(self) -> Token:
        with self._lock:
            if time.time() >= self._renew_at:
                try:
                    self._token = self._fetch()
                except ShelfcastError as error:
                    # librdkafka swallows what its callback raises, so this is the only trace.
                    if self._renew_at:
                        logger.warning("The token is not renewed: %s", error)
                    if time.time() >= self._token[1]:
                        raise
                self._renew_at = (time.time() + self._token[1]) / 2
            return self._token


@cache
def tokens_for(oauth: OAuth) -> Tokens:
    if oauth.callback is None:
        return Tokens(partial(_from_endpoint, oauth))
    try:
        return Tokens(partial(_from_callback, pkgutil.resolve_name(oauth.callback)))
    except (ImportError, AttributeError, ValueError) as error:
        raise ShelfcastError(
            f"SHELFCAST_KAFKA_OAUTH_CALLBACK cannot be loaded: {error}. It must be "
            "MODULE:FUNCTION, with the module installed or on PYTHONPATH."
        ) from None


def _from_callback(callback: Callable[[], object]) -> Token:
    try:
        result = callback()
    except Exception as error:
        # Its text is left out, since it may quote a credential.
        raise NoTokenNow(f"SHELFCAST_KAFKA_OAUTH_CALLBACK raised {type(error).__name__}.") from None
    match result:
        case (str(text), int(expiry) | float(expiry)) if _BEARER.fullmatch(text):
            if 0 < expiry - time.time() < _LONGEST_LIFE_SECONDS:
                return text, float(expiry)
    raise ShelfcastError(
        "SHELFCAST_KAFKA_OAUTH_CALLBACK must return a token and the time at which it will "
        "expire, in seconds since 1970. Divide milliseconds by 1000."
    )


def _from_endpoint(oauth: OAuth) -> Token:
    """The client credentials grant of RFC 6749."""
    url, secret = oauth.token_url or "", oauth.client_secret
    account = f"{oauth.client_id}:{secret.get_secret_value() if secret else ''}"
    form = {"grant_type": "client_credentials"} | ({"scope": oauth.scope} if oauth.scope else {})
    headers = {"Authorization": f"Basic {base64.b64encode(account.encode()).decode()}"}
    request = urllib.request.Request(url, urlencode(form).encode(), headers)
    place, asked_at = f"The token endpoint at {urlsplit(url).netloc}", time.time()
    try:
        with _opener(oauth).open(request, timeout=_REQUEST_SECONDS) as response:
            status, body = response.status, response.read()
    except (OSError, HTTPException) as error:
        raise NoTokenNow(
            f"{place} does not answer: {error}. Check SHELFCAST_KAFKA_OAUTH_TOKEN_URL and _CA_FILE."
        ) from None
    if status >= 500 or status in (408, 429):
        raise NoTokenNow(f"{place} answers with HTTP {status}.")
    try:
        reply = json.loads(body)
        if status == 200 and _BEARER.fullmatch(text := reply["access_token"]):
            return text, asked_at + float(reply.get("expires_in") or _UNSTATED_LIFE_SECONDS)
    except (ValueError, KeyError, TypeError):
        pass
    # Only the standard's own words are quoted: the rest of a reply may echo the request.
    word = re.search(rb"\b(?:invalid|unauthorized|unsupported)_(?:client|scope|grant\w*)\b", body)
    raise ShelfcastError(
        f"{place} gave no token (HTTP {status}{f', {word[0].decode()}' if word else ''}). "
        "Check SHELFCAST_KAFKA_OAUTH_TOKEN_URL, _CLIENT_ID, _CLIENT_SECRET and _SCOPE."
    )


def _opener(oauth: OAuth) -> urllib.request.OpenerDirector:
    """It follows no redirect and sends no plain HTTP to a proxy: either would get the secret."""
    opener, proxies = urllib.request.OpenerDirector(), urllib.request.getproxies()
    tunnels = {scheme: proxy for scheme, proxy in proxies.items() if scheme == "https"}
    opener.add_handler(urllib.request.ProxyHandler(tunnels))
    opener.add_handler(urllib.request.HTTPHandler())
    context = ssl.create_default_context(cafile=oauth.ca_file)
    opener.add_handler(urllib.request.HTTPSHandler(context=context))
    return opener
