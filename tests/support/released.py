"""The release, commit b1a1c8c: the samples that it wrote, and its code as real processes."""

import io
import json
import os
import subprocess
import sys
import tarfile
import zlib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.warehouse.client import Warehouse
from tests.support import service

COMMIT = "b1a1c8c"
ROOT = Path(__file__).parents[2]
# The names of the sample's trained bundle, and of the release's starter.
TRAINED, STARTER = "0c5525952836", "531f123a5d8f"

# The release's command line, with ingest reading the wall clock from a file.
_LAUNCHER = """
import sys
from pathlib import Path

from shelfcast.streams import cli
from shelfcast.streams.roles import ingest

folder = Path(sys.argv.pop(1))
assert Path(cli.__file__).is_relative_to(folder), f"{cli.__file__} is not the release's"
ingest._wall = lambda: int((folder / "wall").read_text())
cli.main()
"""


def unpack(kind, folder):
    """The `replay`, `kafka` or `bundle` sample's folder, and what the release gave for it."""
    name = f"{kind}-{COMMIT}"
    with tarfile.open(ROOT / "tests" / "samples" / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name, json.loads((folder / name / "expected.json").read_text())


def read_tables(folder, *tables):
    """Rows of JSON values, as `expected.json` has them."""
    with Warehouse.embedded(folder, wait_seconds=60) as warehouse:
        texts = {name: warehouse.query(f"SELECT * FROM {name}", "JSONEachRow") for name in tables}
    return {name: list(map(json.loads, text.splitlines())) for name, text in texts.items()}


@dataclass(frozen=True)
class Message:
    partition: int
    offset: int
    key: str | None
    value: bytes | None


def read_messages(sample, topic):
    messages = []
    with (sample / f"{topic}.messages").open("rb") as file:
        while line := file.readline():
            fields = json.loads(line)
            size = fields.pop("size")
            messages.append(Message(**fields, value=None if size is None else file.read(size)))
    return messages


def write_messages(settings, topic, messages):
    """Each at its old offset in an empty topic. Fillers stand where transaction markers did."""
    writer, ends = Writer(settings), {}
    for message in messages:
        for _ in range(ends.get(message.partition, 0), message.offset):
            writer.write(topic, b"", b"filler", partition=message.partition)
        key = message.key and message.key.encode()
        writer.write(topic, message.value, key, partition=message.partition)
        ends[message.partition] = message.offset + 1
    writer.confirm()


def for_log(message, log_id):
    """A checkpoint's message, tied to another store log: a broker draws each topic's id."""
    if message.key != "manifest":
        return message
    manifest = json.loads(zlib.decompress(message.value)) | {"log_id": log_id}
    value = zlib.compress(json.dumps(manifest).encode())
    return Message(message.partition, message.offset, message.key, value)


class Release:
    """The release's code, from git. Without it the test is skipped, but in CI it fails."""

    def __init__(self, folder):
        self._folder = folder
        command = ["git", "-C", ROOT, "archive", COMMIT, "models", "schemas", "streams"]
        try:
            packed = subprocess.run(command, capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"this test needs git and a clone that has commit {COMMIT}")
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extractall(folder / "shelfcast", filter="data")

    def set_wall_clock(self, moment):
        """It stands still there, so that days of a live feed can pass in seconds."""
        partial = self._folder / "wall.partial"
        partial.write_text(str(int(moment.timestamp() * 1000)))
        partial.replace(self._folder / "wall")

    @contextmanager
    def installed(self):
        """Commands and workers that start inside this block run the release."""
        command = [sys.executable, "-P", "-c", _LAUNCHER, str(self._folder)]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(service, "COMMAND", command)
            patch.setenv("PYTHONPATH", str(self._folder))
            yield
