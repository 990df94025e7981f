"""The service on a strict broker, with exactly the ACLs that docs/deploy.md lists."""

import json
import os
import random
import re
import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from confluent_kafka.admin import ConfigResource, NewTopic

from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.models.core.state.chunks import to_chunks
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.dead_letters import letters_on_topic
from shelfcast.streams.kafka.access import check_access, needed_operations
from shelfcast.streams.kafka.checkpoints import Checkpoint, CheckpointWriter, read_state
from shelfcast.streams.kafka.clients import Writer, plain_errors
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.models import ModelStore
from shelfcast.streams.kafka.outputs import from_batch, publish
from shelfcast.streams.kafka.sending import send_source
from shelfcast.streams.kafka.topics import planned_topics, prepare_cluster
from shelfcast.streams.roles.process import EXIT_NEEDS_OPERATOR
from shelfcast.streams.settings import Settings, Topics
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.events import at, event, write_events
from tests.support.hosted_kafka import (
    ROLES,
    SECRET,
    VALID_SECONDS,
    documented_acls,
    grant,
    hosted_broker,
    token_endpoint,
)
from tests.support.kafka import require_kafka, wait_for
from tests.support.service import read_json, read_topic, shelfcast, wait_until_drained
from tests.support.verifier import Feed, produce

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    require_kafka()
    with token_endpoint() as endpoint, hosted_broker(tmp_path_factory.mktemp("hosted")) as broker:
        yield broker, endpoint


