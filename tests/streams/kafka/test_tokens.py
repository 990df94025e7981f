import time

import pytest

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka import tokens
from shelfcast.streams.kafka.clients import KafkaUnavailableError, client_config
from shelfcast.streams.kafka.tokens import NoTokenNow, Tokens, tokens_for
from shelfcast.streams.settings import OAuth, Settings
from tests.support.hosted_kafka import SECRET, token_endpoint


@pytest.fixture
def endpoint():
    tokens_for.cache_clear()
    with token_endpoint() as server:
        yield server


def sign_in(**oauth):
    mechanism = {"kafka_security_protocol": "SASL_SSL", "kafka_sasl_mechanism": "OAUTHBEARER"}
    return client_config(Settings(**mechanism, kafka_oauth=OAuth(**oauth)))["oauth_cb"](None)


def test_the_grant_names_its_scope_and_the_token_goes_with_its_extensions(endpoint):
    account = {"token_url": endpoint.url, "client_id": "ann", "client_secret": SECRET}
    token, expiry, _, extensions = sign_in(**account, scope="a b", extensions="pool=p-1, zone=z")
    assert token.startswith("eyJ") and expiry > endpoint.asked[0][1]
    assert extensions == {"pool": "p-1", "zone": "z"}
    assert endpoint.asked[0][2] == {"grant_type": ["client_credentials"], "scope": ["a b"]}


@pytest.mark.parametrize(
    ("status", "kind", "said"),
    [
        (200, ShelfcastError, "HTTP 401, invalid_client.*_CLIENT_SECRET"),
        (302, ShelfcastError, "HTTP 302"),
        (503, KafkaUnavailableError, "HTTP 503"),
    ],
)
def test_a_refusal_is_told_from_an_outage_and_the_secret_goes_nowhere(endpoint, status, kind, said):
    endpoint.status = status
    with pytest.raises(ShelfcastError, match=said) as refusal:
        sign_in(token_url=endpoint.url, client_id="ann", client_secret="wrong-horse")
    assert type(refusal.value) is kind and "horse" not in str(refusal.value)
    assert len(endpoint.asked) == 1


def test_a_token_is_renewed_halfway_and_outlasts_an_outage_of_its_source(monkeypatch):
    now, answers = [0], [("first", 100), NoTokenNow("down"), NoTokenNow("down"), ("next", 300)]
    monkeypatch.setattr(tokens, "time", type("Clock", (), {"time": lambda: now[0]}))

    def fetch():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    def token_at(moment):
        now[0] = moment
        return source.current()[0]

    source = Tokens(fetch)
    assert [token_at(0), token_at(49), token_at(50)] == ["first"] * 3
    with pytest.raises(NoTokenNow):
        token_at(100)
    assert token_at(101) == "next"


def in_milliseconds():
    return "horse", time.time() * 1000


def failing():
    raise PermissionError("horse")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("in_milliseconds", "Divide milliseconds"),
        ("failing", "raised PermissionError"),
        ("absent", "cannot be loaded"),
    ],
)
def test_a_faulty_callback_is_named(name, said):
    with pytest.raises(ShelfcastError, match=said) as refusal:
        sign_in(callback=f"{__name__}:{name}")
    assert "horse" not in str(refusal.value)
