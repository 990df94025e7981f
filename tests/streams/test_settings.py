import os

import pytest

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.settings import Settings

OAUTH = {"KAFKA_SECURITY_PROTOCOL": "SASL_SSL", "KAFKA_SASL_MECHANISM": "OAUTHBEARER"}
OIDC = OAUTH | {
    "KAFKA_OAUTH_TOKEN_URL": "https://login.invalid/token",
    "KAFKA_OAUTH_CLIENT_ID": "ann",
    "KAFKA_OAUTH_CLIENT_SECRET": "hunter2",
}


@pytest.fixture
def load(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SHELFCAST_")]:
        monkeypatch.delenv(name)

    def with_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"SHELFCAST_{name}", value)
        return Settings.load()

    return with_variables


def test_the_prefix_goes_once_before_every_topic_and_group(load):
    topics = load(TOPIC_PREFIX="north.", TOPIC_SALES="receipts").topics
    assert (topics.sales, topics.final_orders) == ("north.receipts", "north.orders.final")
    assert topics.feeds["north.receipts"] == ("sale",)
    assert topics.group("sink") == "north.shelfcast-sink"


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"SHARDS": "0"}, "SHELFCAST_SHARDS"),
        ({"TOPIC_PREFIX": "a b"}, "SHELFCAST_TOPIC_PREFIX"),
        ({"TOPIC_PRICES": "pos.sales"}, "same topic"),
        ({"KAFKA_USERNAME": "u", "KAFKA_PASSWORD": "hunter2"}, "SECURITY_PROTOCOL"),
        ({"KAFKA_SECURITY_PROTOCOL": "SASL_SSL", "KAFKA_PASSWORD": "hunter2"}, "USERNAME"),
        (OAUTH, "TOKEN_URL or _CALLBACK"),
        ({"KAFKA_OAUTH_CALLBACK": "msk:token"}, "MECHANISM=OAUTHBEARER"),
        (OAUTH | {"KAFKA_OAUTH_CLIENT_SECRET": "hunter2"}, "_CLIENT_ID"),
        (OIDC | {"KAFKA_OAUTH_TOKEN_URL": "http://login.invalid/token"}, "https://"),
        (OIDC | {"KAFKA_OAUTH_TOKEN_URL": "https://a:hunter2@login.invalid/"}, "https://"),
        (OIDC | {"KAFKA_OAUTH_EXTENSIONS": "pool"}, "name=value"),
        (OIDC | {"KAFKA_OAUTH_CA_FILE": "absent"}, "SHELFCAST_KAFKA_OAUTH_CA_FILE"),
        (OIDC | {"KAFKA_PASSWORD": "hunter2"}, "takes no"),
        ({"KAFKA_CA_FILE": __file__}, "TLS is off"),
        ({"KAFKA_SECURITY_PROTOCOL": "SSL", "KAFKA_CERT_FILE": __file__}, "KEY_FILE"),
        ({"KAFKA_SECURITY_PROTOCOL": "SSL", "KAFKA_CA_FILE": "absent"}, "KAFKA_CA_FILE"),
    ],
)
def test_bad_settings_are_named_and_secrets_are_not(load, variables, named):
    with pytest.raises(ShelfcastError, match=named) as raised:
        load(**variables)
    assert "hunter2" not in str(raised.value)


def test_printed_settings_hide_passwords(load):
    sasl = {"KAFKA_SECURITY_PROTOCOL": "SASL_SSL", "KAFKA_USERNAME": "u"}
    assert "hunter2" not in repr(load(**sasl, KAFKA_PASSWORD="hunter2"))
