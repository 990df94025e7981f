import json

import polars as pl
import pytest

from shelfcast.models.core.log.events import Events
from shelfcast.models.offline.mapping.topics import read_mapping
from tests.support.mapped import encoded


@pytest.fixture
def topic(tmp_path):
    def first_topic(toml):
        (tmp_path / "own.toml").write_text(toml)
        return next(iter(read_mapping(tmp_path / "own.toml").values()))

    return first_topic


@pytest.fixture
def mapped():
    def events_and_reasons(topic, *messages):
        """Each event as the dict of its stated fields."""
        result = topic.read(encoded(messages), "t", range(len(messages)))
        bare = {
            k: f.with_columns(raw=pl.lit(None, pl.Binary)) for k, f in result.events.tables.items()
        }
        stated = lambda fields: {k: v for k, v in fields.items() if v is not None}  # noqa: E731
        events = [
            json.loads(line, object_hook=stated) for line in Events(bare).json_lines()["json"]
        ]
        return events, result.letters["reason"].to_list()

    return events_and_reasons
