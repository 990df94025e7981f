"""Warm state: a catalog, prices, stock and days of sales, run through the real core."""

import numpy as np
import polars as pl

from benchmarks.streaming.load import CUTOFF, TODAY, Chain
from shelfcast.models.core.clock import DAY, MINUTE
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.playback import MODEL_DAYS, Playback
from shelfcast.models.core.shard.shard import Shard
from shelfcast.schemas.fields import MAX_RECEIPT_LINES

UNITS_PER_STORE_ITEM_DAY = 3
_SUPPLIERS = 25
# The default backlog sells nearly two usual days' worth, and leaves up to this many on the shelf.
_DAYS_SOLD, _DAYS_LEFT = 2, 2.2


def _events(at: int, **frames: pl.DataFrame) -> Events:
    stamp = {
        "event_id": pl.format("{}-{}", pl.lit(at), pl.int_range(pl.len())),
        "occurred_at": pl.lit(at).cast(pl.Datetime("ms", "UTC")),
    }
    return Events.from_frames({kind: frame.with_columns(**stamp) for kind, frame in frames.items()})


def catalog(chain: Chain, at: int) -> Events:
    number = np.arange(chain.items)
    items = pl.DataFrame(
        {
            "item_id": chain.item_ids(),
            "category": (number % 50).astype(str),
            "supplier_id": (number % _SUPPLIERS).astype(str),
            "case_size": 6.0,
            "shelf_life_days": np.array([3, 7, 21, 180])[number % 4],
            "lead_time_days": 1,
            "order_cutoff": CUTOFF,
            "unit_cost": chain.prices() * 0.7,
            "price": chain.prices(),
        }
    )
    stores = chain.store_ids().to_frame().with_columns(time_zone=pl.lit("UTC"))
    # From far under a usual order to above it, so that some minimums bind.
    suppliers = pl.DataFrame(
        {
            "supplier_id": np.arange(_SUPPLIERS).astype(str),
            "min_cases": np.linspace(0.1, 0.8, _SUPPLIERS) * chain.items // _SUPPLIERS,
        }
    ).cast({"min_cases": pl.Int64})
    prices = items.select("item_id", "price")
    return _events(at, store=stores, supplier=suppliers, item=items, price=prices)


def _every_store_item(chain: Chain) -> pl.DataFrame:
    return chain.store_ids().to_frame().join(chain.item_ids().to_frame(), how="cross")


def _daily_units(chain: Chain) -> np.ndarray:
    return np.tile(chain.popularity() * chain.items * UNITS_PER_STORE_ITEM_DAY, chain.stores)


def counts(chain: Chain, at: int) -> Events:
    days = _DAYS_SOLD + np.random.default_rng(at).uniform(0, _DAYS_LEFT, chain.size)
    stock = np.ceil(_daily_units(chain) * days)
    rows = _every_store_item(chain).with_columns(kind=pl.lit("count"), quantity=stock)
    return _events(at, inventory=rows)


def day_of_sales(chain: Chain, midnight: int, list_all: bool = False) -> Events:
    """Each store's day as totals. With `list_all`, an item that did not sell has a line too."""
    lines = _every_store_item(chain).with_columns(
        quantity=np.random.default_rng(midnight).poisson(_daily_units(chain)),
        part=pl.int_range(pl.len()) // MAX_RECEIPT_LINES,
    )
    receipts = (
        lines.filter((pl.col("quantity") > 0) | list_all)
        .group_by("store_id", "part", maintain_order=True)
        .agg(lines=pl.struct("item_id", "quantity"))
    )
    return _events(midnight + DAY - MINUTE, sale=receipts.with_columns(day_total=True))


def warm_shards(chain: Chain, shards: int, days: int, now: int) -> Playback:
    """Shards whose clock is at `now`, today. The model has made today's expectations."""
    playback = Playback([Shard(outputs=False) for _ in range(shards)])
    playback.warm_up(Forecaster.load(None), TODAY + MODEL_DAYS * DAY)
    first = TODAY - days * DAY
    playback.feed(catalog(chain, first))
    for midnight in range(first, TODAY, DAY):
        playback.feed(day_of_sales(chain, midnight, list_all=midnight == first))
    playback.advance(now)
    playback.apply(Record(counts(chain, now)))
    for shard in playback.shards:
        shard.scoring.renew()  # as `bootstrap` does, and a live service each hour
    playback.drain()
    return playback
