import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = ["schemas", "models", "streams"]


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
