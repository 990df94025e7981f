"""The updater: applies the store log to its shards, and decides when to score and checkpoint."""

import gc
import importlib
import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.kernels import compile_kernels
from shelfcast.models.core.shard.shard import Shard
from shelfcast.streams.kafka.checkpoints import CheckpointWriter, FencedError
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.models import ModelStore
from shelfcast.streams.kafka.store_log import NEXT_SLICE
from shelfcast.streams.kafka.topics import check_shard_count
from shelfcast.streams.roles import metrics
from shelfcast.streams.roles.agent import Delivery, run_agent
from shelfcast.streams.roles.health import Health
from shelfcast.streams.roles.hosted_shard import Host, HostedShard
from shelfcast.streams.roles.topic_watcher import TopicWatcher
from shelfcast.streams.roles.turns import Load

logger = logging.getLogger(__name__)

# With more unread records a shard than this, the worker is busy, and far behind.
_BUSY_RECORDS, _BACKLOG_RECORDS = 2, 10
_WATCH_SECONDS = 10
# A checkpoint waits this long for a tick's slices, which it would slow and which would outdate it.
_SLICES_SECONDS = 60
# While events arrive, the projection takes at most this share of a worker's time.
_PROJECTION_SHARE = 0.2
_SHARD_GAUGES = (metrics.FRESHNESS, metrics.CHECKPOINT_AGE, metrics.CLOCK, metrics.COVERAGE)


@dataclass(frozen=True)
class _Upload:
    shard: int
    unsaved_since: float
    outcome: Future[None]


