"""What each store-item's past says about a promotion, as known on the promotion's `cutoff` day."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.planning.running_sums import RunningSums, ratio
from shelfcast.schemas.history import STORE_ITEM

YEAR = 364
BASES = ("store-item", "other stores", "category", "none")
_DEPTH_STEPS = [0.05, 0.15, 0.25, 0.35, 0.45]
_LOOK = ["look"]
_OFFER = ["look", "depth_step"]
# Past promotions like this one, from the loosest likeness to the closest.
_LIKENESSES = {
    "all_same_offer": _OFFER,
    "category_same_offer": ["category", *_OFFER],
    "item": ["item_id"],
    "item_same_look": ["item_id", *_LOOK],
    "item_same_offer": ["item_id", *_OFFER],
}
_OWN_LIKENESSES = {
    "store": ["store_id"],
    "store_same_look": ["store_id", *_LOOK],
    "store_category": ["store_id", "category"],
    "store_category_same_offer": ["store_id", "category", *_OFFER],
    "own": STORE_ITEM,
    "own_same_look": [*STORE_ITEM, *_LOOK],
    "own_same_offer": [*STORE_ITEM, *_OFFER],
}


def with_offer(rows: pl.DataFrame) -> pl.DataFrame:
    """`look` is how a promotion shows itself: ad, display and type. Its offer adds the depth."""
    depth = (1 - pl.col("price") / pl.col("regular_price")).fill_nan(None).clip(-1, 1)
    shown = pl.col("on_ad", "on_display").fill_null(False)
    return rows.with_columns(
        depth=depth,
        depth_step=pl.sum_horizontal(depth >= step for step in _DEPTH_STEPS),
        look=pl.concat_str(shown, pl.col("promo_type").fill_null("discount")),
        days=pl.col("end") - pl.col("start"),
    )


def _plain_rate(totals: Array) -> Array:
    _, days, plain_units, promoted_days = totals
    return ratio(plain_units, days - promoted_days)


class SalesHistory:
    """The running sums of a history's periods, which carry their item's `category`."""

    def __init__(self, periods: pl.DataFrame, step: int) -> None:
        self._step = step
        periods = with_offer(periods).with_columns(
            everyone=pl.lit(0),
            count=pl.lit(1.0),
            promoted_days=pl.col("days") * pl.col("promoted"),
            plain_units=pl.col("units") * ~pl.col("promoted"),
        )
        self._plain = RunningSums(
            periods.filter(~pl.col("promoted")), STORE_ITEM, ["units", "days"]
        )
        totals = ["units", "days", "plain_units", "promoted_days"]
        self._own = RunningSums(periods, STORE_ITEM, totals)
        self._groups = {
            name: RunningSums(periods, by, totals)
            for name, by in {
                "item": ["item_id"],
                "category": ["category"],
                "store": ["store_id"],
                "store_category": ["store_id", "category"],
                "chain": ["everyone"],
            }.items()
        }
        self._open = RunningSums(
            periods.select("store_id", "end", "days").unique(), ["store_id"], ["days"]
        )
        self._prices = RunningSums(periods.drop_nulls("price"), STORE_ITEM, ["price", "count"])
        regular = periods.drop_nulls("regular_price")
        self._regular = RunningSums(regular, STORE_ITEM, ["regular_price"])
        shelved = periods.filter(~pl.col("promoted")).drop_nulls("display_capacity")
        self._shelves = RunningSums(shelved, STORE_ITEM, ["display_capacity"])
        self._item_regular = RunningSums(regular, ["item_id"], ["regular_price", "count"])

        promoted = periods.filter("promoted")
        base = self._base(promoted, "start")["base"]
        promoted = promoted.with_columns(base=base * promoted["days"].to_numpy())
        promoted = promoted.filter(pl.col("base").is_not_nan()).with_columns(
            lift=((pl.col("units") + 1) / (pl.col("base") + 1)).log(),
            depth=pl.col("depth").fill_null(0),
        )
        values = ["units", "base", "lift", "count", "depth", "price"]
        self._promoted = {
            name: RunningSums(promoted, by, values)
            for name, by in (_LIKENESSES | _OWN_LIKENESSES).items()
        }

    def regular_price(self, rows: pl.DataFrame) -> pl.Series:
        """The store's last one, else the chain's."""
        own = self._regular.at(rows).latest(1)[0]
        chain = ratio(*self._item_regular.at(rows).latest(1))
        return pl.Series(np.where(own > 0, own, chain)).fill_nan(None)

    def _base(self, rows: pl.DataFrame, day: str) -> dict[str, Array]:
        """Units a day without a promotion, and which of BASES they come from."""
        rows = rows.with_columns(everyone=pl.lit(0))
        plain, own = self._plain.at(rows, day), self._own.at(rows, day)
        # Half a year, in which the last eight weeks count three times.
        units, days = plain.latest(56 // self._step) * 2 + plain.latest(182 // self._step)
        today = rows[day].to_numpy()
        age = np.fmin(own.days_since(oldest=True) + self._step, 182).astype(np.int64)
        reported = self._open.at(rows, day).between(today - age, today)[0]
        presence = np.clip(np.nan_to_num(ratio(own.within(182)[1], reported), nan=1), 0.02, 1)
        rates = {
            name: _plain_rate(self._groups[name].at(rows, day).latest(91 // self._step))
            for name in ("item", "category", "store", "chain")
        }
        size = np.nan_to_num(ratio(rates["store"], rates["chain"]), nan=1)
        # A day on which the store reported and the item has no row sold nothing.
        thinned = presence if self._step == 1 else 1
        guesses = np.array(
            [
                ratio(units, days) * thinned,
                rates["item"] * size,
                rates["category"] * size,
                rates["chain"],
            ]
        )
        basis = np.argmax(~np.isnan(guesses), axis=0)
        basis = np.where(np.isnan(guesses).all(axis=0), len(BASES) - 1, basis)
        return {
            "base": guesses[basis, np.arange(len(basis))],
            "basis": basis,
            "presence": presence,
            "store_size": size,
            "item_rate": rates["item"],
        }

    def features(self, rows: pl.DataFrame) -> dict[str, Array]:
        """`rows` have been through `with_offer`. `rule` is base times uplift: units in all."""
        rows = rows.with_columns(everyone=pl.lit(0))
        found = self._base(rows, "cutoff")
        found["base"] = np.nan_to_num(found["base"])
        found["item_rate"] = ratio(found["item_rate"], found["base"])
        found |= self._levels(rows, found["base"]) | self._seasons(rows)
        return found | self._uplifts(rows, found["base"])

    def _levels(self, rows: pl.DataFrame, base: Array) -> dict[str, Array]:
        plain, own, price = self._plain.at(rows), self._own.at(rows), rows["price"].to_numpy()
        found = {
            "days_since_plain": plain.days_since(),
            "display_to_shelf": ratio(
                rows["display_capacity"].to_numpy(), self._shelves.at(rows).latest(1)[0]
            ),
            "days_since_seen": own.days_since(),
            "price_to_recent": ratio(price, ratio(*self._prices.at(rows).latest(56 // self._step))),
            "price_to_year": ratio(price, ratio(*self._prices.at(rows).within(YEAR))),
            "price_to_last_regular": ratio(price, self.regular_price(rows).to_numpy()),
        }
        for weeks in (3, 8, 52):
            units, days = plain.latest(weeks * 7 // self._step)
            found[f"plain_{weeks}_weeks"] = ratio(ratio(units, days), base)
        for weeks in (4, 13, 52):
            units, days, _, promoted_days = own.within(weeks * 7)
            found[f"sold_{weeks}_weeks"] = ratio(ratio(units, days), base)
            found[f"promoted_{weeks}_weeks"] = ratio(promoted_days, days)
        groups = {name: running.at(rows) for name, running in self._groups.items()}
        year = {name: past.within(YEAR) for name, past in groups.items()}
        rate = {name: ratio(sums[0], sums[1]) for name, sums in year.items()}
        found["store_category_share"] = ratio(year["store_category"][0], year["store"][0])
        found["store_category_size"] = ratio(rate["store_category"], rate["category"])
        found["item_in_chain"] = ratio(rate["item"] * found["store_category_size"], base)
        for name in ("item", "store"):
            recent, usual = (
                _plain_rate(sums) for sums in (groups[name].within(28), groups[name].within(182))
            )
            found[f"{name}_trend"] = ratio(recent, usual)
        return found

    def _seasons(self, rows: pl.DataFrame) -> dict[str, Array]:
        """A year ago: unpromoted sales in the promotion's weeks over those before its cutoff."""
        start, end, cutoff = (rows[name].to_numpy() - YEAR for name in ("start", "end", "cutoff"))
        found = {}
        for name, margin in (("item", 14), ("category", 0), ("store", 0)):
            past = self._groups[name].at(rows)
            then, before = (
                _plain_rate(sums)
                for sums in (
                    past.between(start - margin, end + margin),
                    past.between(cutoff - 91, cutoff),
                )
            )
            found[f"{name}_season"] = ratio(then, before)
        return found

    def _uplifts(self, rows: pl.DataFrame, base: Array) -> dict[str, Array]:
        found, lift = {}, np.zeros(rows.height)
        depth, price = rows["depth"].to_numpy(), rows["price"].to_numpy()
        days = rows["days"].to_numpy()
        for name, running in self._promoted.items():
            past = running.at(rows)
            units, _, lifts, count, depths, prices = past.latest(182 // self._step)
            found[f"uplift_{name}"] = ratio(lifts, count)
            if name in _LIKENESSES:
                lift = (lifts + 10 * lift) / (count + 10)
            if name.startswith(("own", "item")):
                found[f"deeper_than_{name}"] = depth - ratio(depths, count)
            if name.startswith("own") or name == "item_same_offer":
                units, _, lifts, count, _, prices = past.latest(28 // self._step)
                found[f"recent_uplift_{name}"] = ratio(lifts, count)
                found[f"recent_rate_{name}"] = ratio(ratio(units, count * self._step), base)
                found[f"price_to_{name}"] = ratio(price, ratio(prices, count))
                found[f"days_since_{name}"] = past.days_since()
        rule = np.maximum((base * self._step + 1) * np.exp(lift) - 1, base * self._step / 2)
        return found | {"uplift": lift, "rule": rule * days / self._step}
