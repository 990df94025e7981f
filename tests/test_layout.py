import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["schemas", "models", "streams"]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", ["schemas", "models"])
def test_imports_run_one_way(layer):
    above = tuple(f"shelfcast.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])
    outside = ("faust", "confluent_kafka", "clickhouse_connect", "socket")
    found = [
        (str(path.relative_to(ROOT)), name)
        for path in (ROOT / layer).rglob("*.py")
        for name in imports_of(path)
        if name.startswith(above + outside)
    ]
    assert found == []


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for layer in LAYERS for path in (ROOT / layer).rglob("*.py")}
    assert set(listed) == {".".join(["shelfcast", *f.relative_to(ROOT).parts]) for f in folders}


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "shelfcast.streams", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "replay" in done.stdout
    assert not loaded & {"numpy", "polars", "faust", "onnxruntime", "torch", "pydantic"}
