"""Scales one run's costs in proportion. It is an extrapolation, not a measurement."""

import math
from typing import Any

SIZES = (1_000_000, 10_000_000, 50_000_000)
LINES_PER_STORE_ITEM_DAY = 3
PEAK_HOUR_SHARE = 0.12
BURST_SECONDS = 30


def sizing(results: dict[str, Any]) -> list[dict[str, float]]:
    drained, measured = results["shelfcast_details"], results["store_items"]
    burst = max(results["cutoff_seconds"], results["whole_day_close_seconds"])
    rows = []
    for size in SIZES:
        rate = size * LINES_PER_STORE_ITEM_DAY * PEAK_HOUR_SHARE / 3600
        rows.append(
            {
                "store_items": size,
                "peak_lines_per_second": rate,
                "updater_gigabytes": size * results["bytes_per_store_item"] / 1e9,
                # Only one ingest is active, so this must stay under 1.
                "ingest_cores": rate * drained["ingest_cpu_seconds"] / drained["lines"],
                "updaters_for_bursts": math.ceil(burst * size / measured / BURST_SECONDS),
            }
        )
    return rows
