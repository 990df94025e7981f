"""Latency: sales arrive at a steady rate, and a plain consumer waits for their recommendations."""

import threading
import time
from collections.abc import Callable

import numpy as np
import polars as pl
from confluent_kafka import TopicPartition

from benchmarks.streaming.load import FREEZE, TODAY, Chain, as_messages, produce, trading
from benchmarks.streaming.service import Service, WrongTotalsError
from benchmarks.streaming.verify import STORE_ITEM, ends_of, read_from
from shelfcast.models.core.clock import DAY, MINUTE
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.shard.outbox import STEPS_PER_OFFSET
from shelfcast.streams.kafka import store_log
from shelfcast.streams.kafka.checkpoints import last_checkpoint
from shelfcast.streams.kafka.clients import Writer, new_consumer
from shelfcast.streams.kafka.cluster import Partition
from tests.support.kafka import wait_for

# The items whose number ends in 0 are timed. Parsing every answer would slow the service.
_TIMED_ENDING = "0"
_SEND_EVERY_MS = 20
_PATIENCE_SECONDS = 120
_CALM_SECONDS = 2
_ANSWER = {
    "store_id": pl.String,
    "item_id": pl.String,
    "version": pl.Int64,
    "price": pl.Float64,
}
_NEW_PRICE = 0.77


class Listener:
    """Notes when each recommendation of a timed item arrives, from now on."""

    def __init__(self, service: Service) -> None:
        self._consumer = new_consumer(service.settings, "listener")
        ends = ends_of(service, service.settings.topics.recommendations)
        self._consumer.assign([TopicPartition(*partition, end) for partition, end in ends.items()])
        self._heard: list[tuple[float, list[bytes]]] = []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def _listen(self) -> None:
        ending = _TIMED_ENDING.encode()
        while not self._done.is_set():
            messages = self._consumer.consume(5_000, 0.02)
            values = [each.value() for each in messages if each.key().endswith(ending)]
            if values:
                self._heard.append((time.monotonic(), values))
        self._consumer.close()

    def answers(self) -> pl.DataFrame:
        heard = list(self._heard)
        text = b"\n".join(value for _, values in heard for value in values)
        answers = pl.read_ndjson(text, schema=_ANSWER) if text else pl.DataFrame(schema=_ANSWER)
        times = np.repeat([at for at, _ in heard], np.array([len(v) for _, v in heard], int))
        return answers.with_columns(heard_at=times)

    def close(self) -> None:
        self._done.set()
        self._thread.join()


