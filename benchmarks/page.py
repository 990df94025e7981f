"""Times each page of `shelfcast web` over a large chain, on an embedded database.

python benchmarks/page.py --stores 200 --items 5000 --days 28

The server is a process of its own, and ClickHouse runs inside it, so its CPU time is all the work.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from warehouse import CLOSED_DAY, RECOMMENDATION, fill

from shelfcast.streams.warehouse.client import Warehouse

PAGES = [
    "/",
    "/?page=200",
    "/promotions",
    "/results",
    "/stock",
    "/feeds",
    "/find?q=milk",
    "/item?item=I7",
    "/order?at=S7&item=I7",
    "/?store=S7",
    "/sheet?store=S7",
    "/sheet/print?store=S7",
    "/sheet.csv?store=S7",
    "/stock?store=S7",
    "/results?store=S7",
    "/find?q=milk&store=S7",
]
DRAFT = RECOMMENDATION | {
    "reasons": "if(hold, ['More has sold than the stock records allow. Count the item.'], [])",
    "promo_type": "if(number % 5 = 0, 'discount', NULL)",
    "next_delivery_date": "delivery_date + 1",
    "case_size": "6",
    "correction": "1",
    "count_value": "rand(2) % 10",
}
FINAL = DRAFT | {"final": "true", "delivery_date": "toDate('2024-03-05')"}
STORES = """
INSERT INTO stored_store_health (store_id, time_zone, as_of, status)
SELECT concat('S', toString(number)), 'UTC', '2024-03-05 12:00:00', 'ok' FROM numbers({stores})
"""
ITEMS = """
INSERT INTO stored_items (item_id, name, department)
SELECT concat('I', toString(number)),
       concat(['Milk ', 'Éclair '][number % 2 + 1], toString(number)),
       concat('D', toString(number % 12))
FROM numbers({items})
"""


def build(folder: Path, days: int, **size: int) -> None:
    with Warehouse.embedded(folder) as warehouse:
        warehouse.migrate()
        fill(warehouse, "closed_days", CLOSED_DAY, days, **size)
        fill(warehouse, "final_orders", FINAL, 1, **size)
        fill(warehouse, "latest_recommendations", DRAFT, 2, **size)
        for statement in (STORES, ITEMS):
            warehouse.execute(statement.format(**size))
        # Merges that are left over would be counted as the page's work.
        warehouse.execute("OPTIMIZE TABLE stored_closed_days FINAL")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(address: str, pid: int, path: str) -> tuple[float, float]:
    """CPU and wall seconds until the page is there."""
    cpu, wall, connection = cpu_seconds(pid), time.monotonic(), HTTPConnection(address)
    while True:
        connection.request("GET", path)
        with connection.getresponse() as response:
            body = response.read()
        if response.status != 202:
            assert response.status == 200, body[-1000:]
            return cpu_seconds(pid) - cpu, time.monotonic() - wall
        time.sleep(2)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times each page.")
    for name, default in {"stores": 200, "items": 5000, "days": 28}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--db", type=Path, help="keeps the database for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.db or Path(scratch)
        if not (folder / "clickhouse").exists():
            build(folder, options.days, stores=options.stores, items=options.items)
        command = [sys.executable, "-m", "shelfcast.streams", "web", "--db", str(folder)]
        with subprocess.Popen([*command, "--port=0", "--write"], stdout=subprocess.PIPE) as server:
            assert server.stdout
            address = urlsplit(server.stdout.readline().split()[1].decode()).netloc
            try:
                print("First CPU ms, median CPU ms, median wall ms")
                for path in PAGES:
                    first, *runs = (measure(address, server.pid, path) for _ in range(6))
                    cpu, wall = (statistics.median(times) for times in zip(*runs, strict=True))
                    print(f"{first[0] * 1e3:7.0f} {cpu * 1e3:5.0f} {wall * 1e3:5.0f}  {path}")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
