"""Messages that the first release wrote still open, and a newer release's are refused."""

import json
import zlib
from pathlib import Path

import pytest

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.checkpoints import Checkpoint
from shelfcast.streams.kafka.models import activations_from_bytes
from shelfcast.streams.kafka.outputs import from_batch
from shelfcast.streams.kafka.store_log import pacer_from_bytes

SAMPLES = Path(__file__).parents[2] / "samples" / "kafka"
NEWER = json.dumps({"format": 99}).encode()


def sample(name):
    return (SAMPLES / name).read_bytes()


def test_the_samples_open():
    checkpoint = Checkpoint.from_bytes(sample("manifest-1.zlib"))
    assert (checkpoint.shards, checkpoint.next_offset, checkpoint.chunk_offsets) == (
        4,
        7,
        {"a/0": 3},
    )
    assert pacer_from_bytes(sample("pacer-1.json")).zones == {"s": "Europe/Berlin"}
    assert activations_from_bytes(sample("activations-1.json"))[0].how == "activate"
    table, frame = from_batch(sample("table-1.bin"))
    assert (table, frame["units"].to_list()) == ("daily_sales", [1.5])


@pytest.mark.parametrize(
    ("read", "data"),
    [
        (Checkpoint.from_bytes, zlib.compress(NEWER)),
        (pacer_from_bytes, NEWER),
        (activations_from_bytes, NEWER),
        (from_batch, NEWER),
    ],
)
def test_a_newer_format_asks_for_an_upgrade(read, data):
    with pytest.raises(ShelfcastError, match="Upgrade"):
        read(data)


def test_a_damaged_manifest_names_the_way_out():
    with pytest.raises(ShelfcastError, match=r"damaged.*bootstrap"):
        Checkpoint.from_bytes(sample("manifest-1.zlib")[:-9])
