"""In-store barcodes that hold a weight or a price, and items that are never ordered."""

import re
from functools import cached_property
from typing import Annotated, Self

import polars as pl
from pydantic import Field, model_validator

from shelfcast.models.offline.mapping.rules import Name, Section


class Barcode(Section):
    """A prefix, then a letter for each digit: Item, Weight, Price, or X and C for unread ones."""

    pattern: Annotated[str, Field(max_length=40)]
    # By default weights are grams of an item that is counted in kilograms, and prices are cents.
    scale: Annotated[float, Field(gt=0, le=1_000)] | None = None
    # The item's id, with {} for its digits.
    item: Annotated[str, Field(max_length=64, pattern=r"^[^{}]*\{\}[^{}]*$")] = "{}"

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: object) -> object:
        return {"pattern": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _readable(self) -> Self:
        if not re.fullmatch("[0-9]+[XC]*I+[XC]*(W{1,9}|P{1,9})?[XC]*", self.pattern):
            raise ValueError(f"{self.pattern!r} is not a pattern such as 23IIIIIPPPPPC")
        return self

    @property
    def prefix(self) -> str:
        return self.pattern.rstrip("IWPXC")

    def digits(self, letter: str) -> pl.Expr:
        return pl.col("item_id").str.slice(self.pattern.index(letter), self.pattern.count(letter))


class Articles(Section):
    """The keys at the top of a mapping file or `columns.toml`."""

    barcodes: list[Barcode] = Field(default=[], max_length=100)
    # Ids, or their starts followed by *.
    never_ordered: list[Name] = Field(default=[], max_length=10_000)

    def are_ordered(self, item_ids: pl.Series) -> pl.Series:
        if not self.never_ordered:
            return pl.repeat(True, len(item_ids), eager=True)
        kept = self._are_unlisted(item_ids)
        if self._may_list_a_label and (labels := self.read_labels(item_ids)) is not None:
            kept &= self._are_unlisted(labels["item_id"])
        return kept

    @cached_property
    def _may_list_a_label(self) -> bool:
        """Reading the labels a second time is spared where only words are listed."""
        starts = {barcode.item.partition("{")[0] for barcode in self.barcodes}
        return any(
            each.removeprefix(start)[:1].isdigit() or start.startswith(each.removesuffix("*"))
            for start in starts
            for each in self.never_ordered
        )

    def _are_unlisted(self, item_ids: pl.Series) -> pl.Series:
        dropped = item_ids.is_in([each for each in self.never_ordered if not each.endswith("*")])
        if starts := [re.escape(each[:-1]) for each in self.never_ordered if each.endswith("*")]:
            dropped |= item_ids.str.contains(f"^(?:{'|'.join(starts)})".replace("\\ ", " "))
        return ~dropped.fill_null(False)

    def read_labels(self, item_ids: pl.Series) -> pl.DataFrame | None:
        """Each row's `item_id`, and its label's `weight` or `price`. None if there is no label."""
        if not self.barcodes:
            return None
        codes, labels = item_ids.to_frame("item_id"), []
        # One cheap test of every row; the patterns then see only those that pass it.
        shapes = [f"{b.prefix}[0-9]{{{len(b.pattern) - len(b.prefix)}}}" for b in self.barcodes]
        rows = codes.with_row_index().filter(item_ids.str.contains(f"^(?:{'|'.join(shapes)})$"))
        if not rows.height:
            return None
        for barcode in self.barcodes:
            code, (before, after) = pl.col("item_id"), barcode.item.split("{}")
            fits = code.str.starts_with(barcode.prefix) & (
                code.str.len_bytes() == len(barcode.pattern)
            )
            held = {
                name: (barcode.digits(letter).cast(pl.Float64) * (barcode.scale or usual)).round(9)
                if letter in barcode.pattern
                else pl.lit(None, pl.Float64)
                for name, letter, usual in (("weight", "W", 0.001), ("price", "P", 0.01))
            }
            item = pl.lit(before) + barcode.digits("I") + pl.lit(after)
            labels.append(rows.filter(fits).select("index", item_id=item, **held))
        # The first pattern that fits a barcode reads it.
        found = pl.concat(labels).unique("index", keep="first").sort("index")
        blank = pl.repeat(None, len(item_ids), dtype=pl.Float64, eager=True)
        columns = {"item_id": item_ids, "weight": blank, "price": blank}
        return pl.DataFrame(
            {
                name: each.clone().scatter(found["index"], found[name])
                for name, each in columns.items()
            }
        )


def with_labels(labels: pl.DataFrame, quantity: pl.Series) -> pl.DataFrame:
    """`quantity` in the item's units, or in labels where a `price` remains to be turned into them.

    A fraction is a weight that the till has read from the label already.
    """
    given, weight = pl.col("quantity"), pl.col("weight")
    counts_labels = (given == given.round()) & given.abs().ne_missing(weight)
    return labels.with_columns(quantity=quantity).select(
        "item_id",
        quantity=pl.coalesce(pl.when(counts_labels).then((given * weight).round(6)), given),
        price=pl.when(counts_labels).then("price"),
    )
