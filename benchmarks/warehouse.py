"""Times ClickHouse's views over many stored versions, on an embedded database.

python benchmarks/warehouse.py --stores 200 --items 5000 --versions 50 --days 28
"""

import argparse
import statistics
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from shelfcast.streams.warehouse.client import Warehouse

STORE_ITEMS = """
SELECT concat('S', toString(number % {stores})) AS store_id,
       concat('I', toString(intDiv(number, {stores}))) AS item_id, {columns}
FROM numbers({stores} * {items})
"""
RECOMMENDATION = {
    "version": "{round}",
    "as_of": "toDateTime('2024-03-05 08:00:00', 'UTC') + 600 * {round}",
    "order_id": "concat(store_id, '/', item_id, '/2024-03-06')",
    "order_by": "toDateTime('2024-03-05 18:00:00', 'UTC')",
    "delivery_date": "toDate('2024-03-06')",
    "cases": "rand() % 9",
    "units": "cases * 6",
    "hold": "rand(1) % 100 = 0",
    "demand_p50": "randUniform(0, 40)",
    "demand_p80": "demand_p50 * 1.3",
    "demand_p95": "demand_p50 * 1.7",
    "baseline": "randUniform(0, 20)",
}
CLOSED_DAY = {
    "day": "toDate('2024-03-04') - {round}",
    "units": "rand() % 20",
    "exposure": "1",
    "baseline": "randUniform(1, 20)",
    "planned": "baseline",
    "expected": "baseline",
    "p80": "baseline * 1.3",
    "uncorrected_p80": "baseline * 1.3",
    "promo_type": "if(number % 5 = 0, 'discount', NULL)",
    "promo_day": "if(number % 5 = 0, 7 - {round} % 7, 0)",
}
QUERIES = [
    "SELECT * FROM latest_recommendations WHERE store_id = 'S7'",
    "SELECT * FROM recommendations WHERE store_id = 'S7' AND item_id = 'I7'",
    "SELECT * FROM order_exceptions",
    "SELECT * FROM delivery_totals WHERE delivery_date = '2024-03-06'",
    "SELECT * FROM forecast_accuracy WHERE day = '2024-03-04'",
    "SELECT * FROM promo_performance WHERE day = '2024-03-04'",
    "SELECT sum(waste_cost) FROM waste_and_lost_sales WHERE day > '2024-02-26'",
]


def fill(
    warehouse: Warehouse, table: str, values: dict[str, str], rounds: int, **size: int
) -> None:
    """One insert a round, each touching every store-item. Merges are left to the engine."""
    for number in range(rounds):
        columns = ", ".join(f"{sql} AS {name}" for name, sql in values.items()).format(round=number)
        warehouse.execute(
            f"INSERT INTO stored_{table} (store_id, item_id, {', '.join(values)}) "
            + STORE_ITEMS.format(columns=columns, **size)
        )


def report(label: str, work: Callable[[], object]) -> None:
    runs = [seconds * 1000 for seconds in timeit.repeat(work, number=1, repeat=5)]
    print(f"median {statistics.median(runs):6.0f} ms, worst {max(runs):6.0f} ms  {label}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Times ClickHouse's views.")
    for name, default in {"stores": 200, "items": 5000, "versions": 50, "days": 28}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    size = {"stores": options.stores, "items": options.items}
    with tempfile.TemporaryDirectory() as folder, Warehouse.embedded(Path(folder)) as warehouse:
        warehouse.migrate()
        fill(warehouse, "closed_days", CLOSED_DAY, options.days, **size)
        fill(warehouse, "recommendations", RECOMMENDATION, options.versions, **size)
        print(warehouse.query("SELECT count(), 'versions' FROM stored_recommendations").decode())
        for sql in QUERIES:
            report(sql, partial(warehouse.query, sql, "Native"))


if __name__ == "__main__":
    main()
