"""Runs a worker as a Faust agent over one topic.

Faust supplies the group, the rebalances and the stream. The worker owns its state and the offsets
that go with it; committed offsets only show lag. Every call into the worker runs on one thread,
so calls never overlap, even when Faust cancels the task that waits for one.
"""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, TypeVar

import faust
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy
from faust.transport.drivers.aiokafka import Consumer, Transport
from faust.types import TP

from shelfcast.streams.roles.credentials import faust_credentials
from shelfcast.streams.roles.health import Health
from shelfcast.streams.roles.process import exit_for
from shelfcast.streams.settings import Settings

T = TypeVar("T")
# Messages go to the worker's thread in batches of at most this size.
_INBOX_MESSAGES = 64
_INBOX_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Delivery:
    partition: int
    offset: int
    key: bytes | None
    value: bytes
    written_at: float


class Worker(Protocol):
    # Between turns, while it has nothing to do.
    rest_seconds: float

    def keep_only(self, partitions: set[int]) -> None: ...

    def take(self, partition: int) -> None:
        """Makes the partition's state ready. It may be in memory from before the rebalance."""

    def next_offsets(self) -> dict[int, int]: ...

    def handle(self, delivery: Delivery) -> None: ...

    def work(self, ends: Mapping[int, int]) -> bool:
        """A short turn between messages. True asks for the next turn without a rest."""

    def save(self) -> None:
        """Blocks until another worker could take over."""


class _ConsumerOnly(BootStrategy):
    """No producer, web server, leader election or reply topic."""

    enable_kafka_producer = False
    enable_web = False

    def kafka_consumer(self) -> list[Any]:
        return [self.app.consumer]


class _SeekingConsumer(Consumer):
    app: "WorkerApp"

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """Faust calls this after each rebalance. A `seek` at another moment loses messages."""
        offsets = await self._worker_offsets()
        await self.seek_wait(offsets)
        return offsets

    async def commit(self, topics: object = None, start_new_transaction: bool = True) -> bool:
        """Faust calls this every second. It is only for show, so a failure is let pass."""
        offsets = await self._worker_offsets()
        if offsets and not self.app.rebalancing:
            plain = {TopicPartition(*tp): offset for tp, offset in offsets.items()}
            with suppress(KafkaError):
                await self._thread.call_thread(self._thread._ensure_consumer().commit, plain)
        return True

    async def verify_all_partitions_active(self) -> None:
        """Faust would log errors about a quiet partition. Lag and the watchdog judge that here."""

    async def _worker_offsets(self) -> dict[TP, int]:
        offsets = await self.app.call(self.app.worker.next_offsets)
        return {tp: offsets[tp.partition] for tp in self.assignment() if tp.partition in offsets}


class _SeekingTransport(Transport):
    Consumer = _SeekingConsumer


