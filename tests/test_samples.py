"""What an earlier release stored still opens. Add a sample for each new format; never renew one."""

import tarfile
from pathlib import Path

import pytest

from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.shard.shard import Shard
from shelfcast.streams.embedded.replay import replay
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.events import at, ms, sale, write_events

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize("name", ["record-1.bin"])
def test_a_store_log_record_with_every_event_type_applies(name):
    record, shard = Record.from_bytes((SAMPLES / name).read_bytes()), Shard()
    assert (record.tick, len(record.events.tables)) == (Tick(ms(0, 12)), 9)
    shard.apply(record)
    assert shard.drain()["daily_sales"]["units"].to_list() == [2.5]


@pytest.mark.parametrize("name", ["replay-1.tar.xz"])
def test_a_replay_folder_continues_with_its_state_and_its_clickhouse(name, tmp_path):
    """The sample counted 100 of A, then sold 12 a day on days 0 to 2, and has receipt `first`."""
    with tarfile.open(SAMPLES / name) as archive:
        archive.extractall(tmp_path, filter="data")
    more = [sale(at(2, 19.6), A=50, event_id="first"), sale(at(2, 20), A=4, event_id="new")]
    replay(write_events(tmp_path / "more.jsonl", more), tmp_path / "replay")
    with Warehouse.embedded(tmp_path / "replay") as warehouse:
        days = warehouse.rows("SELECT units FROM daily_sales ORDER BY day")
        [latest] = warehouse.rows("SELECT * FROM latest_recommendations")
    assert [day["units"] for day in days] == [12, 12, 16]
    assert (latest["on_hand"], latest["case_size"], latest["price"]) == (60, 6, 2)
