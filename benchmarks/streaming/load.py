"""The synthetic chain, and the messages that every contender is given.

It trades on fixed days in the past, so that the data's time decides when hours and days close.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from shelfcast.models.core.clock import HOUR, MINUTE
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.settings import Topics

TODAY = int(datetime(2024, 5, 15, tzinfo=UTC).timestamp() * 1000)
CUTOFF = "20:00"
FREEZE = TODAY + 19 * HOUR + 45 * MINUTE
RECEIPT_LINES = 8
OTHER_EVENT_SHARE = 0.01
_POPULARITY_OFFSET = 20


@dataclass(frozen=True)
class Chain:
    stores: int
    items: int

    @property
    def size(self) -> int:
        return self.stores * self.items

    def store_ids(self) -> pl.Series:
        return pl.Series("store_id", [f"S{number:03}" for number in range(self.stores)])

    def item_ids(self) -> pl.Series:
        return pl.Series("item_id", [f"40{number:011}" for number in range(self.items)])

    def prices(self) -> np.ndarray:
        return 0.99 + np.arange(self.items) % 9

    def popularity(self) -> np.ndarray:
        """Zipf-Mandelbrot: of 5,000 items, the top fifth makes 71% of the lines."""
        weights = 1 / (np.arange(self.items) + _POPULARITY_OFFSET)
        return weights / weights.sum()


@dataclass(frozen=True)
class Load:
    """`messages` has `kind`, `at`, `key` and `value`; `lines` is what their receipts hold."""

    messages: pl.DataFrame
    lines: pl.DataFrame

    def totals(self) -> pl.DataFrame:
        return self.lines.group_by("store_id", "item_id").agg(units=pl.col("quantity").sum())

    def first_receipts(self, lines: int) -> "Load":
        """Whole receipts with about this many lines, and no other events."""
        last = self.lines["receipt"][min(lines, self.lines.height) - 1]
        kept = pl.col("receipt") <= last
        return Load(self.messages.filter(kept), self.lines.filter(kept))


def trading(
    chain: Chain, lines: int, start: int, span: int, receipt_lines: int = RECEIPT_LINES
) -> Load:
    """About `lines` sale lines spread evenly over `span` milliseconds, with prices and displays."""
    rng = np.random.default_rng(start)
    sizes = rng.geometric(1 / receipt_lines, max(lines // receipt_lines, 1))
    receipt = np.repeat(np.arange(len(sizes)), sizes)
    item = rng.choice(chain.items, len(receipt), p=chain.popularity())
    quantity = rng.geometric(0.75, len(receipt))
    sold = pl.DataFrame(
        {
            "receipt": receipt,
            "at": start + receipt * span // len(sizes),
            "store_id": chain.store_ids().gather(
                rng.integers(chain.stores, size=len(sizes))[receipt]
            ),
            "item_id": chain.item_ids().gather(item),
            "quantity": quantity,
            "amount": (quantity * chain.prices()[item]).round(2),
        }
    )
    sales = sold.group_by("receipt", maintain_order=True).agg(
        pl.col("at", "store_id").first(),
        till_id=pl.format("T{}", pl.col("receipt").first() % 12),
        lines=pl.struct("item_id", "quantity", "amount"),
    )
    count = int(len(sizes) * OTHER_EVENT_SHARE / 2)

    def others(**values: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "at": start + np.sort(rng.integers(span, size=count)),
                "store_id": chain.store_ids().gather(rng.integers(chain.stores, size=count)),
                "item_id": chain.item_ids().gather(rng.integers(1, chain.items, size=count)),
            }
            | values
        )

    prices = others(price=rng.integers(80, 900, count) / 100).with_columns(
        promo_type=pl.lit("discount")
    )
    messages = [
        as_messages("sale", sales.drop("receipt")).with_columns(sales["receipt"]),
        as_messages("price", prices),
        as_messages("display", others(capacity=rng.integers(6, 60, count))),
    ]
    return Load(pl.concat(messages, how="diagonal").sort("at", maintain_order=True), sold)


def as_messages(kind: str, events: pl.DataFrame) -> pl.DataFrame:
    """JSON keyed by store. `at` becomes `occurred_at`."""
    fields = pl.struct(
        pl.format("{}-{}", "at", pl.int_range(pl.len())).alias("event_id"),
        pl.from_epoch("at", "ms").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ").alias("occurred_at"),
        pl.exclude("at"),
    )
    return events.select(
        "at",
        kind=pl.lit(kind),
        key=pl.col("store_id").cast(pl.Binary),
        value=fields.struct.json_encode().cast(pl.Binary),
    )


def produce(writer: Writer, topics: Topics, messages: pl.DataFrame) -> None:
    names = {"sale": topics.sales, "price": topics.prices, "display": topics.displays}
    for (kind,), part in messages.group_by("kind"):
        writer.write_all(names[kind], part["value"].to_list(), part["key"].to_list())
