"""Shards built apart, in worker processes, against the same shards built together."""

import multiprocessing
import os
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, time

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.history import folder as folders
from shelfcast.models.offline.history.events import history_events
from shelfcast.models.offline.history.layout import read_layout
from shelfcast.models.offline.history.shares import split_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History
from shelfcast.streams.bootstrap import passes
from shelfcast.streams.bootstrap.opening import opening_stock
from shelfcast.streams.bootstrap.seeding import Request, build
from shelfcast.streams.bootstrap.workers import Workers
from tests.support import tasks
from tests.support.events import starter

SHARDS = 3


def chain_in_two_zones():
    history = simulate_chain(ChainSpec(stores=5, items=4, days=20, seed=3)).history(lines=True)
    zones = pl.Series(["Europe/Berlin", "Asia/Kolkata"] * 3).head(5)
    # Few hours, for speed. One store opens late, and one item has stock that runs out.
    lines = history.lines.filter(pl.col("ts").dt.hour().is_in([10, 17]))
    late = (pl.col("store_id") == "S002") & (pl.col("ts").dt.date() < history.last_day)
    counted = lines.head(1).select("ts", "store_id", "item_id", kind=pl.lit("count"), quantity=9)
    return replace(
        history,
        stores=history.stores.with_columns(time_zone=zones),
        lines=lines.filter(~late),
        inventory=counted,
    )


def test_the_state_is_that_of_one_process_with_a_pool(tmp_path, monkeypatch):
    path, counts = tmp_path / "history", tmp_path / "counts.csv"
    folders.write_history(chain_in_two_zones(), path)
    counts.write_text("store_id,item_id,quantity\nS001,I001,12\nS004,I002,3\n")
    history, steps, shares = folders.read_history(path), [], []
    until = datetime.combine(history.last_day, time(15), UTC)
    end = int(until.timestamp() * 1000)
    monkeypatch.setattr(folders, "PART_ROWS", 100)
    request = Request(path, until, counts=counts, workers=2)
    built = build(request, SHARDS, starter().bundle, True, tmp_path, shares.append, steps.append)
    assert (built.stores, built.store_items) == (5, 20)
    assert shares == sorted(shares) and "Filling the ledger: 3 of 3 shards done." in steps
    assert not multiprocessing.active_children()

    together = Playback([Shard() for _ in range(SHARDS)])
    together.warm_up(starter(), end)
    for events in history_events(history, None, until):
        together.feed(events)
    together.advance(end)
    stock = opening_stock(counts, None, history.stores, until, read_layout(path))
    together.apply(Record(Events.from_frames({"inventory": stock}), model=starter().name))

    assert built.timeline.pacer == together.pacer
    assert built.evidence.keys() == together.evidence.keys()
    assert all(frame.equals(together.evidence[key]) for key, frame in built.evidence.items())
    assert sum(shard.world.evidence.of_item.others.any() for shard in together.shards) > 1
    outputs = [each for stash in built.stashes for each in stash.take(passes.OUTPUTS)]
    days = pl.concat(frame for table, frame in outputs if table == "closed_days")
    key = ["store_id", "item_id", "day"]
    expected_days = together.drain()["closed_days"].drop("version").sort(key)
    assert days.drop("version").sort(key).equals(expected_days)
    for stash, shard in zip(built.stashes, together.shards, strict=True):
        shard.seal(end)
        shard.scoring.renew()
        found, expected = passes.restored(stash).export(), shard.export()
        assert found.keys() == expected.keys()
        for name in expected.keys() - {"header.offset"}:
            np.testing.assert_array_equal(found[name], expected[name], name)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "shard 0 was killed.*fewer --workers"),
        ("os._exit(3)", "shard 0 ended with status 3"),
        ("raise MemoryError", "out of memory.*fewer --workers"),
        ("1 / 0", "(?s)ZeroDivisionError.*Shard 0 failed"),
    ],
)
def test_a_worker_that_fails_is_named(code, cause):
    with pytest.raises(ShelfcastError, match=cause) as error, Workers(2) as workers:
        workers.map(tasks.run, [(code,)], print)
    assert "Nothing was installed" in str(error.value)
    assert not multiprocessing.active_children()


KILLED_COMMAND = """
import os, signal
from multiprocessing import active_children
from shelfcast.streams.bootstrap.scratch import scratch_folder
from shelfcast.streams.bootstrap.workers import Workers
signal.signal(signal.SIGHUP, signal.SIG_DFL)
with scratch_folder() as folder, Workers({workers}):
    assert not folder.parent.stat().st_mode & 0o077
    (folder / "state").touch()
    {kill}
"""


@pytest.mark.parametrize(
    ("workers", "kill", "number"),
    [
        (2, "os.kill(os.getpid(), 9)", signal.SIGKILL),
        # As while it reads or installs, when there are no workers.
        (1, "[(p.kill(), p.join()) for p in active_children()]; os.kill(os.getpid(), 9)", 9),
        # As when its terminal closes.
        (2, "os.killpg(os.getpid(), signal.SIGHUP)", signal.SIGHUP),
    ],
)
def test_a_killed_command_leaves_no_process_and_no_file(tmp_path, workers, kill, number):
    script = KILLED_COMMAND.format(workers=workers, kill=kill)
    # This returns once no process holds the output open.
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        start_new_session=True,
        capture_output=True,
        timeout=60,
    )
    assert done.returncode == -number
    assert not list(tmp_path.iterdir())


def test_a_shard_with_only_older_sales_still_gets_the_catalog(tmp_path, monkeypatch):
    history = simulate_chain(ChainSpec(stores=2, items=3, days=4)).history(lines=False)
    closed = (pl.col("store_id") == "S001") & (pl.col("date") == history.last_day)
    tables = History(sales=history.sales.filter(~closed), items=history.items)
    folders.write_history(tables, tmp_path / "history")
    monkeypatch.setattr(folders, "PART_ROWS", 1)
    _, shares = split_history(tmp_path / "history", SHARDS, tmp_path / "rows")
    for share in shares:
        with share.opened() as parts:
            catalog = next(history_events(parts, history.last_day), Events())
        assert catalog.tables["item"].height == 3
