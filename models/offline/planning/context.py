"""What is known about a promotion without any sales: its store, its product and its dates."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, expand_ranges, sum_by
from shelfcast.models.core.clock import weekday
from shelfcast.models.core.state.named_days import public_holidays
from shelfcast.schemas.history import STORE_ITEM, TABLES, History

_MAX_ATTRIBUTES = 20
_FLAGS = ("holiday", "school_holiday", "closed")


def item_field(rows: pl.DataFrame, items: pl.DataFrame, name: str) -> pl.Series:
    """A catalog field for each row. A store's own value wins over the chain's."""
    if name not in items.columns:
        return pl.repeat(None, rows.height, dtype=pl.String, eager=True).alias(name)
    chain = items.filter(pl.col("store_id").is_null()).select("item_id", shared=name)
    return (
        rows.select(STORE_ITEM)
        .join(items.select(*STORE_ITEM, own=name), on=STORE_ITEM, how="left", maintain_order="left")
        .join(chain, on="item_id", how="left", maintain_order="left")
        .select(pl.coalesce("own", "shared").alias(name))
        .to_series()
    )


def overlapping(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Each row with the `start_right` and `end_right` of its store-item's that share a day."""
    return rows.join(others.select(*STORE_ITEM, "start", "end"), on=STORE_ITEM).filter(
        pl.col("start_right") < pl.col("end"), pl.col("end_right") > pl.col("start")
    )


def with_groups(rows: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    names = ("category", "department", "brand")
    rows = rows.with_columns(item_field(rows, items, name).cast(pl.String) for name in names)
    return rows.with_columns(category=pl.coalesce("category", "department", pl.lit("(none)")))


def attributes(rows: pl.DataFrame, history: History) -> pl.DataFrame:
    """Groups and the catalog's further columns, each as numbers or as text."""
    stores = rows.select("store_id").join(
        history.stores, on="store_id", how="left", maintain_order="left"
    )
    further = [name for name in history.items.columns if name not in TABLES["items"].schema]
    columns = [rows[name] for name in ("category", "department", "promo_type")]
    columns += [
        _typed(item_field(rows, history.items, name)).alias(f"item.{name}")
        for name in further[:_MAX_ATTRIBUTES]
        if _describes(history.items[name])
    ]
    columns += [
        _typed(stores[name]).alias(f"store.{name}")
        for name in history.stores.columns[1:_MAX_ATTRIBUTES]
        if _describes(history.stores[name])
    ]
    return pl.DataFrame(columns)


def _typed(column: pl.Series) -> pl.Series:
    numbers = column.cast(pl.Float64, strict=False)
    return numbers if numbers.count() == column.count() else column


def _describes(column: pl.Series) -> bool:
    """Not a name, which differs for each, nor a constant."""
    if column.dtype not in (pl.String, pl.Boolean) and not column.dtype.is_numeric():
        return False
    distinct = column.n_unique()
    return distinct > 1 and (_typed(column).dtype != pl.String or distinct <= len(column) / 2)


def dates(rows: pl.DataFrame, history: History) -> dict[str, Array]:
    """The season, and the share of the promotion's days that are weekends, holidays or closed."""
    spans = rows.select("store_id", "start", "days").unique(maintain_order=True)
    start, length = spans["start"].to_numpy(), spans["days"].to_numpy()
    angle = 2 * np.pi * (start + length / 2) / 365.2425
    found = {"season_sine": np.sin(angle), "season_cosine": np.cos(angle)}
    for prefix, first, count in (
        ("", start, length),
        ("next_week_", start + length, 7 + 0 * length),
    ):
        days, owners = expand_ranges(first, count)
        flags = _day_flags(spans["store_id"].gather(owners), days, history)
        if prefix:
            flags = {"holiday": flags["holiday"]}
        for name, flag in flags.items():
            found[f"{prefix}{name}_share"] = sum_by(owners, flag, len(count)) / count
    joined = rows.select(spans.columns).join(
        spans.with_columns(**found), on=spans.columns, maintain_order="left"
    )
    return {name: joined[name].to_numpy() for name in found}


def _day_flags(store_ids: pl.Series, days: Array, history: History) -> dict[str, Array]:
    calendar = history.calendar.select("store_id", *_FLAGS, day=pl.col("date").cast(pl.Int64))
    chain = calendar.filter(pl.col("store_id").is_null()).drop("store_id")
    frame = (
        pl.DataFrame({"store_id": store_ids, "day": days})
        .join(
            history.stores.select("store_id", "country"), "store_id", "left", maintain_order="left"
        )
        .join(calendar, on=["store_id", "day"], how="left", maintain_order="left")
        .join(chain, on="day", how="left", suffix="_chain", maintain_order="left")
    )
    public = np.zeros(len(days), bool)
    years = np.unique(days.astype("datetime64[D]").astype("datetime64[Y]").astype(int)) + 1970
    for country in frame["country"].drop_nulls().unique():
        holidays = np.concatenate([public_holidays(country, int(year)) for year in years])
        public |= frame["country"].eq_missing(country).to_numpy() & np.isin(days, holidays)
    defaults = dict.fromkeys(_FLAGS, pl.lit(False)) | {"holiday": pl.lit(public)}
    flags = frame.select(pl.coalesce(name, f"{name}_chain", defaults[name]) for name in _FLAGS)
    return {"weekend": weekday(days) >= 5} | {flag.name: flag.to_numpy() for flag in flags}
