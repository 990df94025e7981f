"""What `shelfcast bootstrap` does, from reading the history to the last checkpoint."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from shelfcast.models.core.clock import DEFAULT_ZONE, HISTORY_DAYS
from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.shard.trial_run import try_out
from shelfcast.models.offline.history.events import history_events, share_of_history
from shelfcast.models.offline.history.folder import Parts, open_history
from shelfcast.models.offline.history.layout import read_layout
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History
from shelfcast.streams.bootstrap.install import check_may_install, generation_base, install
from shelfcast.streams.bootstrap.opening import opening_stock
from shelfcast.streams.kafka.clients import Writer, plain_errors
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.models import ModelStore
from shelfcast.streams.kafka.outputs import publish
from shelfcast.streams.kafka.topics import create_topics, planned_topics
from shelfcast.streams.settings import Settings


@dataclass(frozen=True)
class Request:
    history: Path
    until: datetime
    start: datetime | None = None
    counts: Path | None = None
    orders: Path | None = None
    replace: bool = False


@dataclass(frozen=True)
class BootstrapResult:
    stores: int
    store_items: int
    model: str
    days_missing: int
    refused: Counter[str]


@plain_errors()
def bootstrap(
    settings: Settings, request: Request, progress: Callable[[float], None]
) -> BootstrapResult:
    """The old state stands until the new one is built."""
    cluster = Cluster(settings)
    check_may_install(cluster, request.replace)
    with open_history(request.history) as parts:
        return _seed(cluster, parts, request, progress)


def _seed(
    cluster: Cluster, parts: Parts, request: Request, progress: Callable[[float], None]
) -> BootstrapResult:
    settings, history, until = cluster.settings, parts.outline, request.until
    end = _first_instant(history, until)
    layout = read_layout(request.history)
    stock = opening_stock(request.counts, request.orders, history.stores, until, layout)

    create_topics(cluster, planned_topics(settings))
    models = ModelStore(cluster)
    bundle = Bundle.read(settings.model) if settings.model else models.active()
    try_out(bundle)
    forecaster = Forecaster(bundle)
    named = bool(settings.model or models.activations())
    writer, refused = Writer(settings), Counter[str]()

    playback = Playback([Shard() for _ in range(settings.shards)])
    playback.warm_up(forecaster, end)
    playback.apply(Record(), generation_base())

    def publish_outputs() -> None:
        for table, frame in playback.drain().items():
            # Alerts are for someone to act on, and these would be about the past.
            if table != "alerts":
                publish(writer, settings.topics, table, frame)
            if table == "dead_letters":
                refused.update(frame["reason"])

    for events in history_events(parts, request.start, until):
        playback.feed(events)
        publish_outputs()
        progress(share_of_history(history, events))
    if not any(len(shard.world.rows) for shard in playback.shards):
        raise ShelfcastError("The history has no sales between --from and --until.")
    playback.advance(max(end, playback.pacer.clock))
    # Not through the Pacer: a count in a zone further west must not move the clock.
    playback.apply(Record(stock, model=forecaster.name if named else None))
    publish_outputs()
    writer.confirm()
    for shard in playback.shards:
        shard.seal(_milliseconds(until), local=until.tzinfo is None)

    check_may_install(cluster, request.replace)
    if settings.model:
        models.upload(bundle)
        models.note(bundle.name, "bootstrap")
    install(cluster, playback.shards, playback.pacer, playback.evidence)
    return BootstrapResult(
        stores=sum(len(shard.world.stores) for shard in playback.shards),
        store_items=sum(len(shard.world.rows) for shard in playback.shards),
        model=forecaster.name,
        days_missing=max((until.date() - history.last_day).days - 1, 0),
        refused=refused,
    )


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
