"""One shard on Kafka: its place in the log, what it publishes, and its checkpoints."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import polars as pl

from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.finals import MISSED
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state.chunks import copy_chunks
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka import store_log
from shelfcast.streams.kafka.checkpoints import Checkpoint, CheckpointWriter, read_state
from shelfcast.streams.kafka.clients import KafkaUnavailableError, Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.outputs import publish, publish_evidence
from shelfcast.streams.kafka.topics import START_AGAIN
from shelfcast.streams.roles import metrics
from shelfcast.streams.roles.agent import Delivery
from shelfcast.streams.roles.final_orders import FinalOrders, FinalsWriter
from shelfcast.streams.roles.sender import Sender, handed_over
from shelfcast.streams.roles.turns import Turns

logger = logging.getLogger(__name__)

# A checkpoint copies this much of what changed, since compressing it would hold up the shard.
_COPIED_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Host:
    """What the shards of one worker share."""

    cluster: Cluster
    writer: Writer
    log_id: str
    new_shard: Callable[[], Shard]
    sender: Sender = field(default_factory=Sender)

    @cached_property
    def finals_writer(self) -> FinalsWriter:
        return FinalsWriter(self.cluster.settings, self.writer, self.sender)


class HostedShard:
    """Making one restores the last checkpoint that `checkpoints` saw after it fenced."""

    def __init__(self, host: Host, number: int, checkpoints: CheckpointWriter) -> None:
        started = time.monotonic()
        self._host, self.number = host, number
        cluster, settings = host.cluster, host.cluster.settings
        self._log = (settings.topics.store_log, number)
        self._origin = checkpoints.last or Checkpoint(host.log_id, settings.shards)
        self.next_offset = self._origin.next_offset
        self._check_origin()
        self.core = host.new_shard()
        if self._origin.state:
            self.core.restore(read_state(cluster, number, self._origin))
        self.resume(checkpoints)
        self.unsaved_since: float | None = None
        self.unscored_since: float | None = None
        self.turns, self.asked_at = Turns(), 0.0
        self._ticked = False
        self._overdue: set[str] = set()
        metrics.MISSED_CUTOFF.labels(number)
        seconds = round(time.monotonic() - started, 3)
        metrics.RESTORE_SECONDS.labels(number).set(seconds)
        details = {"shard": number, "offset": self.next_offset, "seconds": seconds}
        logger.info("Restored", extra=details | {"store_items": len(self.core.world.rows)})

    def resume(self, checkpoints: CheckpointWriter) -> None:
        """Goes on from the state in memory, knowing that another worker may have gone further."""
        self.checkpoints = checkpoints
        # Its drafts can have versions up to here, and an earlier one would not replace them.
        self._replay_until = self._host.cluster.ends([self._log])[self._log]
        self._check_offsets()
        self.core.republish()
        self.awaits_slice = False
        self._finals = FinalOrders(self._host.cluster, self._host.finals_writer, self.number)
        self.core.state.finals.publisher = self._finals.publish

    def _check_origin(self) -> None:
        topic, shards = self._log[0], self._host.cluster.settings.shards
        if self._origin.shards != shards:
            raise ShelfcastError(
                f"The checkpoints were written for {self._origin.shards} shards, but topic "
                f"{topic} now has {shards} partitions. {START_AGAIN}"
            )
        if self._origin.log_id != self._host.log_id:
            raise ShelfcastError(
                f"Topic {topic} was deleted and created again after shard {self.number}'s last "
                f"checkpoint, so its offsets mean something else now. {START_AGAIN}"
            )

    def _check_offsets(self) -> None:
        start = self._host.cluster.starts([self._log])[self._log]
        if start > self.next_offset:
            raise ShelfcastError(
                f"Retention has passed shard {self.number}'s checkpoint: offsets "
                f"{self.next_offset} to {start - 1} of {self._log[0]} are gone. {START_AGAIN}"
            )
        if self._replay_until < self._origin.next_offset:
            raise ShelfcastError(
                f"Shard {self.number}'s checkpoint is ahead of {self._log[0]}, which must have "
                f"lost confirmed messages. Check the brokers' replication. {START_AGAIN}"
            )

    @property
    def replayed(self) -> bool:
        return self.next_offset >= self._replay_until

    def apply(self, delivery: Delivery) -> None:
        """Skips a lower offset, applies the next one, and raises on a higher one."""
        if delivery.offset < self.next_offset:
            return
        if delivery.offset > self.next_offset:
            self._check_offsets()
            raise KafkaUnavailableError(f"Shard {self.number} missed offset {self.next_offset}.")
        if delivery.key == store_log.BOOTSTRAPPED:
            raise ShelfcastError(
                f"Shard {self.number} has no checkpoint: a bootstrap did not finish, or the "
                f"checkpoints topic was deleted. {START_AGAIN}"
            )
        record = Record.from_bytes(delivery.value)
        offset = self._origin.base + delivery.offset
        if may_freeze := bool(record.tick or self.core.is_behind):
            self._finals.begin(offset, delivery.written_at, replaying=not self.replayed)
        # In a backlog nobody waits for a draft, and later sales must not overtake an hour's close.
        in_backlog = delivery.key == store_log.BACKLOG
        self.core.apply(record, offset, in_slices=not in_backlog)
        if may_freeze and (others := self._finals.end()) is not None:
            self.core.state.finals.adopt(others)
        self.next_offset += 1

        now = time.monotonic()
        self.unsaved_since = self.unsaved_since or now
        self.unscored_since = self.unscored_since or delivery.written_at
        self.turns.applied(record, in_backlog, now)
        self._ticked |= may_freeze
        if record.tick:
            metrics.CLOCK.labels(self.number).set(record.tick.at / 1000)

    def ask_for_slice(self) -> None:
        """Through the log, so that a replay moves the same stores at the same point."""
        writer, settings = self._host.writer, self._host.cluster.settings
        store_log.append_to(writer, settings, self.number, Record(), store_log.NEXT_SLICE)
        self.awaits_slice, self.asked_at = True, time.monotonic()

    def publish_drafts(self, most_touched: int, most_stale: int) -> None:
        """None go out until the log is replayed."""
        now = time.monotonic()
        if not self.replayed:
            self.turns.scored_at = now
            return
        # Stale rows would slow a tick's slices, which make more of them anyway.
        most_stale *= not self.core.is_behind
        self._publish("recommendations", self.core.recommend(most_touched, most_stale))
        self.turns.scored(self.core.waiting(), now, most_stale > 0)
        self.unscored_since = self.unscored_since if self.turns.is_touched else None

    def settle(self) -> None:
        self.core.settle()
        self.turns.is_settled, self.turns.waiting = True, self.core.waiting()

    def project_slice(self) -> bool:
        """Returns whether it did one. None is made until the log is replayed."""
        worked = self.replayed and self.core.project_slice()
        self.turns.has_results |= worked
        return worked

    def publish_results(self) -> None:
        """What `apply` has produced, but for the final orders: those went out at once."""
        self.turns.has_results, self.turns.results_at = False, time.monotonic()
        for table, frame in self.core.drain().items():
            if table != "recommendations":
                self._publish(table, frame)
                self._measure(table, frame)
        self.share_evidence()

    def watch_cutoffs(self) -> None:
        """Without ticks the core cannot notice a cutoff. Call it when the log holds no more."""
        alerts = self.core.state.finals.overdue(time.time_ns() // 1_000_000)
        if alerts.height:
            self._measure("alerts", alerts)
            self._publish("alerts", alerts.filter(~pl.col("alert_id").is_in(list(self._overdue))))
        self._overdue = set(alerts["alert_id"]) if alerts.height else set()

    def share_evidence(self) -> None:
        settings = self._host.cluster.settings
        if not self._ticked or self.core.is_behind:
            return
        self._ticked = False
        if (evidence := self.core.take_evidence()).height and settings.shards > 1:
            publish_evidence(self._host.writer, settings.topics, self.number, evidence)
            self.turns.totals_asked_at = time.monotonic()

    def _publish(self, table: str, frame: pl.DataFrame) -> None:
        host, topics = self._host, self._host.cluster.settings.topics
        if frame.height:
            # In turn, since drafts and decisions count on the final orders before them.
            host.sender.send(partial(publish, host.writer, topics, table, handed_over(frame)))
        metrics.PUBLISHED.labels(table).inc(frame.height)

    def _measure(self, table: str, frame: pl.DataFrame) -> None:
        if table == "dead_letters":
            metrics.DEAD_LETTERS.labels("updater").inc(frame.height)
        elif table == "alerts" and (frame["kind"] == MISSED).any():
            metrics.MISSED_CUTOFF.labels(self.number).set(time.time())
        elif table == "closed_days":
            covered = (pl.col("units") <= pl.col("p80")).filter(pl.col("exposure") > 0).mean()
            if (share := frame.select(covered).item()) is not None:
                metrics.COVERAGE.labels(self.number).set(share)

    def prepare_checkpoint(self) -> Callable[[], None]:
        """Returns the slow rest of the work, which no longer needs the shard to hold still."""
        # 1. Outputs are not state, so they go out first.
        self.publish_results()
        confirmed = self._host.sender.send(self._host.writer.confirm)
        # 2. The chunks that changed are copied, with the offset that they stand for.
        last = self.checkpoints.last
        state, pack = copy_chunks(self.core.export(), last.state if last else None, _COPIED_BYTES)
        checkpoint = replace(self._origin, next_offset=self.next_offset, state=state)
        self.unsaved_since = None

        def upload() -> None:
            changed = pack()
            metrics.CHECKPOINT_BYTES.labels(self.number).inc(sum(map(len, changed.values())))
            # 3. The outputs, on their way meanwhile, are confirmed: no replay makes them.
            confirmed.result()
            # 4. One transaction writes chunks and manifest, unless a newer owner has fenced it.
            details = {"shard": self.number, "offset": checkpoint.next_offset}
            logger.debug("Checkpoint begun", extra=details | {"chunks": len(changed)})
            self.checkpoints.write(checkpoint, changed)
            logger.debug("Checkpoint committed", extra=details)

        return upload
