"""Apache Kafka set up as strictly as a hosted service, and a token endpoint for it.

It takes only tokens, which last a few seconds. It enforces ACLs, caps a request as Azure Event
Hubs does, and refuses most topic settings. The broker's plain port is for the tests' own use.
"""

import base64
import json
import os
import re
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.support.kafka import SCRIPT, Broker, free_ports, wait_for
from tests.support.tools import tool

SECRET = "correct-horse"
# A token is said to last this long, and does last a little longer, for a machine under load.
STATED_SECONDS, VALID_SECONDS = 4, 14
ROLES = ("ingest", "updater", "pool", "sink")
_GUIDE = Path(__file__).parents[2] / "docs" / "deploy.md"
_LOGIN = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
_RESOURCES = {"Topic": "TOPIC", "Group": "GROUP", "TransactionalId": "TRANSACTIONAL_ID"}
_POLICY = """
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;

public class Strict implements org.apache.kafka.server.policy.CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("__")) return;
        for (Map.Entry<String, String> setting : topic.configs().entrySet()) {
            String name = setting.getKey(), value = setting.getValue();
            boolean fine = name.equals("retention.ms") ? !value.equals("-1")
                : name.equals("cleanup.policy")
                    && !(value.equals("compact") && topic.topic().startsWith("basic."));
            if (!fine) throw new PolicyViolationException("Not on this plan");
        }
    }
    public void configure(Map<String, ?> settings) {}
    public void close() {}
}
"""


def token_for(account):
    """An unsigned JWT, which is what Kafka's own validator for tests takes."""
    claims = {"sub": account, "exp": int(time.time()) + VALID_SECONDS}
    parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims)]
    return "".join(f"{base64.urlsafe_b64encode(part).decode().rstrip('=')}." for part in parts)


def callback():
    return token_for(os.environ["SHELFCAST_TEST_ACCOUNT"]), time.time() + STATED_SECONDS


class _Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        signed_in = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
        account, _, secret = signed_in.decode().partition(":")
        self.server.asked.append((account, time.time(), form))
        if self.server.status != 200:
            status, body = self.server.status, {}
        elif secret != SECRET:
            status, body = 401, {"error": "invalid_client", "error_description": f"Not {secret}"}
        else:
            status, body = 200, {"access_token": token_for(account), "expires_in": STATED_SECONDS}
        self.send_response(status)
        self.send_header("Location", self.server.url)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def token_endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Endpoint) as server:
        server.asked, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/token"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def hosted_broker(folder):
    broker, (port,) = Broker(folder), free_ports(1)
    broker.public_address = f"127.0.0.1:{port}"
    ports = {"PLAINTEXT": broker.port, "CONTROLLER": broker.controller_port, "SASL_PLAINTEXT": port}
    spoken = [f"{name}:{name.replace('CONTROLLER', 'PLAINTEXT')}" for name in ports]
    own = "listener.name.sasl_plaintext"
    broker.properties = f"""
listeners={",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())}
listener.security.protocol.map={",".join(spoken)}
{own}.sasl.enabled.mechanisms=OAUTHBEARER
{own}.oauthbearer.sasl.jaas.config={_LOGIN} required unsecuredLoginStringClaim_sub="broker";
{own}.oauthbearer.connections.max.reauth.ms=3600000
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
socket.request.max.bytes=1046528
create.topic.policy.class.name=Strict
"""
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=_jars_with_policy(folder)):
        broker.start()
    try:
        yield broker
    finally:
        broker.kill()


def _jars_with_policy(folder):
    """A cache like that of deploy/kafka.sh, with one more jar in it."""
    subprocess.run(["bash", SCRIPT, "--fetch"], check=True)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    version = (
        os.environ.get("KAFKA_VERSION") or re.search(r"VERSION:-([\d.]+)", SCRIPT.read_text())[1]
    )
    jars = folder / "shelfcast" / f"kafka-{version}"
    jars.mkdir(parents=True)
    for jar in (cache / "shelfcast" / jars.name).iterdir():
        (jars / jar.name).symlink_to(jar)
    (folder / "Strict.java").write_text(_POLICY)
    compiler = [tool("javac"), "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", f"{jars}/*"]
    subprocess.run([*compiler, "Strict.java"], cwd=folder, check=True)
    subprocess.run([tool("jar"), "cf", jars / "strict.jar", "Strict.class"], cwd=folder, check=True)
    return str(folder)


def documented_acls(*accounts):
    """The rules that docs/deploy.md gives these accounts, as (operation, resource, name)."""
    guide = _GUIDE.read_text().partition("### Access rules")[2].partition("\n##")[0]
    sets = dict(re.findall(r"- \*The (\w+)\* are (.*?)\.\n", guide, re.DOTALL))
    wanted = {*accounts, *(ROLES if "An operator" in accounts else ())}
    wanted |= {"Every role"} if wanted & set(ROLES) else set()
    rules = set()
    for row in re.findall(r"(?m)^\| (.*) \|$", guide):
        account, operations, resource, names = row.split(" | ")
        if account.strip("`") in wanted:
            names = re.sub(r"[Tt]he (\w+)", lambda found: sets[found[1]], names)
            listed = re.findall(r"`(.*?)`", names)
            rules |= {(op, resource, name) for op in operations.split(", ") for name in listed}
    return rules


def grant(admin, account, rules, prefix):
    bindings = [
        AclBinding(
            ResourceType[_RESOURCES[resource]],
            prefix + name.removesuffix("*"),
            ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
            f"User:{account}",
            "*",
            AclOperation[re.sub(r"\B(?=[A-Z])", "_", operation).upper()],
            AclPermissionType.ALLOW,
        )
        for operation, resource, name in rules
    ]
    for reply in admin.create_acls(bindings).values():
        reply.result()
    # The broker applies them a moment after the controller has answered.
    anything = (ResourceType.ANY, None, ResourcePatternType.ANY, f"User:{account}", None)
    own = AclBindingFilter(*anything, AclOperation.ANY, AclPermissionType.ANY)
    wait_for(lambda: len(admin.describe_acls(own).result()) == len(bindings), "the ACLs")
