"""How Faust, which uses aiokafka, signs in to Kafka."""

import asyncio
from typing import Any

import faust
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError
from aiokafka.helpers import create_ssl_context
from faust.auth import OAuthCredentials

from shelfcast.streams.kafka.tokens import NoTokenNow, tokens_for
from shelfcast.streams.settings import OAuth, Settings


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, oauth: OAuth) -> None:
        self._oauth = oauth

    async def token(self) -> str:
        try:
            return (await asyncio.to_thread(tokens_for(self._oauth).current))[0]
        except NoTokenNow as error:
            # This is what aiokafka tries again.
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._oauth.extension_values


def faust_credentials(settings: Settings) -> Any:
    context = None
    if settings.uses_tls:
        files = (settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file)
        cafile, certfile, keyfile = (path and str(path) for path in files)
        password = settings.kafka_key_password and settings.kafka_key_password.get_secret_value()
        context = create_ssl_context(
            cafile=cafile, certfile=certfile, keyfile=keyfile, password=password
        )
    if settings.uses_oauth:
        provider = _TokenProvider(settings.kafka_oauth)
        return OAuthCredentials(oauth_cb=provider, ssl_context=context)
    if settings.kafka_password is None:
        return context
    return faust.SASLCredentials(
        username=settings.kafka_username,
        password=settings.kafka_password.get_secret_value(),
        mechanism=settings.kafka_sasl_mechanism,
        ssl_context=context,
    )
