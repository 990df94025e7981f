"""A mapping as its writer meets it: with typos, and on messages that are not JSON."""

import json
from io import BytesIO

import pytest

from shelfcast.models.core.log.letters import refuse
from shelfcast.models.offline.mapping.topics import read_mapping
from shelfcast.streams.dead_letters import export
from shelfcast.streams.doctor.mapping_trial import try_mapping
from shelfcast.streams.registry import Unframer
from shelfcast.streams.roles.decoding import decode
from tests.streams.roles.test_decoding import Message, plain_messages  # noqa: F401
from tests.streams.test_registry import avro_sale, registry  # noqa: F401

RECEIPT = {
    "event_id": "1",
    "occurred_at": "2025-03-10T09:15",
    "store_id": "s",
    "lines": [{"item_id": "a", "art": {"ean": "a"}, "quantity": 1, "cents": 199, "void": "Y"}],
}


@pytest.fixture
def mapping(tmp_path):
    def with_rules(rules, top=""):
        path = tmp_path / "own.toml"
        path.write_text(
            f'{top}\n[feeds.t]\ntype = "sale"\n[feeds.t.lines]\neach = "lines"\n{rules}'
        )
        return path

    return with_rules


def test_letters_of_avro_keep_its_bytes_and_are_exported_as_json(mapping, registry, monkeypatch):  # noqa: F811
    monkeypatch.setenv("SHELFCAST_SCHEMA_REGISTRY_URL", registry.url)
    messages = [Message("t", 0, 0, avro_sale())]
    (faulty,) = decode(messages, read_mapping(mapping('item_id = "ean"')), Unframer.from_env())
    (sound,) = decode(messages, read_mapping(mapping("")), Unframer.from_env())
    sales = sound.events["t", 0].tables["sale"]
    assert sales["lines"][0][0]["quantity"] == 0.125
    for letters in (faulty.letters, refuse("sale", sales, "late")):
        assert letters["payload"].to_list() == [avro_sale()]
        export([letters], file := BytesIO())
        assert json.loads(file.getvalue())["event_id"] == "r1"


@pytest.mark.parametrize(
    ("rule", "passes", "said"),
    [
        ('amount = { sql = "cnts / 100" }', False, "lines.amount: Input has no cnts"),
        ('amount = { sql = "cnts / 100", optional = true }', True, "lines[0].cents = 199"),
        ('item_id = "art"', False, "lines.item_id: Input is an object"),
        (
            'where = "voidd IS NULL"',
            True,
            "No message has voidd, which lines.where reads (own.toml",
        ),
    ],
)
def test_map_shows_a_typo(mapping, tmp_path, capsys, rule, passes, said):
    (sample := tmp_path / "t.jsonl").write_text(json.dumps(RECEIPT))
    assert try_mapping(mapping(rule), sample, None, 5, None) == passes
    assert said in capsys.readouterr().out


@pytest.mark.parametrize("listed", ["PLU00777", "PLU007*"])
def test_an_item_that_is_never_ordered_is_left_out_under_its_label_too(mapping, listed):
    top = 'barcodes = [{ pattern = "28IIIIIWWWWWC", item = "PLU{}" }]\n'
    topic = read_mapping(mapping("", f'{top}never_ordered = ["{listed}"]'))["t"]
    lines = [{"item_id": f"28{item}007501", "quantity": 1} for item in ("00777", "12345")]
    events = topic.read([json.dumps(RECEIPT | {"lines": lines}).encode()], "t", [0]).events
    assert [line["item_id"] for line in events.tables["sale"]["lines"][0]] == ["PLU12345"]
