"""The three passes that build a shard. Each needs only that shard in memory.

Over the last days, a shard's model learns from the other shards' evidence. That evidence comes from
the ledger alone. So `fill_ledger` runs those days once without a model, to gather it, and `learn`
runs them again with the model and the pool's totals.
"""

import gc
from collections.abc import Callable
from datetime import datetime
from itertools import chain

import polars as pl

from shelfcast.models.core.demand.pool import Pool
from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.log.events import Events, event_keys
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.log.routing import route
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.history.events import history_events, share_of_history
from shelfcast.models.offline.history.shares import Share
from shelfcast.streams.bootstrap.stash import Stash
from shelfcast.streams.bootstrap.timeline import Sightings, Timeline

OUTPUTS = "outputs"
# The latest of each shard and day: what the service's pool starts from.
Evidence = dict[tuple[int, int], pl.DataFrame]
_Progress = Callable[[float], None]


def sort_events(
    stash: Stash, share: Share, start: datetime | None, until: datetime, progress: _Progress
) -> Sightings:
    sightings = Sightings()
    with share.opened() as parts:
        batches = history_events(parts, start, until)
        catalog = route(Record(next(batches, Events())), stash.shards)[stash.number].events
        sightings.pacer.learn_zones(catalog)
        stash.add("catalog", catalog)
        for events in filter(None, batches):
            sightings.note(events)
            stash.add("events", events)
            progress(share_of_history(share.outline, events))
    return sightings


def fill_ledger(stash: Stash, timeline: Timeline, base: int, progress: _Progress) -> None:
    """Saves the state from which the model runs, the records after it, and their evidence."""
    [catalog] = stash.take("catalog")
    records = timeline.records(chain([_dated(catalog, timeline.ticks[0])], stash.take("events")))
    shard, is_recent = Shard(), False
    shard.apply(Record(), base)
    for tick, record in records:
        if tick == timeline.first_scored:
            _save(stash, shard)
            is_recent = True
        if is_recent:
            stash.add("recent", (tick, record))
        if is_recent and stash.shards == 1:
            continue
        shard.apply(record)
        if tick is None:
            continue
        if tick in timeline.exchanges:
            stash.add(f"evidence-{tick}", shard.take_evidence())
        if timeline.turns[tick]:
            if is_recent:
                shard.drain()  # The outputs that count for these days are those of `learn`.
            else:
                _keep_outputs(stash, shard)
            progress(tick / len(timeline.ticks))


def pool_evidence(stashes: list[Stash], timeline: Timeline) -> Evidence:
    """Leaves each shard the totals that the pool would have sent it."""
    pool, latest = Pool(len(stashes)), Evidence()
    for tick in timeline.exchanges:
        for stash in stashes:
            for evidence in stash.take(f"evidence-{tick}"):
                pool.receive(stash.number, evidence)
                for (day,), frame in evidence.group_by("day"):
                    latest[stash.number, day] = frame
        for number, totals in pool.take_totals().items():
            stashes[number].add(f"totals-{tick}", totals)
    return latest


def learn(
    stash: Stash,
    timeline: Timeline,
    bundle: Bundle,
    named: bool,
    stock: pl.DataFrame,
    sealed_until: int,
    sealed_locally: bool,
    progress: _Progress,
) -> tuple[int, int]:
    """Saves the final state. Returns its numbers of stores and of store-items."""
    shard, first = restored(stash), timeline.first_scored
    shard.scoring.forecaster = Forecaster(bundle)
    for tick, record in stash.take("recent"):
        shard.apply(record)
        if tick is None:
            continue
        for totals in stash.take(f"totals-{tick}"):
            shard.apply(Record(chain=totals))
        if timeline.turns[tick]:
            _keep_outputs(stash, shard)
            progress((tick - first) / (len(timeline.ticks) - first))
    # With no tick: a count in a zone further west must not move the clock.
    opening = Events.from_frames({"inventory": stock})
    shard.apply(Record(opening, model=bundle.name if named else None))
    shard.seal(sealed_until, sealed_locally)
    shard.scoring.renew()
    _save(stash, shard)
    return len(shard.world.stores), len(shard.world.rows)


def restored(stash: Stash) -> Shard:
    gc.collect()  # A shard's parts refer to each other, so an earlier one may linger.
    shard = Shard()
    shard.restore(dict(stash.take("state")))
    return shard


def _save(stash: Stash, shard: Shard) -> None:
    _keep_outputs(stash, shard)
    for named_array in shard.export().items():
        stash.add("state", named_array)


def _keep_outputs(stash: Stash, shard: Shard) -> None:
    for table, frame in shard.drain().items():
        # Alerts are for someone to act on, and these would be about the past.
        if table != "alerts":
            stash.add(OUTPUTS, (table, frame))


def _dated(catalog: Events, at: int) -> Events:
    """The catalog comes with the chain's first event, which no one shard knows."""
    dated = {k: f.with_columns(occurred_at=pl.lit(at, pl.Int64)) for k, f in catalog.tables.items()}
    return Events({kind: f.with_columns(event_keys(kind, f)) for kind, f in dated.items()})
