"""What `shelfcast bootstrap` does, from reading the history to the last checkpoint."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from shelfcast.models.core.clock import DEFAULT_ZONE, HISTORY_DAYS
from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.shard.trial_run import try_out
from shelfcast.models.offline.history.layout import read_layout
from shelfcast.models.offline.history.shares import by_shard, split_history
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History
from shelfcast.streams.bootstrap import passes
from shelfcast.streams.bootstrap.install import check_may_install, generation_base, install
from shelfcast.streams.bootstrap.opening import opening_stock
from shelfcast.streams.bootstrap.scratch import scratch_folder
from shelfcast.streams.bootstrap.stash import Stash
from shelfcast.streams.bootstrap.timeline import Timeline
from shelfcast.streams.bootstrap.workers import Workers
from shelfcast.streams.kafka.clients import Writer, plain_errors
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.models import ModelStore
from shelfcast.streams.kafka.outputs import publish
from shelfcast.streams.kafka.topics import create_topics, planned_topics
from shelfcast.streams.settings import Settings

# Each needs memory for a shard, and a container may see many more cores than it has memory for.
_MOST_WORKERS_UNASKED = 4


@dataclass(frozen=True)
class Request:
    history: Path
    until: datetime
    start: datetime | None = None
    counts: Path | None = None
    orders: Path | None = None
    replace: bool = False
    workers: int | None = None


@dataclass(frozen=True)
class BootstrapResult:
    stores: int
    store_items: int
    model: str
    days_missing: int
    refused: Counter[str]


@dataclass(frozen=True)
class Built:
    """Each shard's state and outputs, on disk."""

    stashes: list[Stash]
    timeline: Timeline
    evidence: passes.Evidence
    days_missing: int
    stores: int
    store_items: int


@plain_errors()
def bootstrap(
    settings: Settings,
    request: Request,
    progress: Callable[[float], None],
    tell: Callable[[str], None] = lambda _step: None,
) -> BootstrapResult:
    """Nothing is published, and the old state stands, until every shard is built."""
    cluster = Cluster(settings)
    check_may_install(cluster, request.replace)
    create_topics(cluster, planned_topics(settings))
    models = ModelStore(cluster)
    bundle = Bundle.read(settings.model) if settings.model else models.active()
    try_out(bundle)
    named = bool(settings.model or models.activations())

    with scratch_folder() as folder:
        built = build(request, settings.shards, bundle, named, folder, progress, tell)
        check_may_install(cluster, request.replace)
        tell("Publishing the history's days.")
        refused = _publish_outputs(settings, built.stashes)

        def shards() -> Iterator[Shard]:
            for stash in built.stashes:
                tell(f"Installing shard {stash.number + 1} of {settings.shards}.")
                progress(0.9 + 0.1 * stash.number / settings.shards)
                yield passes.restored(stash)

        check_may_install(cluster, request.replace)
        if settings.model:
            models.upload(bundle)
            models.note(bundle.name, "bootstrap")
        install(cluster, shards(), built.timeline.pacer, built.evidence)
    return BootstrapResult(
        built.stores, built.store_items, bundle.name, built.days_missing, refused
    )


def build(
    request: Request,
    shards: int,
    bundle: Bundle,
    named: bool,
    folder: Path,
    progress: Callable[[float], None],
    tell: Callable[[str], None],
) -> Built:
    """Needs no Kafka. `named` is whether the state records the model, or follows the starter."""
    until, stashes = request.until, [Stash(folder, number, shards) for number in range(shards)]
    tell("Reading the history.")
    history, shares = split_history(request.history, shards, folder / "rows")
    end, layout = _first_instant(history, until), read_layout(request.history)
    stock = opening_stock(request.counts, request.orders, history.stores, until, layout)
    sealed = (_milliseconds(until), until.tzinfo is None)

    def stage(name: str, first: float, last: float) -> Callable[[float, int | None], None]:
        def report(share: float, done: int | None) -> None:
            progress(first + (last - first) * share / shards)
            if done:
                tell(f"{name}: {done} of {shards} shards done.")

        return report

    count = request.workers or min(os.cpu_count() or 1, _MOST_WORKERS_UNASKED)
    with Workers(min(count, shards)) as workers:
        sorting = zip(stashes, shares, strict=True)
        sightings = workers.map(
            passes.sort_events,
            ((stash, share, request.start, until) for stash, share in sorting),
            stage("Sorting events", 0, 0.2),
        )
        (folder / "rows").unlink()
        timeline, base = Timeline.of(sightings, end), generation_base()
        workers.map(
            passes.fill_ledger,
            ((stash, timeline, base) for stash in stashes),
            stage("Filling the ledger", 0.2, 0.6),
        )
        evidence = passes.pool_evidence(stashes, timeline)
        opening = zip(stashes, by_shard(stock, shards), strict=True)
        sizes = workers.map(
            passes.learn,
            ((stash, timeline, bundle, named, own, *sealed) for stash, own in opening),
            stage("Warming up the model", 0.6, 0.9),
        )
    days_missing = max((until.date() - history.last_day).days - 1, 0)
    return Built(stashes, timeline, evidence, days_missing, *map(sum, zip(*sizes, strict=True)))


def _publish_outputs(settings: Settings, stashes: list[Stash]) -> Counter[str]:
    """Returns the reasons of the dead letters among them."""
    writer, refused = Writer(settings), Counter[str]()
    for stash in stashes:
        for table, frame in stash.take(passes.OUTPUTS):
            publish(writer, settings.topics, table, frame)
            if table == "dead_letters":
                refused.update(frame["reason"])
        writer.confirm()
    return refused


def _milliseconds(moment: datetime) -> int:
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def _first_instant(history: History, until: datetime) -> int:
    """When `until` comes in the store where it comes first."""
    zones = history.stores["time_zone"].drop_nulls().unique().to_list() or [DEFAULT_ZONE]
    first = min(until.replace(tzinfo=until.tzinfo or ZoneInfo(zone)) for zone in zones)
    if first > datetime.now(UTC):
        raise ShelfcastError(
            f"--until {until.isoformat()} is in the future, so live sales would be refused. "
            f"The history's last day is {history.last_day}."
        )
    last_useful = history.last_day + timedelta(HISTORY_DAYS)
    if until.replace(tzinfo=None) <= datetime.combine(history.first_day, datetime.min.time()) or (
        until.date() > last_useful
    ):
        raise ShelfcastError(
            f"The history runs from {history.first_day} to {history.last_day}, and would leave "
            f"no sales in the eight weeks before --until {until.isoformat()}. "
            f"Its end is --until {history.last_day + timedelta(1)}."
        )
    return _milliseconds(first)