class Updater:
    rest_seconds = 0.02

    def __init__(self, cluster: Cluster, health: Health) -> None:
        self._cluster, self._settings, self._health = cluster, cluster.settings, health
        self._watcher = TopicWatcher(cluster, self._settings.topics.store_log)
        models = ModelStore(cluster)
        load_model = lru_cache(2)(lambda name: Forecaster(models.load(name)))
        new_shard = partial(Shard, Forecaster.load(None), load_model=load_model)
        self._host = Host(cluster, Writer(self._settings), self._watcher.topic_id, new_shard)
        self._shards: dict[int, HostedShard] = {}
        self._uploader = ThreadPoolExecutor(1, thread_name_prefix="checkpoints")
        self._upload: _Upload | None = None
        self._next_checkpoint_at = self._next_watch_at = self._next_projection_at = 0.0
        self._fenced_at: float | None = None

    def keep_only(self, partitions: set[int]) -> None:
        check_shard_count(self._cluster)
        self._finish_upload()
        self._fenced_at = None
        for number in self._shards.keys() - partitions:
            self._drop(number)
        logger.info("Assigned", extra={"shards": sorted(partitions)})

    def take(self, partition: int) -> None:
        self._health.beat()
        checkpoints = CheckpointWriter(self._cluster, partition)
        held = self._shards.get(partition)
        # If no other worker has checkpointed the shard since, what is in memory still holds.
        if held and held.checkpoints.last == checkpoints.last:
            held.resume(checkpoints)
        else:
            del held
            self._drop(partition)
            self._shards[partition] = HostedShard(self._host, partition, checkpoints)

    def _drop(self, number: int) -> None:
        if self._shards.pop(number, None):
            gc.collect()
            for gauge in _SHARD_GAUGES:
                # Before prometheus-client 0.22, removing a value that was never set raises.
                with suppress(KeyError):
                    gauge.remove(number)

    def next_offsets(self) -> dict[int, int]:
        return {number: shard.next_offset for number, shard in self._shards.items()}

    def handle(self, delivery: Delivery) -> None:
        if shard := self._shards.get(delivery.partition):
            if delivery.key == NEXT_SLICE and delivery.offset == shard.next_offset:
                # The next is then on its way through Kafka while this one is worked on.
                shard.awaits_slice = False
                self._ask_for_slice()
            shard.apply(delivery)
            self._health.beat()

    def work(self, ends: Mapping[int, int]) -> bool:
        self._host.writer.poll()
        self._ask_for_slice()
        for shard in self._shards.values():
            shard.share_evidence()
        self._checkpoint_if_due()
        load = self._load(ends)
        worked = self._score(load) | self._project(load)
        self._publish_results(load)
        self._watch_cutoffs(ends)
        self._report(ends)
        return worked

    def _load(self, ends: Mapping[int, int]) -> Load:
        shards = self._shards.values()
        unread = sum(max(ends.get(shard.number, 0) - shard.next_offset, 0) for shard in shards)
        if unread > _BACKLOG_RECORDS * len(shards):
            return Load.BACKLOG
        busy = unread > _BUSY_RECORDS * len(shards) or any(each.core.is_behind for each in shards)
        return Load.BUSY if busy else Load.LIVE

    def _score(self, load: Load) -> bool:
        """The touched rows that are due, or if none wait, some stale ones."""
        started, worked = time.monotonic(), False
        shards = sorted(self._shards.values(), key=lambda shard: shard.turns.scored_at)
        for shard in shards:
            now, turns = time.monotonic(), shard.turns
            if turns.settling_is_due(now):
                shard.settle()
            # New records come in between two shards, unless the next may be a tick's slice.
            if turns.touched_are_due(load, now) and (load is Load.BUSY or not worked):
                shard.publish_drafts(turns.touched_rows(load, now), turns.stale_rows(load, now))
                worked = True
        if any(shard.turns.is_touched for shard in shards):
            return worked
        for shard in shards:
            if not worked and (rows := shard.turns.stale_rows(load, started)):
                shard.publish_drafts(shard.turns.touched_rows(load, started), rows)
                worked = True
        return worked

    def _project(self, load: Load) -> bool:
        """One slice of one shard's orders for the coming days. Ticks and backlogs go first."""
        started, shards = time.monotonic(), self._shards.values()
        is_quiet = all(each.turns.is_quiet(started) for each in shards)
        rests = started < self._next_projection_at and not is_quiet
        if rests or any(each.core.is_behind for each in shards):
            return False
        worked = any(s.turns.may_project(load, started) and s.project_slice() for s in shards)
        self._next_projection_at = started + (time.monotonic() - started) / _PROJECTION_SHARE
        return worked

    def _publish_results(self, load: Load) -> None:
        """Those of one shard: the one that has waited longest."""
        now = time.monotonic()
        if due := [each for each in self._shards.values() if each.turns.results_are_due(load, now)]:
            min(due, key=lambda shard: shard.turns.results_at).publish_results()

    def _ask_for_slice(self) -> None:
        """One at a time, so that drafts get their turn between two."""
        behind = [each for each in self._shards.values() if each.core.is_behind and each.replayed]
        if behind and not any(shard.awaits_slice for shard in behind):
            min(behind, key=lambda shard: shard.asked_at).ask_for_slice()

    def _watch_cutoffs(self, ends: Mapping[int, int]) -> None:
        """A shard that is catching up is left out: it reports its late orders as it issues them."""
        if (now := time.monotonic()) > self._next_watch_at:
            self._next_watch_at = now + _WATCH_SECONDS
            for number, shard in self._shards.items():
                if shard.replayed and not self._watcher.lag({number: shard.next_offset}, ends):
                    shard.watch_cutoffs()

    def _checkpoint_if_due(self) -> None:
        if self._upload and not self._upload.outcome.done():
            return
        self._finish_upload()
        now, period = time.monotonic(), self._settings.checkpoint_seconds
        unsaved = [(s.unsaved_since, n) for n, s in self._shards.items() if s.unsaved_since]
        patience = _SLICES_SECONDS * any(each.core.is_behind for each in self._shards.values())
        # Spread out, so that the shards' short stalls do not add up to a long one.
        if unsaved and now > max(min(unsaved)[0] + period + patience, self._next_checkpoint_at):
            self._next_checkpoint_at = now + period / (2 * len(self._shards))
            self._begin_upload(self._shards[min(unsaved)[1]])

    def _begin_upload(self, shard: HostedShard) -> None:
        since = shard.unsaved_since or time.monotonic()
        outcome = self._uploader.submit(shard.prepare_checkpoint())
        self._upload = _Upload(shard.number, since, outcome)

    def _finish_upload(self) -> None:
        upload, self._upload = self._upload, None
        if upload:
            try:
                upload.outcome.result()
            except FencedError as error:
                logger.warning("%s", error)
                self._drop(upload.shard)
                self._fenced_at = time.monotonic()

    def save(self) -> None:
        self._finish_upload()
        for shard in list(self._shards.values()):
            if shard.unsaved_since:
                self._health.beat()
                self._begin_upload(shard)
                self._finish_upload()
        self._host.sender.finish()
        self._host.writer.confirm()

    def _report(self, ends: Mapping[int, int]) -> None:
        now = time.monotonic()
        # A worker that was rightly fenced is about to rejoin. Any other would leave a shard idle.
        if self._fenced_at and now - self._fenced_at > 2 * self._settings.session_timeout_seconds:
            raise FencedError("A shard was taken from this worker without a rebalance.")
        lag = self._watcher.lag(self.next_offsets(), ends)
        self._health.ready = self._watcher.connected and not self._fenced_at
        if self._health.ready and not lag:
            self._health.beat()
        metrics.LAG.labels("updater").set(lag)
        for number, shard in self._shards.items():
            uploading = self._upload if self._upload and self._upload.shard == number else shard
            metrics.CHECKPOINT_AGE.labels(number).set(now - (uploading.unsaved_since or now))
            unscored = shard.unscored_since
            metrics.FRESHNESS.labels(number).set(max(time.time() - unscored, 0) if unscored else 0)
        waiting = (each.turns.unfinished + each.core.is_behind for each in self._shards.values())
        metrics.UNSCORED.labels("updater").set(sum(waiting) + self._host.sender.waiting())


def run(cluster: Cluster, health: Health) -> None:
    settings, updater = cluster.settings, Updater(cluster, health)
    # The core imports these at its first midnight, which would hold up scoring for a second.
    for module in ("river.drift", "river.linear_model"):
        importlib.import_module(module)
    compile_kernels(health.beat)
    # The libraries' objects are here to stay; collections need not walk them again.
    gc.freeze()
    run_agent("updater", settings.topics.store_log, updater, settings, health)
