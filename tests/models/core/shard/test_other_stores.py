"""What one store's daily total tells the others, in one shard or several."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.clock import DAY
from shelfcast.models.core.demand.evidence import EVIDENCE_SCHEMA, MEASURES
from shelfcast.models.core.demand.pool import Pool
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard import slices
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.evaluation.stops import day_number
from shelfcast.models.offline.history.events import history_events
from shelfcast.schemas.history import History
from tests.support.events import START, starter

DAYS, STORES, WIDTH = 30, 4, 40
END = (day_number(START.date()) + DAYS) * DAY
ITEMS = ("steady", "bulk", "surge", "promoted", "both")


def played(shards, until):
    units = np.random.default_rng(0).poisson(20, (STORES, 1, DAYS)).repeat(WIDTH, axis=1) * 1.0
    promo = np.zeros(units.shape, bool)
    units[0, 1, -1], units[:, 2, -1], units[0, 3, -1], promo[0, 3, -1] = 300, 100, 300, True
    units[:2, 4, -1], promo[1, 4, -1] = 300, True
    store, item, day = np.indices(units.shape).reshape(3, -1)
    sales = {
        "date": [START.date() + timedelta(int(d)) for d in day],
        "store_id": store.astype(str),
        "item_id": item.astype(str),
        "units": units.ravel(),
        "promo": promo.ravel(),
    }
    playback = Playback([Shard(starter()) for _ in range(shards)])
    list(playback.play(history_events(History(sales=pl.DataFrame(sales))), [until]))
    return playback


def tomorrow(playback):
    """By store and item, as multiples of that store's steady item."""
    found, chain = np.empty((2, STORES, WIDTH))
    for shard in playback.shards:
        if len(rows := np.arange(len(shard.world.rows))):
            cells = tuple(ids.cast(int).to_numpy() for ids in shard.world.ids(rows).values())
            found[cells] = shard.forecast(rows).daily[:, 0]
            chain[cells] = shard.world.evidence.pooled(rows).sold[:, 1]
    return [dict(zip(ITEMS, (v / (v[:, :1] + 1e-9)).T, strict=False)) for v in (found, chain)]


@pytest.mark.parametrize("shards", [1, 3])
def test_one_stores_bulk_day_raises_no_other_stores_forecast(shards):
    forecast, chain = tomorrow(played(shards, END))
    assert forecast["bulk"][1:] == pytest.approx(1, abs=0.03)
    assert chain["bulk"][0] == pytest.approx(1)
    assert chain["both"][1] < 1.3


@pytest.mark.parametrize("shards", [1, 3])
def test_a_surge_in_several_stores_and_one_stores_promotion_count_in_full(shards):
    forecast, chain = tomorrow(played(shards, END))
    assert forecast["surge"].min() > 1.4
    assert chain["promoted"][1:].min() > 4


def test_nor_does_the_bulk_day_while_midnight_is_carried_out_in_slices(monkeypatch):
    monkeypatch.setattr(slices, "SLICE_WORK", 1)
    playback = played(1, END - 1)
    (shard,) = playback.shards
    shard.apply(playback.pacer.advance(END), in_slices=True)
    while (shard.world.stores.today == END // DAY).sum() < 3:
        shard.apply(Record(), in_slices=True)
    assert shard.is_behind
    assert tomorrow(playback)[0]["bulk"][1:3] == pytest.approx(1, abs=0.03)


def test_the_pool_adds_up_evidence_of_a_release_with_fewer_measures():
    row = {"item_id": "A", "day": 5, "through": 9} | dict.fromkeys(MEASURES, 1)
    evidence, pool = pl.DataFrame([row], schema=EVIDENCE_SCHEMA), Pool(3)
    pool.receive(0, evidence.drop("spikes", "excess"))
    pool.receive(1, evidence)
    assert pool.take_totals()[2].select("sold", "spikes", "excess").row(0) == (2, 1, 1)
