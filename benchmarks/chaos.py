"""Kills roles and brokers over and over, then checks every total and every final order.

    python -m benchmarks.chaos [--kills 100] [--lines 500000] [--seed 0]

Half of the kills fall in a backlog, and half around the freezes of a live feed. It starts its own
three Apache Kafka brokers and an HTTP front over chdb, all on loopback.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from datetime import timedelta
from itertools import cycle
from pathlib import Path

import pytest
from rich.progress import track

from tests.support.chaos import ROLES
from tests.support.clickhouse_http import ClickHouseServer
from tests.support.clock import WallClock
from tests.support.kafka import ThreeBrokers, settings_for, wait_for
from tests.support.live_chaos import FIRST_FREEZE, GO_LIVE, STEP, LiveChaos
from tests.support.service import Workers
from tests.support.verifier import Feed

DAYS = 21
LINES_PER_RECEIPT = 8
FAULTS = {"ingest": 3, "updater": 2, "checkpoint": 1, "pool": 2, "sink": 2}
# A round begins with the death of a broker, which stays down until the round is half over.
ROUND_KILLS = 10


def kill(chaos: LiveChaos, fault: str, share: float) -> None:
    chaos.revive()
    if fault == "checkpoint":
        chaos.kill_in_checkpoint(share)
    elif fault == "updater over a cutoff":
        chaos.wait_for_finals()
        chaos.kill_updater_over_a_cutoff()
    else:
        wait_for(lambda: chaos.revive() or chaos.running[fault][0].get("/readyz"), fault, 300)
        chaos.kill_at_random(fault, share)


def plan(kills: int, seed: int) -> list[list[str]]:
    """The faults of each round after its broker's. The last round ends with a late updater."""
    pick = random.Random(seed)
    sizes = [min(ROUND_KILLS, kills - done) for done in range(0, kills, ROUND_KILLS)]
    rounds = [pick.choices(list(FAULTS), list(FAULTS.values()), k=size - 1) for size in sizes]
    rounds[-1][-1:] = ["updater over a cutoff"]
    return rounds


def run(folder: Path, kills: int, lines: int, seed: int) -> dict[str, object]:
    rounds = plan(kills, seed)
    in_backlog = len(rounds) // 2
    end = FIRST_FREEZE + (len(rounds) - in_backlog + 1) * STEP + timedelta(minutes=2)
    feed = Feed(seed, DAYS, lines // LINES_PER_RECEIPT, stores=12, items=192, live_until=end)
    with (
        pytest.MonkeyPatch.context() as patch,
        ThreeBrokers(folder / "kafka") as brokers,
        ClickHouseServer(folder / "clickhouse") as clickhouse,
        Workers(folder) as workers,
    ):
        clock = WallClock(folder / "clock", patch, GO_LIVE - timedelta(hours=1))
        settings = settings_for(brokers, patch, SHARDS="4", SESSION_TIMEOUT_SECONDS="3")
        chaos = LiveChaos(settings, workers, clickhouse.url, feed, seed, brokers, clock)
        for role in ROLES:
            chaos.start(role)
        # The backlog ends days ago, so that the feed does not go live yet.
        started, share, victims = time.monotonic(), 1.6 / kills, cycle(range(3))
        for number, faults in enumerate(track(rounds, "Killing")):
            brokers.heal()
            if number == in_backlog:
                chaos.go_live()
            if live := number >= in_backlog:
                chaos.approach_freeze(chaos.random.uniform(0, 5))
            chaos.kill_broker(next(victims))
            for done, fault in enumerate(faults):
                if done == len(faults) // 2:
                    brokers.revive()
                kill(chaos, fault, share)
            if live:
                chaos.wait_for_finals()
        compared = chaos.finish()
    return {
        "lines": feed.lines,
        "kills": chaos.kills,
        "by_fault": Counter(fault for faults in rounds for fault in ["broker", *faults]),
        "seconds": round(time.monotonic() - started),
        "all_equal": compared,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--lines", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the logs and data")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        print(json.dumps(run(folder, options.kills, options.lines, options.seed), indent=2))


if __name__ == "__main__":
    main()