class WorkerApp(faust.App):
    BootStrategy = _ConsumerOnly

    def __init__(
        self, role: str, topic: str, worker: Worker, settings: Settings, health: Health
    ) -> None:
        session = settings.session_timeout_seconds
        hosts = [entry.split("://")[-1].strip() for entry in settings.kafka_bootstrap.split(",")]
        super().__init__(
            settings.topics.group(role),
            broker=[f"kafka://{host}" for host in hosts],
            broker_client_id="shelfcast",
            broker_session_timeout=session,
            broker_heartbeat_interval=min(1, session / 4),
            broker_rebalance_timeout=settings.stall_seconds,
            broker_request_timeout=max(settings.stall_seconds, session) + 5,
            broker_commit_interval=1,
            broker_max_poll_records=256,
            consumer_max_fetch_size=_INBOX_BYTES,
            consumer_auto_offset_reset="earliest",
            stream_buffer_maxsize=16,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            key_serializer="raw",
            value_serializer="raw",
            broker_credentials=faust_credentials(settings),
        )
        self.worker, self._health = worker, health
        self._worker_thread = ThreadPoolExecutor(1, thread_name_prefix=role)
        self._settled = False
        self._inbox: list[Delivery] = []
        self._inbox_taken, self._arrived = asyncio.Event(), asyncio.Event()
        self.agent(self.topic(topic, acks=False), name=role)(self._follow)
        self.on_partitions_revoked.connect(self._on_revoked)
        self.on_rebalance_complete.connect(self._on_rebalanced)

    def _create_directories(self) -> None:
        """There are no Faust tables, so nothing is kept on disk."""

    def _new_transport(self) -> Any:
        return _SeekingTransport(self.conf.broker_consumer, self, loop=self.loop)

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Any exception ends the process: Faust would restart the agent and go on."""

        def guarded() -> T:
            try:
                return function(*arguments)
            except BaseException as error:
                exit_for(error)

        return await asyncio.shield(self.loop.run_in_executor(self._worker_thread, guarded))

    async def _on_agent_error(self, agent: object, exc: BaseException) -> NoReturn:
        exit_for(exc)

    async def crash(self, reason: BaseException) -> None:
        exit_for(reason)

    async def _follow(self, stream: faust.StreamT[bytes]) -> None:
        async for event in stream.events():
            message = event.message
            # What was fetched before a rebalance is fetched again after it.
            if self._settled and message.generation_id == self.consumer_generation_id:
                delivery = Delivery(
                    message.partition,
                    message.offset,
                    message.key,
                    message.value or b"",
                    message.timestamp,
                )
                self._inbox.append(delivery)
                self._arrived.set()
                size = sum(len(waiting.value) for waiting in self._inbox)
                if len(self._inbox) >= _INBOX_MESSAGES or size >= _INBOX_BYTES:
                    self._inbox_taken.clear()
                    await self._inbox_taken.wait()

    def _take_inbox(self) -> list[Delivery]:
        deliveries, self._inbox = self._inbox, []
        self._inbox_taken.set()
        self._arrived.clear()
        return deliveries

    def _unsettle(self) -> None:
        self._settled = False
        self._take_inbox()

    def _take_turn(self, deliveries: list[Delivery], ends: dict[int, int]) -> bool:
        for delivery in deliveries:
            self.worker.handle(delivery)
        return self.worker.work(ends)

    async def _on_revoked(self, *_: object, **__: object) -> None:
        self._unsettle()
        await self.call(self.worker.save)
        self._health.ready = False

    async def _on_rebalanced(self, *_: object, **__: object) -> None:
        self._unsettle()
        generation = self._generation()
        partitions = {tp.partition for tp in self.consumer.assignment()}
        await self.call(self.worker.keep_only, partitions)
        for partition in sorted(partitions):
            # Taking a partition fences its writer, who after a newer rebalance is the rightful one.
            if generation != self._generation():
                return
            await self.call(self.worker.take, partition)
        self._settled = generation == self._generation()

    def _generation(self) -> tuple[int, int, frozenset[TP]]:
        assignment = frozenset(self.consumer.assignment())
        return self.rebalancing_count, self.consumer_generation_id, assignment

    def _ends(self) -> dict[int, int]:
        return {tp.partition: self.consumer.highwater(tp) or 0 for tp in self.consumer.assignment()}

    async def _rest(self) -> None:
        """Until a message arrives that can be handled, or the worker's next turn is due."""
        if self.rebalancing:
            self._arrived.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._arrived.wait(), self.worker.rest_seconds)

    async def serve(self) -> None:
        # Starting lasts until the group is joined, and a signal must be heard before that.
        starting = asyncio.create_task(self.start())
        while not self._health.stopping.is_set():
            if starting.done():
                starting.result()
            busy = False
            if self._settled and not self.rebalancing:
                busy = await self.call(self._take_turn, self._take_inbox(), self._ends())
            await (asyncio.sleep(0) if busy else self._rest())
        self._unsettle()
        await self.call(self.worker.save)
        # Leaving the group spares the others the session timeout.
        await asyncio.wait([asyncio.create_task(self.stop())], timeout=5)


def run_agent(role: str, topic: str, worker: Worker, settings: Settings, health: Health) -> None:
    async def serve() -> None:
        await WorkerApp(role, topic, worker, settings, health).serve()

    # Not asyncio.run, which would wait for Faust's leftover tasks.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    loop.run_until_complete(serve())
