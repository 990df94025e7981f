"""SASL and TLS for both Kafka clients, on a broker of this test's own."""

import subprocess

import pytest
from confluent_kafka.admin import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.settings import Settings
from tests.support.events import at, sale, write_events
from tests.support.kafka import Broker, free_ports, require_kafka, wait_for
from tests.support.service import read_json, shelfcast

pytestmark = pytest.mark.kafka

PASSWORD = "correct-horse"
KEY_PASSWORD = "battery-staple"
PROTOCOLS = ("SSL", "SASL_SSL", "SASL_PLAINTEXT")
MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """One self-signed certificate serves as the authority, the broker's and the client's."""
    require_kafka()
    folder = tmp_path_factory.mktemp("secure")
    for command in (
        f"req -x509 -newkey rsa:2048 -passout pass:{KEY_PASSWORD} -keyout key.pem -out cert.pem "
        "-subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1",
        f"pkcs12 -export -inkey key.pem -passin pass:{KEY_PASSWORD} -in cert.pem -out store.p12 "
        "-passout pass:changeit",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    broker = Broker(folder)
    ports = dict(zip(PROTOCOLS, free_ports(3), strict=True))
    ports |= {"PLAINTEXT": broker.port, "CONTROLLER": broker.controller_port}
    named_as_they_speak = ",".join(f"{name}:{name}" for name in (*PROTOCOLS, "PLAINTEXT"))
    plain = f'{MODULES}.plain.PlainLoginModule required user_grocer="{PASSWORD}";'
    scram = f"{MODULES}.scram.ScramLoginModule required;"
    broker.properties = f"""
listeners={",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())}
listener.security.protocol.map=CONTROLLER:PLAINTEXT,{named_as_they_speak}
ssl.keystore.type=PKCS12
ssl.keystore.location={folder}/store.p12
ssl.keystore.password=changeit
ssl.truststore.type=PEM
ssl.truststore.location={folder}/cert.pem
listener.name.ssl.ssl.client.auth=required
listener.name.sasl_ssl.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram}
listener.name.sasl_plaintext.sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config={plain}
"""
    with broker:
        cluster = Cluster(Settings(kafka_bootstrap=broker.address, kafka_timeout_seconds=60))
        strength = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        user = UserScramCredentialUpsertion("grocer", strength, PASSWORD.encode())
        cluster.admin.alter_user_scram_credentials([user])["grocer"].result()
        account = {"kafka_username": "grocer", "kafka_password": PASSWORD}
        trust = {"kafka_ca_file": folder / "cert.pem"}
        identity = {"kafka_cert_file": folder / "cert.pem", "kafka_key_file": folder / "key.pem"}
        ways = {
            "SSL": trust | identity | {"kafka_key_password": KEY_PASSWORD},
            "SASL_SSL": trust | account | {"kafka_sasl_mechanism": "SCRAM-SHA-512"},
            "SASL_PLAINTEXT": account,
        }
        yield {
            name: way
            | {
                "kafka_security_protocol": name,
                "kafka_bootstrap": f"127.0.0.1:{ports[name]}",
                "health_port": 0,
            }
            for name, way in ways.items()
        }


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_sale_becomes_a_draft_and_no_secret_is_logged(secure, protocol, workers, tmp_path):
    variables, prefix = secure[protocol], f"{protocol.lower().replace('_', '-')}."
    source = write_events(tmp_path / "events.jsonl", [sale(at(0, 9), A=2)])
    shelfcast("send", source, topic_prefix=prefix, **variables)
    service = workers.start(
        "ingest", "updater", topic_prefix=prefix, log_level="DEBUG", **variables
    )
    service.wait_ready("updater")
    settings = Settings(**variables)
    drafts = wait_for(lambda: read_json(settings, f"{prefix}order.recommendations"), "a draft")
    assert drafts[0]["item_id"] == "A" and service.end() == 0
    log = service.log_file.read_text()
    assert "Checkpoint committed" in log and PASSWORD not in log and KEY_PASSWORD not in log


@pytest.mark.parametrize(
    ("protocol", "mistake", "named"),
    [
        ("SASL_SSL", {"kafka_password": "wrong-horse"}, "SHELFCAST_KAFKA_USERNAME"),
        ("SASL_SSL", {"kafka_ca_file": ""}, "SHELFCAST_KAFKA_CA_FILE"),
        ("SSL", {"kafka_key_password": "wrong-horse"}, "ssl.key"),
    ],
)
def test_a_wrong_credential_is_named_but_not_shown(secure, protocol, mistake, named):
    done = shelfcast("run", "ingest", "pool", check=False, **secure[protocol] | mistake)
    assert done.returncode == 1 and named in done.stderr
    assert "horse" not in done.stderr and "Traceback" not in done.stderr
