"""No container engine or cluster runs here. These check what can be checked without one."""

import json
import re
import subprocess
import tomllib
from itertools import chain
from pathlib import Path

import kubernetes_validate
import pytest
import typer
import yaml
from packaging.requirements import Requirement
from prometheus_client import REGISTRY

from shelfcast.streams.cli import build_app
from shelfcast.streams.commands.run import Role
from shelfcast.streams.registry import RegistrySettings
from shelfcast.streams.roles import metrics
from shelfcast.streams.settings import OAuth, Settings, Topics
from shelfcast.streams.warehouse.settings import WarehouseSettings
from tests.support.tools import tool

ROOT = Path(__file__).parents[2]
VARIABLES = {
    kind.model_config["env_prefix"] + field.upper()
    for kind in (Settings, OAuth, Topics, WarehouseSettings, RegistrySettings)
    for field in kind.model_fields
}


def parsed(name, *arguments):
    """The parameters of a command line, or an error. Nothing is run."""
    command = typer.main.get_command(build_app()).commands[name]
    return command.make_context(name, list(arguments)).params


def loaded(environment, monkeypatch):
    assert environment.keys() <= VARIABLES | {"TMPDIR"}
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return Settings.load(), WarehouseSettings().location()


@pytest.fixture(scope="module")
def services():
    command = [tool("docker-compose"), "--profile", "demo", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))["services"]


def test_compose_publishes_on_loopback_and_waits_for_health(services):
    for service in services.values():
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        assert all("healthcheck" in services[name] for name in service.get("depends_on", {}))


def test_compose_keeps_temporary_files_on_disk(services):
    service = services["shelfcast"]
    assert service["environment"]["TMPDIR"] in [volume["target"] for volume in service["volumes"]]


def test_compose_settings_lead_to_its_own_servers(services, monkeypatch):
    settings, server = loaded(services["shelfcast"]["environment"], monkeypatch)
    kafka, clickhouse = (services[name]["environment"] for name in ("kafka", server.host))
    assert f"INNER://{settings.kafka_bootstrap}" in kafka["KAFKA_ADVERTISED_LISTENERS"]
    assert server.user == clickhouse["CLICKHOUSE_USER"]
    assert server.password == clickhouse["CLICKHOUSE_PASSWORD"]

    assert not parsed(*services["shelfcast"]["command"])["roles"]
    ports = [port["target"] for port in services["shelfcast"]["ports"]]
    assert ports == list(range(settings.health_port, settings.health_port + len(Role)))
    assert parsed(*services["web"]["command"])["port"] == services["web"]["ports"][0]["target"]
    for name in ("shelfcast", "web"):
        compile(services[name]["healthcheck"]["test"][-1], name, "exec")
    assert (ROOT / "deploy/examples" / Path(services["demo-feed"]["entrypoint"][-1]).name).exists()


def test_the_image_copies_what_exists_and_does_not_run_as_root():
    text = (ROOT / "deploy/Dockerfile").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    copied = {path for line in re.findall(r"(?m)^COPY ([^-].*) ", text) for path in line.split()}
    admitted = re.findall(r"(?m)^!(.*)", (ROOT / "deploy/Dockerfile.dockerignore").read_text())
    assert copied == set(admitted) >= set(project["tool"]["setuptools"]["package-dir"].values())
    assert [path for path in copied if not (ROOT / path).exists()] == []
    assert re.search(r"ARG EXTRAS=(\w+)", text)[1] in project["project"]["optional-dependencies"]
    assert int(re.search(r"(?m)^USER (\d+)$", text)[1]) > 0


def test_kubernetes_runs_every_role_with_probes_on_its_port(monkeypatch):
    folder = ROOT / "deploy/kubernetes"
    (generator,) = yaml.safe_load((folder / "kustomization.yaml").read_text())["configMapGenerator"]
    environment = dict(literal.split("=") for literal in generator["literals"])
    settings, _ = loaded(environment | {"SHELFCAST_KAFKA_PASSWORD": "secret"}, monkeypatch)
    roles = []
    for deployment in yaml.safe_load((folder / "shelfcast.yaml").read_text())["items"]:
        kubernetes_validate.validate(deployment, kubernetes_validate.latest_version(), strict=True)
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        parameters, (port,) = parsed(*container["args"]), container["ports"]
        roles += parameters.get("roles", [])
        assert port["containerPort"] == parameters.get("port", settings.health_port)
        assert container["livenessProbe"]["httpGet"]["port"] == port["name"]
    assert roles == list(Role)


def test_alert_rules_fire_as_they_should():
    command = [tool("promtool"), "test", "rules", ROOT / "deploy/prometheus/alerts.test.yml"]
    subprocess.run(command, check=True)


def test_alert_rules_use_real_metrics_and_each_has_instructions():
    assert metrics.READY  # importing them registers them
    names = {
        metric.name + ("_total" if metric.type == "counter" else "")
        for metric in REGISTRY.collect()
    }
    rules = (ROOT / "deploy/prometheus/alerts.yml").read_text()
    manual = (ROOT / "docs/operating.md").read_text()
    assert set(re.findall(r"shelfcast_\w+", rules + manual)) <= names
    assert [name for name in re.findall(r"alert: (\w+)", rules) if name not in manual] == []


def test_the_manual_names_only_real_settings():
    for page in (ROOT / "docs").glob("*.md"):
        assert set(re.findall(r"SHELFCAST_[A-Z_]*[A-Z]\b", page.read_text())) <= VARIABLES, page


def test_nothing_that_uv_locks_can_hold_back_the_tested_versions():
    """uv resolves all groups and extras together, so each must be among those that CI pins."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups = project["dependency-groups"] | project["project"]["optional-dependencies"]
    lines = (ROOT / "deploy/constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    for wanted in map(Requirement, chain(project["project"]["dependencies"], *groups.values())):
        versions = [str(pin.specifier)[2:] for pin in pins if pin.name == wanted.name]
        assert any(version in wanted.specifier for version in versions), wanted
