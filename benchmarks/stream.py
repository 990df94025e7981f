"""Shelfcast against two peers, on Apache Kafka and the same messages. See docs/speed.md.

python benchmarks/stream.py --json results.json
python benchmarks/stream.py --small --only throughput peers live
"""

import argparse
import json
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

# The harness shares the tests' broker and workers, which are not part of the package.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.streaming import ageing, backlog, live, peers
from benchmarks.streaming.load import TODAY, Chain, Load, trading
from benchmarks.streaming.service import warm_service
from benchmarks.streaming.sizing import sizing
from shelfcast.models.core.clock import HOUR, MINUTE
from shelfcast.models.core.kernels import compile_kernels
from tests.support.kafka import Broker

PARTS = ("throughput", "peers", "live", "variants", "ageing")
# The main backlog runs from 18:30 to 19:30, so it holds the close of an hour.
BACKLOG_START = TODAY + 18 * HOUR + 30 * MINUTE
# Each size: its default, its value under --small, and what it means.
SIZES = {
    "stores": (200, 20, "stores in the chain"),
    "items": (5_000, 500, "items in each store"),
    "lines_per_store_item": (4, 4, "the backlog's length"),
    "warm_days": (14, 7, "days of sales before the run; 57 fill the ring"),
    "faust_lines": (40_000, 5_000, "lines for the slow peer, from the start of the backlog"),
    "rate": (20_000, 2_000, "lines a second while latency is measured"),
    "seconds": (30, 6, "how long latency is measured"),
    "ageing_days": (120, 16, "simulated days for the memory readings"),
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name, (default, _, meaning) in SIZES.items():
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=int, help=f"{meaning} ({default:,})"
        )
    parser.add_argument("--small", action="store_true", help="sizes that only prove the harness")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--quix-python", default=sys.executable, help="a Python with quixstreams")
    parser.add_argument(
        "--json", nargs="?", const="-", metavar="FILE", help="default: standard output"
    )
    options = parser.parse_args()
    for name, (default, small, _) in SIZES.items():
        if getattr(options, name) is None:
            setattr(options, name, small if options.small else default)
        if getattr(options, name) < (3 if name == "seconds" else 1):
            parser.error(f"--{name.replace('_', '-')} is too small")
    if "peers" in options.only and not peers.has_quix(options.quix_python):
        parser.error("quixstreams is missing: install it elsewhere, and give --quix-python")
    return options


