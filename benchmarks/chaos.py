"""Kills the roles over and over under a long feed, then checks every total against the input.

    python -m benchmarks.chaos [--kills 100] [--lines 5000000] [--seed 0]

It starts its own Apache Kafka and an HTTP front over chdb, both on loopback.
"""

import argparse
import json
import os
import tempfile
import time
from collections import Counter
from pathlib import Path

from rich.progress import track

from shelfcast.streams.settings import Settings
from tests.support.chaos import ROLES, Chaos
from tests.support.clickhouse_http import ClickHouseServer
from tests.support.kafka import Broker
from tests.support.service import Workers
from tests.support.verifier import Feed

DAYS = 21
LINES_PER_RECEIPT = 8
FAULTS = {"ingest": 3, "updater": 3, "checkpoint": 2, "pool": 1, "sink": 1}


def run(folder: Path, kills: int, lines: int, seed: int) -> dict[str, object]:
    feed = Feed(seed, DAYS, lines // LINES_PER_RECEIPT, stores=30, items=500)
    with (
        Broker(folder / "kafka") as broker,
        ClickHouseServer(folder / "clickhouse") as clickhouse,
        Workers(folder) as workers,
    ):
        for name in [name for name in os.environ if name.startswith("SHELFCAST_")]:
            del os.environ[name]
        os.environ.update(
            SHELFCAST_KAFKA_BOOTSTRAP=broker.address,
            SHELFCAST_KAFKA_TIMEOUT_SECONDS="60",
            SHELFCAST_HEALTH_PORT="0",
            SHELFCAST_CHECKPOINT_SECONDS="2",
            SHELFCAST_SESSION_TIMEOUT_SECONDS="3",
        )
        chaos = Chaos(Settings.load(), workers, clickhouse.url, feed, seed)
        for role in ROLES:
            chaos.start(role)
        faults = chaos.random.choices(list(FAULTS), list(FAULTS.values()), k=kills)
        started, share = time.monotonic(), 0.9 / kills
        for fault in track(faults[:-1], "Killing"):
            chaos.revive()
            if fault == "checkpoint":
                chaos.kill_in_checkpoint(share)
            else:
                chaos.running[fault][0].wait_ready()
                chaos.kill_at_random(fault, share)
        chaos.go_live()
        chaos.kill("updater")
        compared = chaos.finish()
    return {
        "lines": feed.lines,
        "kills": chaos.kills,
        "by_fault": Counter([*faults[:-1], "updater"]),
        "seconds": round(time.monotonic() - started),
        "all_equal": compared,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--lines", type=int, default=5_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the logs and data")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        print(json.dumps(run(folder, options.kills, options.lines, options.seed), indent=2))


if __name__ == "__main__":
    main()