def flow(
    service: Service,
    start: int,
    seconds: float,
    rate: int,
    meanwhile: Callable[[Writer], None] | None = None,
) -> np.ndarray:
    """Sends sales dated from `start` in real time, and calls `meanwhile` after the first second.

    Returns the seconds from when each timed line was due to be sent until its answer.
    """
    span = int(seconds * 1000)
    load = trading(service.chain, int(rate * seconds), start, span)
    slices = load.messages.with_columns(due=(pl.col("at") - start) // _SEND_EVERY_MS + 1)
    parts = slices.partition_by("due", maintain_order=True)
    writer, listener = Writer(service.settings), Listener(service)
    log_ends = ends_of(service, service.settings.topics.store_log)
    began = time.monotonic()
    for part in parts:
        due = part["due"][0] * _SEND_EVERY_MS / 1000
        time.sleep(max(began + due - time.monotonic(), 0))
        produce(writer, service.settings.topics, part)
        if meanwhile and due > 1:
            meanwhile(writer)
            meanwhile = None
    writer.confirm()

    # The work below must take no processor from the last answers.
    time.sleep(_CALM_SECONDS)
    versions = _versions(service, log_ends, load.lines["receipt"].n_unique())
    timed = load.lines.filter(pl.col("item_id").str.ends_with(_TIMED_ENDING))
    timed = timed.join(versions, "receipt").sort("version")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (heard_at := _heard_at(timed, listener.answers())).has_nulls():
        if time.monotonic() > deadline:
            raise WrongTotalsError(f"{heard_at.null_count():,} sale lines got no recommendation")
        time.sleep(_CALM_SECONDS)
    listener.close()
    return (heard_at - began - (timed["at"] - start) / 1000).to_numpy()


def _versions(service: Service, since: dict[Partition, int], receipts: int) -> pl.DataFrame:
    """Per receipt, the lowest `version` that has seen it, by its place in the store log."""
    settings, cluster = service.settings, service.cluster
    shards = range(settings.shards)
    bases = [last_checkpoint(cluster, shard).base for shard in shards]
    found: list[pl.DataFrame] = []

    def all_logged() -> bool:
        for message in read_from(service, since):
            since[message.topic(), message.partition()] = message.offset() + 1
            sales = Record.from_bytes(message.value()).events.tables.get("sale")
            if sales is not None:
                version = (bases[message.partition()] + message.offset()) * STEPS_PER_OFFSET
                number = pl.col("event_id").str.split("-").list.last().cast(pl.Int64)
                found.append(sales.select(receipt=number, version=pl.lit(version, pl.Int64)))
        return sum(map(len, found)) >= receipts

    wait_for(all_logged, "every receipt to be in the store log")
    return pl.concat(found)


def _heard_at(lines: pl.DataFrame, answers: pl.DataFrame) -> pl.Series:
    """A line is answered by its store-item's first recommendation of its version or a later one."""
    return lines.join_asof(
        answers.sort("version", "heard_at"),
        on="version",
        by=STORE_ITEM,
        strategy="forward",
        check_sortedness=False,
    )["heard_at"]


def latency(service: Service, start: int, seconds: float, rate: int) -> dict[str, float]:
    def checkpointed() -> float:
        return sum(
            each.metric("shelfcast_checkpoint_bytes_total") or 0 for each in service.updaters
        )

    before = checkpointed()
    waits = flow(service, start, seconds, rate)
    return {
        "p50_seconds": float(np.quantile(waits, 0.5)),
        "p99_seconds": float(np.quantile(waits, 0.99)),
        "slowest_seconds": float(waits.max()),
        "timed_lines": len(waits),
        "checkpoint_bytes_meanwhile": checkpointed() - before,
    }


def price_change(service: Service, start: int, rate: int) -> dict[str, float]:
    """One price for every store, until the last store's recommendation shows it."""
    chain: Chain = service.chain
    item, sent_at = chain.item_ids()[0], []
    event = {"at": start, "store_id": None, "item_id": item, "price": _NEW_PRICE}
    message = as_messages("price", pl.DataFrame([event], schema_overrides={"store_id": pl.String}))

    def change(writer: Writer) -> None:
        sent_at.append(time.monotonic())
        produce(writer, service.settings.topics, message)

    listener = Listener(service)
    flow(service, start, 3, rate, change)

    def shown() -> pl.DataFrame:
        new = (pl.col("item_id") == item) & ((pl.col("price") - _NEW_PRICE).abs() < 0.001)
        return listener.answers().filter(new).group_by("store_id").agg(pl.col("heard_at").min())

    wait_for(lambda: shown().height == chain.stores, "the new price in every store")
    listener.close()
    return {"price_change_seconds": shown()["heard_at"].max() - sent_at[0]}


def cutoff(service: Service, seconds: float, rate: int) -> dict[str, float]:
    """Every store-item's order becomes final at once, until the last is on its topic."""
    settings, cluster = service.settings, service.cluster
    finals, times = cluster.partitions([settings.topics.final_orders]), []

    def watch() -> None:
        wait_for(
            lambda: sum(cluster.ends(finals).values()) >= service.chain.size,
            "the finals",
            _PATIENCE_SECONDS,
        )
        times.append(time.monotonic())

    watcher = threading.Thread(target=watch, daemon=True)

    def tick(writer: Writer) -> None:
        # Ingest would write this tick when the wall clock reached the freeze on a live feed.
        store_log.append(writer, settings, Pacer("replay").advance(FREEZE))
        times.append(time.monotonic())
        watcher.start()

    waits = flow(service, FREEZE - 5 * MINUTE, seconds, rate, tick)
    watcher.join()
    if (count := sum(cluster.ends(finals).values())) != service.chain.size:
        raise WrongTotalsError(f"{count:,} final orders for {service.chain.size:,} store-items")
    orders = (message.value() for message in read_from(service, cluster.starts(finals)))
    ordering = sum(b'"cases":0,' not in order for order in orders)
    return {
        "share_of_orders_above_zero": ordering / count,
        "cutoff_seconds": times[1] - times[0],
        "slowest_sale_at_cutoff_seconds": float(waits.max()),
    }


def day_close(service: Service, seconds: float, rate: int) -> dict[str, float]:
    """Midnight in every store: the longest that a sale of the new day waits for its answer, and
    how long it takes until every store has turned."""
    waits, whole = _until_published(service, "closed_days", TODAY + DAY + 1000, seconds, rate)
    # Midnight came with the first sale, a second before that was counted from.
    return {"day_close_seconds": float(waits.max()), "whole_day_close_seconds": whole + 1}


def projection(service: Service, seconds: float, rate: int) -> dict[str, float]:
    """Every store-item's orders are projected while sales arrive. Only a live feed gets that, so
    a tick says that this one is. The service then takes its cutoffs as missed: call this last."""
    start = TODAY + DAY + 5 * MINUTE

    def go_live(writer: Writer) -> None:
        store_log.append(writer, service.settings, Record(tick=Tick(start, wall=start)))

    waits, whole = _until_published(service, "projections", start, seconds, rate, go_live)
    return {
        "p99_seconds_while_projecting": float(np.quantile(waits, 0.99)),
        "slowest_seconds_while_projecting": float(waits.max()),
        "whole_projection_seconds": whole,
    }


def _until_published(
    service: Service,
    table: str,
    start: int,
    seconds: float,
    rate: int,
    meanwhile: Callable[[Writer], None] = lambda writer: None,
) -> tuple[np.ndarray, float]:
    """The waits of a `flow`, and the seconds from `meanwhile` until the table has had a row for
    each store-item."""
    times: list[float] = []

    def is_whole() -> bool:
        rows = (e.metric("shelfcast_published_rows_total", table=table) for e in service.updaters)
        return sum(each or 0 for each in rows) >= service.chain.size

    def watch() -> None:
        wait_for(is_whole, f"every row of {table}", _PATIENCE_SECONDS)
        times.append(time.monotonic())

    watcher = threading.Thread(target=watch, daemon=True)

    def begin(writer: Writer) -> None:
        meanwhile(writer)
        times.append(time.monotonic())
        watcher.start()

    waits = flow(service, start, seconds, rate, begin)
    watcher.join()
    return waits, times[1] - times[0]
