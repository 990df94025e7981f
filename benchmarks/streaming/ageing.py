"""Memory as the days go by: one shard with the model, in a process of its own."""

import gc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from prometheus_client import REGISTRY

from benchmarks.streaming.load import TODAY, Chain
from benchmarks.streaming.warm import catalog, counts, day_of_sales
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard

_READINGS = 4


def memory_by_day(chain: Chain, days: int) -> list[dict[str, float]]:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_age, chain, days).result()


def _age(chain: Chain, days: int) -> list[dict[str, float]]:
    """Each day has sales, a final order for every store-item, and once a week a count."""
    shard = Shard(Forecaster.load(None))
    playback, readings = Playback(shard, "replay"), []
    playback.feed(catalog(chain, TODAY))
    for day in range(days):
        midnight = TODAY + day * DAY
        playback.feed(day_of_sales(chain, midnight, list_all=not day))
        if day % 7 == 0:
            playback.feed(counts(chain, midnight + DAY))
        shard.drain()
        if (days - 1 - day) % max(days // _READINGS, 1) == 0:
            gc.collect()
            readings.append(
                {
                    "day": day + 1,
                    "state_bytes": sum(array.nbytes for array in shard.export().values()),
                    "resident_bytes": REGISTRY.get_sample_value("process_resident_memory_bytes"),
                }
            )
    return readings
