"""Times each command and the Python API, at a usual size and at ten times that.

python benchmarks/commands.py --json commands.json
python benchmarks/commands.py --only check plan --sizes 1

Each runs once, as a new process, on a simulated chain. CPU time includes its worker processes, and
peak memory is that of its largest process. stream.py times `run`, and page.py times `web`.
"""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date, timedelta
from multiprocessing import get_context
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The harness shares the tests' broker, which is not part of the package.
sys.path.insert(0, str(ROOT))

FIRST_DAY, DAYS = date(2025, 3, 3), 63
_END, _LAST_WEEK = FIRST_DAY + timedelta(DAYS), FIRST_DAY + timedelta(DAYS - 7)
_MAPPING = shlex.quote(str(ROOT / "deploy/examples/mappings/till-and-prices.toml"))


@dataclass(frozen=True)
class Job:
    """`line` follows `python`, in the folder of the inputs. {stores} and {items} are the size."""

    line: str
    after: str | None = None
    on_kafka: bool = False
    variables: dict[str, str] = field(default_factory=dict)


def _command(line: str, after: str | None = None, on_kafka: bool = False, **variables: str) -> Job:
    return Job(f"-m shelfcast.streams {line}", after, on_kafka, variables)


def _python(call: str) -> Job:
    imports = "import polars as pl; from shelfcast.models import *"
    return Job(f"-c {shlex.quote(f'{imports}; {call}')}")


OF_ONE_SIZE = {
    "help": _command("--help"),
    "first-demo": _command("demo", NUMBA_CACHE_DIR="nothing-compiled"),
    "demo": _command("demo"),
    "replay-400": _command("replay 400.jsonl --out db-400"),
    "replay-year": _command("replay year --out db-year"),
    "replay-year-daily": _command("replay year-daily --out db-year-daily"),
}
OF_EACH_SIZE = {
    "check": _command("check csv"),
    "map": _command(f"map {_MAPPING} till.jsonl --feed pos"),
    "replay-parquet": _command("replay parquet --out db-parquet"),
    "replay-csv": _command("replay csv --out db-csv"),
    "replay-events": _command("replay events.jsonl --out db"),
    "replay-shadow": _command("replay shadow.jsonl --shadow --out db-shadow"),
    "query": _command(
        "query --db db \"SELECT * FROM latest_recommendations WHERE store_id = 'S001'\"",
        "replay-events",
    ),
    "views": _command("query --db db 'SELECT * FROM forecast_accuracy'", "replay-events"),
    "explain": _command("explain S001 I001 --db db", "replay-events"),
    "orders": _command(f"orders --db db --delivery {_LAST_WEEK} --out o.xlsx", "replay-events"),
    "pilot": _command("pilot --db db-shadow --report pilot.html", "replay-shadow"),
    "bootstrap": _command(f"bootstrap parquet --until {_END}", on_kafka=True),
    "model": _command("model activate similar-model --history parquet", "bootstrap", on_kafka=True),
    "send": _command("send parquet", on_kafka=True),
    "doctor": _command("doctor", "send", on_kafka=True, SHELFCAST_CLICKHOUSE_URL="chdb://empty"),
    "dead-letters": _command("dead-letters", "bootstrap", on_kafka=True),
    "train": _command("train parquet --out model"),
    "backtest": _command(f"backtest parquet --from {_LAST_WEEK} --model starter"),
    "simulate": _command("simulate --stores {stores} --items {items} --days 14"),
    "plan": _command(f"plan parquet --horizon-weeks 2 --evaluate-from {_LAST_WEEK}"),
    "api-read": _python("read_history('csv')"),
    "api-forecast": _python("forecast(pl.read_parquet('daily.parquet'))"),
    "api-backtest": _python(f"backtest(pl.read_parquet('daily.parquet'), '{_LAST_WEEK}')"),
}
JOBS = OF_ONE_SIZE | OF_EACH_SIZE


def measure(line: str, folder: Path, variables: dict[str, str]) -> dict[str, float]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("SHELFCAST_")}
    command, log = [sys.executable, *shlex.split(line)], folder / "output.log"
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
        print(f"python {line} failed:\n{log.read_text()[-2000:]}", file=sys.stderr)
        return {}
    return {
        "seconds": round(time.monotonic() - started, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_megabytes": usage.ru_maxrss // 1024,
    }


def _write(writer: str, *arguments: object) -> int | None:
    from benchmarks import command_inputs

    return getattr(command_inputs, writer)(*arguments)


def write_inputs(writer: str, *arguments: object) -> int | None:
    """In another process, since a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_write, writer, *arguments).result()


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--stores", type=int, default=4, help="the usual size (4)")
    add("--items", type=int, default=100, help="items in each store (100)")
    add("--sizes", type=int, nargs="+", default=[1, 10], help="multiples of the stores (1 10)")
    add("--only", nargs="+", choices=JOBS, default=list(JOBS), metavar="NAME", help=" ".join(JOBS))
    add("--skip", nargs="+", choices=JOBS, default=[], metavar="NAME")
    add("--json", type=Path, metavar="FILE", help="rewritten after each measurement")
    add("--keep", type=Path, metavar="DIR", help="a new folder to leave the inputs and outputs in")
    return parser.parse_args()


def main() -> None:
    options = _options()
    wanted = set(options.only) - set(options.skip)
    wanted |= {JOBS[name].after or name for name in wanted}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the broker is stopped too
    results, broker = [], {}

    def run(names: Iterable[str], folder: Path, stores: int, lines: int | None) -> None:
        for name in (name for name in names if name in wanted):
            job, prefix = JOBS[name], {"SHELFCAST_TOPIC_PREFIX": f"{stores}."}
            line = job.line.format(stores=stores, items=options.items)
            spent = measure(line, folder, broker | prefix | job.variables)
            size = {"store_items": stores * options.items, "lines": lines} if lines else {}
            results.append({"command": name} | size | spent)
            cells = [*(size.values() or ["", ""]), *(spent.values() or ["failed"])]
            print(f"{name:<18}" + "".join(f"{cell:>12}" for cell in cells), flush=True)
            if options.json:
                options.json.write_text(json.dumps(results, indent=2) + "\n")

    with ExitStack() as stack:
        root = (options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        write_inputs("write_small", root, options.items, FIRST_DAY)
        headings = ("store-items", "lines", "seconds", "CPU", "peak MB")
        print(f"{'command':<18}" + "".join(f"{heading:>12}" for heading in headings))
        run(OF_ONE_SIZE, root, 1, None)
        if any(JOBS[name].on_kafka for name in wanted):
            from tests.support.kafka import Broker

            broker["SHELFCAST_KAFKA_BOOTSTRAP"] = stack.enter_context(
                Broker(root / "kafka")
            ).address
        for size in options.sizes if wanted & OF_EACH_SIZE.keys() else ():
            folder, stores = root / str(size), size * options.stores
            lines = write_inputs("write_chain", folder, stores, options.items, FIRST_DAY, DAYS)
            run(OF_EACH_SIZE, folder, stores, lines)
    sys.exit(not all("seconds" in result for result in results))


if __name__ == "__main__":
    main()
