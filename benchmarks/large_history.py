"""Peak memory and CPU time of a command on a long history of receipt lines, which it writes first.

python benchmarks/large_history.py --lines 10_000_000 FOLDER -- check FOLDER
"""

import argparse
import os
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

FIRST = datetime(2024, 1, 1, 7)
STORES, ITEMS = 20, 1_000
DAY_LINES, RECEIPT_LINES = 500_000, 8


def write(folder: Path, lines: int) -> None:
    import numpy as np
    import polars as pl

    folder.mkdir(parents=True)
    stores = pl.Series("store_id", [f"S{number:02}" for number in range(STORES)])
    items = pl.Series("item_id", [f"40{number:011}" for number in range(ITEMS)])
    stores.to_frame().with_columns(time_zone=pl.lit("Europe/Berlin")).write_csv(
        folder / "stores.csv"
    )
    rng, weights = np.random.default_rng(0), 1 / (np.arange(ITEMS) + 20)
    receipts, receipt = DAY_LINES // RECEIPT_LINES, np.arange(DAY_LINES) // RECEIPT_LINES
    with (folder / "lines.csv").open("wb") as file:
        for day in range(lines // DAY_LINES):
            seconds = np.sort(rng.integers(14 * 3600, size=receipts))[receipt]
            item = rng.choice(ITEMS, DAY_LINES, p=weights / weights.sum())
            quantity = rng.integers(1, 4, DAY_LINES)
            columns = {
                "ts": FIRST + timedelta(day) + pl.Series(seconds * 1000).cast(pl.Duration("ms")),
                "store_id": stores.gather(rng.integers(STORES, size=receipts)[receipt]),
                "item_id": items.gather(item),
                "quantity": quantity,
                "basket_id": receipt + day * receipts,
                "amount": (quantity * (0.99 + item % 9)).round(2),
            }
            pl.DataFrame(columns).write_csv(file, include_header=not day, datetime_format="%F %T")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="written unless it exists")
    parser.add_argument("--lines", type=int, default=10_000_000)
    parser.add_argument("command", nargs="*")
    given = parser.parse_args()
    if not given.folder.exists():
        write(given.folder, given.lines)
    if given.command:
        process = subprocess.Popen([sys.executable, "-m", "shelfcast.streams", *given.command])
        _, status, used = os.wait4(process.pid, 0)
        print(f"{used.ru_maxrss / 2**20:.2f} GB, {used.ru_utime + used.ru_stime:.0f} CPU seconds")
        sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    main()