class Run:
    def __init__(self, options: argparse.Namespace, address: str, folder: Path) -> None:
        self.options, self.address, self.folder = options, address, folder
        self.chain = Chain(options.stores, options.items)
        self.results: dict[str, Any] = {"store_items": self.chain.size}
        self._started = time.monotonic()

    def note(self, **results: Any) -> None:
        self.results |= results
        for name, value in results.items():
            print(
                f"[{time.monotonic() - self._started:4.0f} s] {name}: {_shown(value)}",
                file=sys.stderr,
            )

    def load(self, chain: Chain, start: int = BACKLOG_START, times: int = 1, **shape: int) -> Load:
        lines = times * chain.size * self.options.lines_per_store_item
        return trading(chain, lines, start, HOUR, **shape)

    def service(self, chain: Chain, now: int = BACKLOG_START) -> Any:
        return warm_service(self.address, self.folder, chain, self.options.warm_days, now)

    def main_size(self) -> None:
        with self.service(self.chain) as service:
            self.note(warm_days=self.options.warm_days)
            service.start_updaters()
            drained = backlog.drain(service, self.load(self.chain), [])
            self.note(shelfcast=drained["lines_per_cpu_second"], shelfcast_details=drained)
            if "live" in self.options.only:
                self._live(service)

    def _live(self, service: Any) -> None:
        seconds, rate, start = self.options.seconds, self.options.rate, BACKLOG_START + HOUR
        # More often than by default, so that every shard checkpoints while latency is measured.
        self.note(restore_seconds=service.start_updaters(checkpoint_seconds=seconds / 2))
        restores = service.updaters[0].entries("Restored")
        self.note(of_which_reading_state_seconds=sum(each["seconds"] for each in restores))
        service.settle()
        self.note(**live.latency(service, start, seconds, rate))
        trickle = max(rate // 10, 200)
        self.note(**live.price_change(service, start + 8 * MINUTE, trickle))
        self.note(**live.cutoff(service, max(seconds / 2, 3), trickle))
        self.note(**live.day_close(service, max(seconds / 2, 3), trickle))
        service.settle()
        self.note(**live.projection(service, seconds, rate))

    def peers(self) -> None:
        load, where = self.load(self.chain), (self.address, self.folder)
        quix = peers.quix_counter(*where, load, self.options.quix_python)
        self.note(quix_counter=quix["lines_per_cpu_second"], quix_counter_details=quix)
        faust = peers.faust_per_event(*where, load.first_receipts(self.options.faust_lines))
        self.note(faust_per_event=faust["lines_per_cpu_second"], faust_per_event_details=faust)

    def variants(self) -> None:
        """A tenth and a hundredth of the chain. The tenth also tries the other shapes of work."""
        tenth = Chain(max(self.chain.stores // 10, 1), self.chain.items)
        start, earlier = BACKLOG_START - 4 * HOUR, []
        with self.service(tenth, start) as service:
            for name, workers, shape in (
                ("tenth", 1, {}),
                ("tenth_two_workers", 2, {}),
                ("tenth_single_lines", 1, {"receipt_lines": 1}),
                ("tenth_long_backlog", 1, {"times": 10}),
            ):
                load = self.load(tenth, start + len(earlier) * HOUR, **shape)
                service.start_updaters(workers)
                self.note(**{name: backlog.drain(service, load, earlier)})
                earlier.append(load)
            self.note(sink=backlog.sink(service))
        with self.service(self.hundredth) as service:
            service.start_updaters()
            self.note(hundredth=backlog.drain(service, self.load(self.hundredth), []))

    @property
    def hundredth(self) -> Chain:
        return Chain(max(self.chain.stores // 10, 1), max(self.chain.items // 10, 2))

    def compare(self) -> None:
        results = self.results
        if "shelfcast" not in results:
            return
        for peer in ("quix_counter", "faust_per_event"):
            if peer in results:
                self.note(**{f"times_{peer}": results["shelfcast"] / results[peer]})
        if "hundredth" in results:
            sizes = [results[name] for name in ("hundredth", "tenth", "shelfcast_details")]
            rates = [size["lines_per_cpu_second"] for size in sizes]
            added = sizes[-1]["resident_bytes"] - sizes[0]["resident_bytes"]
            self.note(
                cost_per_line_growth=rates[0] / rates[-1],
                cost_per_line_spread=max(rates) / min(rates),
                bytes_per_store_item=added / max(self.chain.size - self.hundredth.size, 1),
            )
            if "cutoff_seconds" in results:
                self.note(sizing=sizing(results))


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_shown(each)}" for name, each in value.items())
    if isinstance(value, list):
        return "".join(f"\n    {_shown(each)}" for each in value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def main() -> None:
    options = arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the broker is stopped too
    # An updater that had to compile would keep the compiler's memory, and only the first would.
    compile_kernels()
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder) / "kafka") as broker:
        run = Run(options, broker.address, Path(folder))
        if {"throughput", "live"} & set(options.only):
            run.main_size()
        if "peers" in options.only:
            run.peers()
        if "variants" in options.only:
            run.variants()
        if "ageing" in options.only:
            run.note(memory_by_day=ageing.memory_by_day(run.hundredth, options.ageing_days))
        run.compare()
    if options.json == "-":
        print(json.dumps(run.results, indent=2))
    elif options.json:
        Path(options.json).write_text(json.dumps(run.results, indent=2) + "\n")


if __name__ == "__main__":
    main()
