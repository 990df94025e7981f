"""Daily prices, promotions and displays as effective-dated events, with no look-ahead.

Each day of a promotion or display is an event of its own. One event for the whole run would give
away its end too early, and an open-ended one would never end where the history is cut short.
"""

from datetime import timedelta

import polars as pl

from shelfcast.models.core.state.offers import DEAL_RATIO
from shelfcast.models.offline.history.ids import with_event_ids
from shelfcast.models.offline.history.receipts import DAY_END
from shelfcast.schemas.fields import MAX_MONEY
from shelfcast.schemas.history import LOCAL_TIME, STORE_ITEM, History

NOTICE = timedelta(days=14)
# Stand-ins where history has only a flag. The forecast reads prices as shares of the regular one.
NOMINAL_PRICE = 1.0
NOMINAL_CAPACITY = 1.0

MIDNIGHT = pl.col("date").cast(LOCAL_TIME)
_ONE_DAY = {"valid_from": MIDNIGHT, "valid_to": MIDNIGHT + timedelta(days=1)}
_ANNOUNCED = pl.coalesce("announced_at", MIDNIGHT - NOTICE)


def promotion_type() -> pl.Expr:
    """The name that a row gives its promotion. An ad or a cut alone has none, as in live events."""
    kind = pl.col("promo_type")
    named = (kind == "markdown") | pl.col("promo").fill_null(kind.is_not_null())
    return pl.when(named).then(kind.fill_null("discount"))


def is_cut() -> pl.Expr:
    return (pl.col("price") < pl.col("regular_price") * DEAL_RATIO).fill_null(False)


def is_promoted() -> pl.Expr:
    """Named, on the ad, or cut. Markdowns count too."""
    return _is_flagged() | is_cut()


def _is_flagged() -> pl.Expr:
    return promotion_type().is_not_null() | pl.col("on_ad").fill_null(False)


def price_events(history: History) -> pl.DataFrame:
    days = _priced_days(history).sort(*STORE_ITEM, "date")
    days = days.with_columns(promo_type=promotion_type(), promoted=_is_flagged())
    promoted = pl.col("promoted")
    stated = pl.when(promoted).then(None).otherwise("price")
    last_regular = pl.coalesce("regular_price", stated).forward_fill().over(STORE_ITEM)
    days = days.with_columns(last_regular=last_regular)

    only_on_its_day = pl.when(pl.col("promo_type") == "markdown").then(MIDNIGHT)
    unpriced = pl.col("price").is_null() & pl.col("last_regular").is_null()
    promotions = days.filter(promoted).select(
        *STORE_ITEM,
        "date",
        "promo_type",
        "on_ad",
        price=pl.coalesce("price", "last_regular", NOMINAL_PRICE),
        regular_price=pl.when(unpriced).then(NOMINAL_PRICE).otherwise("regular_price"),
        occurred_at=pl.coalesce("announced_at", only_on_its_day, MIDNIGHT - NOTICE),
        layer=pl.lit("promo"),
        **_ONE_DAY,
    )

    plain = days.filter(~promoted).with_columns(price=pl.coalesce("price", "regular_price"))
    paid = paid_prices(history.lines).join(
        days.filter(promoted | pl.coalesce("price", "regular_price").is_not_null()),
        on=[*STORE_ITEM, "date"],
        how="anti",
    )
    plain = plain.drop_nulls("price").select(
        *STORE_ITEM, "date", "price", "regular_price", occurred_at=_ANNOUNCED
    )
    regular = _changes(pl.concat([plain, paid], how="diagonal"), "price", "regular_price")
    regular = regular.with_columns(valid_from=MIDNIGHT, layer=pl.lit("price"))
    events = pl.concat([regular, promotions], how="diagonal")
    return with_event_ids(events, "layer", "date", "item_id")


def _priced_days(history: History) -> pl.DataFrame:
    offer = ["price", "regular_price", "promo", "promo_type", "on_ad"]
    days = history.sales.select(*STORE_ITEM, "date", "announced_at", *offer)
    return days.filter(pl.any_horizontal(pl.col(offer).is_not_null()))


def paid_prices(lines: pl.DataFrame) -> pl.DataFrame:
    """Each day's middle unit price at the till, which is known once the day is over."""
    unit_price = (pl.col("amount") / pl.col("quantity")).round(2)
    return (
        lines.filter(pl.col("quantity") > 0, pl.col("amount") > 0, unit_price <= MAX_MONEY)
        .group_by(*STORE_ITEM, date=pl.col("ts").dt.date())
        .agg(price=unit_price.quantile(0.5, "higher"))
        .with_columns(occurred_at=DAY_END)
    )


def _changes(days: pl.DataFrame, *values: str) -> pl.DataFrame:
    """The days whose `values` are not the day before's, or became known earlier than those."""
    changed = [pl.col(name).ne_missing(pl.col(name).shift()) for name in (*STORE_ITEM, *values)]
    known_sooner = pl.col("occurred_at") < pl.col("occurred_at").shift()
    return days.sort(*STORE_ITEM, "date").filter(pl.any_horizontal(*changed, known_sooner))


def display_events(history: History) -> pl.DataFrame:
    """A capacity holds until it changes, but a promotion's only for its days."""
    sales = history.sales.select(pl.exclude("units", "price", "regular_price"))
    capacity, shown = pl.col("display_capacity"), pl.col("on_display").fill_null(False)
    passing = shown | _is_flagged()
    unsized = shown & (capacity.fill_null(0) == 0)
    columns = [pl.col(*STORE_ITEM, "date"), _ANNOUNCED.alias("occurred_at")]
    days = sales.filter(passing, unsized | capacity.is_not_null()).select(
        *columns,
        capacity=pl.when(unsized).then(NOMINAL_CAPACITY).otherwise(capacity),
        display_id=pl.when(unsized).then(pl.lit("extra")),
        **_ONE_DAY,
    )
    with_capacity = sales.filter(~passing, capacity > 0).select(STORE_ITEM).unique()
    standing = (
        sales.filter(~passing)
        .join(with_capacity, on=STORE_ITEM, how="semi")
        .sort(*STORE_ITEM, "date")
        .filter((capacity.fill_null(0) > 0).cum_max().over(STORE_ITEM))
        .select(*columns, capacity=capacity.fill_null(0), valid_from=MIDNIGHT)
    )
    events = pl.concat([_changes(standing, "capacity"), days], how="diagonal")
    return with_event_ids(events, "date", "item_id")
