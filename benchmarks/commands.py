"""Times each command on a simulated chain, at a usual size and at ten times that.

python benchmarks/commands.py --json commands.json
python benchmarks/commands.py --stores 1 --items 30 --only check plan
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from datetime import date, timedelta
from multiprocessing import get_context
from pathlib import Path

# The harness shares the tests' broker, which is not part of the package.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

FIRST_DAY = date(2025, 3, 3)
DAYS = 90
_LAST_WEEK = FIRST_DAY + timedelta(DAYS - 7)
_DATABASE = "replay-parquet"
# Each runs in a folder that `write_inputs` has filled. STORES and ITEMS stand for the size.
COMMANDS = {
    "help": ["--help"],
    "demo": ["demo"],
    "check": ["check", "csv"],
    "replay-events": ["replay", "events.jsonl", "--out", "replay-events"],
    "replay-parquet": ["replay", "parquet", "--out", _DATABASE],
    "replay-csv": ["replay", "csv", "--out", "replay-csv"],
    "query": [
        "query",
        "--db",
        _DATABASE,
        "SELECT * FROM latest_recommendations WHERE store_id = 'S001'",
    ],
    "views": ["query", "--db", _DATABASE, "SELECT * FROM forecast_accuracy"],
    "explain": ["explain", "S001", "I001", "--db", _DATABASE],
    "send": ["send", "parquet"],
    "bootstrap": ["bootstrap", "parquet", "--until", str(FIRST_DAY + timedelta(DAYS))],
    "train": ["train", "parquet", "--out", "model"],
    "backtest": ["backtest", "parquet", "--from", str(_LAST_WEEK), "--model", "starter"],
    "simulate": ["simulate", "--stores", "STORES", "--items", "ITEMS"],
    "plan": ["plan", "parquet", "--horizon-weeks", "2", "--evaluate-from", str(_LAST_WEEK)],
}
_OF_ONE_SIZE = ("help", "demo")
_ON_KAFKA = {"send", "bootstrap"}


def write_inputs(folder: Path, stores: int, items: int) -> int:
    """Returns the number of sale lines."""
    from shelfcast.models.offline.history.events import history_events
    from shelfcast.models.offline.history.folder import write_history
    from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain

    history = simulate_chain(ChainSpec(stores, items, DAYS, start=FIRST_DAY)).history()
    write_history(history, folder / "parquet")
    write_history(history, folder / "csv", "csv")
    with (folder / "events.jsonl").open("wb") as file:
        for events in history_events(history):
            file.writelines(line + b"\n" for line in events.json_lines()["json"])
    return history.lines.height


def measure(arguments: list[str], folder: Path, variables: dict[str, str]) -> dict[str, float]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("SHELFCAST_")}
    command, log = [sys.executable, "-m", "shelfcast.streams", *arguments], folder / "output.log"
    started = time.monotonic()
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=inherited | variables, stdout=output, stderr=output
        )
    try:
        _, status, usage = os.wait4(process.pid, 0)
    finally:
        process.kill()
    if status:
        sys.exit(f"shelfcast {' '.join(arguments)} failed:\n{log.read_text()[-2000:]}")
    return {
        "seconds": round(time.monotonic() - started, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_megabytes": usage.ru_maxrss // 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--stores", type=int, default=10, help="the usual size (10)")
    parser.add_argument("--items", type=int, default=200, help="items in each store (200)")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()
    wanted = set(options.only)
    if any(_DATABASE in COMMANDS[name] for name in wanted):
        wanted.add("replay-parquet")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the broker is stopped too

    results = []
    with ExitStack() as stack:
        root, variables = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        if wanted & _ON_KAFKA:
            from tests.support.kafka import Broker

            variables["SHELFCAST_KAFKA_BOOTSTRAP"] = stack.enter_context(
                Broker(root / "kafka")
            ).address
        print(f"{'command':<16}{'lines':>12}{'seconds':>10}{'CPU':>10}{'peak MB':>10}")
        for stores in (options.stores, 10 * options.stores):
            folder, size = root / str(stores), {"STORES": str(stores), "ITEMS": str(options.items)}
            # In another process, since a child's peak memory starts at its parent's.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                lines = process.submit(write_inputs, folder, stores, options.items).result()
            for name in [each for each in COMMANDS if each in wanted]:
                arguments = [size.get(each, each) for each in COMMANDS[name]]
                prefix = {"SHELFCAST_TOPIC_PREFIX": f"{name}{stores}."}
                spent = measure(arguments, folder, variables | prefix)
                results.append({"command": name, "stores": stores, "lines": lines} | spent)
                shown = "" if name in _OF_ONE_SIZE else f"{lines:,}"
                print(
                    f"{name:<16}{shown:>12}" + "".join(f"{v:>10}" for v in spent.values()),
                    flush=True,
                )
            wanted -= set(_OF_ONE_SIZE)
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