class Tenant:
    """A prefix on the broker. `settings` and `cluster` are the administrator's."""

    def __init__(self, broker, endpoint, monkeypatch):
        self._broker, self.endpoint, self._monkeypatch = broker, endpoint, monkeypatch
        self.prefix = f"t{uuid.uuid4().hex[:8]}."
        for name in [name for name in os.environ if name.startswith("SHELFCAST_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
        self._set(topic_prefix=self.prefix, shards=2, health_port=0, checkpoint_seconds=1)
        self._set(kafka_bootstrap=broker.address, kafka_timeout_seconds=60)
        self.settings = Settings.load()
        self.cluster, self.topics = Cluster(self.settings), self.settings.topics

    def _set(self, **variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(f"SHELFCAST_{name.upper()}", str(value))

    def account(self, rules, by_callback=False):
        """The variables of a new account with these rights."""
        name = uuid.uuid4().hex
        grant(self.cluster.admin, name, rules, self.prefix)
        variables = {
            "kafka_bootstrap": self._broker.public_address,
            "kafka_security_protocol": "SASL_PLAINTEXT",
            "kafka_sasl_mechanism": "OAUTHBEARER",
            "kafka_oauth_extensions": "logicalCluster=one",
        }
        if by_callback:
            callback = "tests.support.hosted_kafka:callback"
            return variables | {"kafka_oauth_callback": callback, "test_account": name}
        return variables | {
            "kafka_oauth_token_url": self.endpoint.url,
            "kafka_oauth_client_id": name,
            "kafka_oauth_client_secret": SECRET,
        }

    def become(self, rules):
        self._set(**self.account(rules))
        return Settings.load()


@pytest.fixture
def tenant(servers, monkeypatch):
    return Tenant(*servers, monkeypatch)


def test_the_guide_lists_the_rights_that_each_role_checks_and_every_topic():
    for role, operations in needed_operations(Topics()).items():
        checked = {(op, "Topic", name) for op, names in operations.items() for name in names}
        listed = {rule for rule in documented_acls(role) if rule[1] == "Topic"}
        assert {rule for rule in listed if not rule[0].startswith("Describe")} == checked
    described = {name for op, _, name in documented_acls("pool") if op == "Describe"}
    public = {name for name in planned_topics(Settings()) if not name.startswith("shelfcast.")}
    assert described == public | {"shelfcast.*"}


def test_each_role_and_command_works_with_its_own_rights(tenant, workers, tmp_path):
    settings, topics = tenant.settings, tenant.topics
    prepare_cluster(settings)
    operator = tenant.account(documented_acls("An operator"))
    feed = Feed(seed=0, days=0.3, receipts=60, items=15, ends_ago_days=1.1)
    produce(settings, feed.messages)
    # As long as the broker takes, and as long again when escaped as JSON.
    junk = [random.Random(0).randbytes(1_040_000), b"\x02" * 250_000]
    writer = Writer(settings, **{"message.max.bytes": 2**21})
    writer.write_all(topics.prices, junk, [None, None])
    writer.confirm()

    reports = {"clickhouse_url": f"chdb://{tmp_path / 'reports'}", "log_level": "DEBUG"}
    accounts = {role: tenant.account(documented_acls(role), role == "pool") for role in ROLES}
    running = {role: workers.start(role, **accounts[role], **reports) for role in ROLES}
    updater, ingest = running["updater"], running["ingest"]
    for worker in running.values():
        worker.wait_ready()
    updater.wait(lambda: read_json(settings, topics.final_orders), "a final order")

    # Its first token expires, and the broker ends the connections that were made with it.
    name = accounts["updater"]["kafka_oauth_client_id"]
    first = min(when for account, when, _ in tenant.endpoint.asked if account == name)
    time.sleep(max(first + VALID_SECONDS + 1 - time.time(), 0))
    now = datetime.now(UTC).isoformat()
    late = event("sale", now, store_id="S0", lines=[{"item_id": "late", "quantity": 1}])
    shelfcast(
        "send", write_events(tmp_path / "e", [late]), **tenant.account(documented_acls("send"))
    )
    ingest.wait(lambda: b"S0|late" in keys_of(settings, topics.recommendations), "a draft")
    wait_until_drained(settings, lambda: [updater])
    assert any(b'"chain"' in m.value()[:200] for m in read_topic(settings, topics.store_log))
    report = shelfcast("doctor", check=False, **operator).stdout  # The junk fails a feed.
    assert "Role sink" in report and not re.search("denies|rights|Missing", report), report

    for worker in running.values():
        assert worker.end() == 0, worker.log_file.read_text()[-3000:]
        log = worker.log_file.read_text()
        assert SECRET not in log and "eyJ" not in log and "uthorization" not in log
    with Warehouse.embedded(tmp_path / "reports") as warehouse:
        stored = warehouse.frame("SELECT hex(payload) AS p FROM dead_letters")["p"].str.decode(
            "hex"
        )
    assert set(junk) <= set(stored)
    assert set(junk) <= set(pl.concat(letters_on_topic(tenant.cluster))["payload"])

    (tmp_path / "history").mkdir()
    day = feed.end.date() - timedelta(2)
    (tmp_path / "history/sales.csv").write_text(f"date,store_id,item_id,units\n{day},S0,A,1\n")
    until = day + timedelta(1)
    shelfcast("bootstrap", tmp_path / "history", "--until", until, "--replace", **operator)
    shelfcast("dead-letters", "--resend", **operator)


def test_what_is_far_longer_than_a_request_still_arrives(tenant):
    prepare_cluster(tenant.settings)
    settings = tenant.become(documented_acls("An operator"))
    cluster, noise = Cluster(settings), np.random.default_rng(0).random(400_000)
    state, chunks = to_chunks({"noise": noise})
    checkpoints = CheckpointWriter(cluster, 0)
    checkpoints.write(Checkpoint("log", 2, state=state), chunks)
    assert np.array_equal(read_state(cluster, 0, checkpoints.last)["noise"], noise)

    writer, frame = Writer(settings), pl.DataFrame({"units": noise})
    publish(writer, settings.topics, "daily_sales", frame)
    writer.confirm()
    parts = [from_batch(m.value())[1] for m in read_topic(tenant.settings, settings.topics.tables)]
    assert pl.concat(parts).sort("units").equals(frame.sort("units"))

    starter, models = Bundle.read(None), ModelStore(cluster)
    models.activate(starter)
    assert models.active().to_bytes() == starter.to_bytes()


def keys_of(settings, topic):
    return [message.key() for message in read_topic(settings, topic)]


def without(rules, operation, name):
    kept = {rule for rule in rules if operation not in (None, rule[0]) or rule[2] != name}
    assert kept != rules
    return kept


@pytest.mark.parametrize(
    ("operation", "name", "said"),
    [
        ("DescribeConfigs", "shelfcast.*", r"denies this account DescribeConfigs on \S+shelfcast"),
        ("Write", "orders.final", r"denies this account Write on \S+orders.final\."),
        ("Write", "shelfcast-checkpoints-*", "needs Write on the transactional ids"),
        ("Read", "shelfcast-*", r"group \S+shelfcast-ingest. The account needs Read on the groups"),
        (None, "store.forecasts", r"missing or hidden.*store.forecasts \(partitions: 1, cleanup"),
    ],
)
def test_a_missing_right_is_named_at_the_start(tenant, operation, name, said):
    prepare_cluster(tenant.settings)
    settings = tenant.become(without(documented_acls(*ROLES), operation, name))
    with pytest.raises(ShelfcastError, match=said) as refusal, plain_errors():
        cluster = prepare_cluster(settings)
        check_access(cluster, ROLES)
        CheckpointWriter(cluster, 0)
    assert type(refusal.value) is ShelfcastError


def test_a_role_that_lacks_a_right_asks_for_an_operator(tenant, workers):
    prepare_cluster(tenant.settings)
    account = tenant.account(without(documented_acls("ingest"), "Write", "alerts"))
    worker = workers.start("ingest", **account)
    assert worker.process.wait(100) == EXIT_NEEDS_OPERATOR
    assert f"Write on {tenant.topics.alerts}." in worker.entries()[-1]["message"]


def test_refused_topic_settings_are_left_out_but_compaction_never_is(tenant, caplog, monkeypatch):
    prepare_cluster(tenant.become(documented_acls(*ROLES) | {("Create", "Topic", "*")}))

    def setting(topic, name):
        (reply,) = tenant.cluster.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return reply.result()[name].value

    assert setting(tenant.topics.checkpoints, "cleanup.policy") == "compact"
    assert setting(tenant.topics.store_log, "retention.ms") == str(14 * 86_400_000)
    assert f"refused retention.ms for topic {tenant.topics.catalog}," in caplog.text

    monkeypatch.setenv("SHELFCAST_TOPIC_PREFIX", "basic.")
    with pytest.raises(ShelfcastError, match=r"Not on this plan.*checkpoints.*policy=compact"):
        prepare_cluster(tenant.settings.model_copy(update={"topics": Topics()}))


def test_send_gives_a_compacted_catalog_keys_that_lose_nothing(tenant, tmp_path):
    topic = tenant.topics.catalog
    compacted = NewTopic(topic, 3, config={"cleanup.policy": "compact"})
    tenant.cluster.admin.create_topics([compacted])[topic].result()
    wait_for(lambda: tenant.cluster.partitions([topic]), "the topic")
    updates = [{"case_size": 6}, {"name": "Milk"}, {"case_size": 12}, {"case_size": -1}]
    events = [event("store", at(0), store_id="s", time_zone="UTC")] + [
        event("item", at(0), item_id=item, **scope, **update) | {"event_id": "reused"}
        for item in "AB"
        for scope in ({}, {"store_id": "s"})
        for update in updates
    ]
    send_source(write_events(tmp_path / "events", events), None, None, lambda _: None)

    left = {message.key(): message for message in read_topic(tenant.settings, topic)}
    assert len(left) == len(events)
    sent = [(m.partition(), json.loads(m.value())) for m in left.values()]
    own = [(n, e["case_size"]) for n, e in sent if "store_id" in e and e.get("case_size", 0) > 0]
    assert own == [(own[0][0], size) for size in (6, 12, 6, 12)]
