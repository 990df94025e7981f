"""Prices per store-item, in layers: a markdown over a promotion over the regular price."""

from dataclasses import dataclass
from itertools import repeat
from typing import Annotated

import numpy as np
import polars as pl

from shelfcast.models.core import series
from shelfcast.models.core.arrays import Array, last_per_group
from shelfcast.models.core.clock import HISTORY_DAYS
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.kernels import Bytes, Floats, Ints, IntTable, Of, OutTable, kernel
from shelfcast.models.core.memo import Memo
from shelfcast.models.core.state.codes import PriceLayer, Promotion, by_name
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.offers import DEAL_RATIO, REFERENCE_DAYS, reference_price
from shelfcast.models.core.state.part import ClosingRows
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.schedule import AMEND_DAYS, Schedule, Spans, span_columns
from shelfcast.models.core.state.stores import Stores

# A day's offer is one byte: its `Promotion` code, plus ON_AD. These are the codes' names.
# An unnamed cut has none, or it would come back from `closed_days` as a named promotion.
PROMO_TYPES = pl.Series([None, *list(by_name(Promotion))[1:-1], None])
ON_AD = 8
# A price this many times off its reference has lost or gained a decimal point.
IMPLAUSIBLE_FACTOR = 40
_ASSUMED_PROMOTION_RATIO = 0.8
_NO_MARKDOWNS = np.empty(0, np.intp), np.empty(0), np.empty(0)


class _PriceSpans(Spans):
    price = Column("price", np.float32)
    regular = Column("regular", np.float32, fill=np.nan)
    offer = Column("offer", np.uint8)


class _PastPrices(Columns):
    price = Column("price", np.float32, HISTORY_DAYS, np.nan)
    offer = Column("offer", np.uint8, HISTORY_DAYS)
    # What shoppers are used to paying, fixed each midnight.
    reference = Column("reference", np.float32, fill=np.nan)


@dataclass(frozen=True)
class Offers:
    """[rows, days], markdowns aside. NaN where no price is known."""

    price: Array
    regular: Array
    offer: Array


def is_named(offer: Array) -> Array:
    """Whether the sender called it a promotion."""
    kind = offer & ON_AD - 1
    named: Array = (kind > 0) & (kind != Promotion.UNNAMED_CUT.value)
    return named


def _plausible_ratio(price: Array, reference: Array) -> tuple[Array, Array]:
    """The ratio, and where it is known and believable. A giveaway is."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = price / reference
    return ratio, (ratio <= IMPLAUSIBLE_FACTOR) & ((ratio >= 1 / IMPLAUSIBLE_FACTOR) | (ratio == 0))


def is_implausible(price: Array, reference: Array) -> Array:
    ratio, plausible = _plausible_ratio(price, reference)
    found: Array = np.isfinite(ratio) & ~plausible
    return found


def price_ratio(price: Array, offer: Array, reference: Array) -> Array:
    """Price over reference; 1 where either is unknown or the price is implausible."""
    ratio, plausible = _plausible_ratio(price, reference)
    ratio[~plausible] = 1
    if (unpriced := np.isnan(reference)).any():
        ratio[unpriced & (offer % ON_AD > 0)] = _ASSUMED_PROMOTION_RATIO
    return ratio


@kernel
def _lay_over(
    lines: Ints,
    showing: IntTable,
    owners: Ints,
    stated: Floats,
    stated_regular: Floats,
    stated_offer: Bytes,
    price: OutTable,
    regular: OutTable,
    offer: Annotated[Array, Of(np.uint8, 2, written=True)],
    is_base: bool,
) -> None:
    """A span that states no regular price takes the higher of the two beneath it."""
    for line in lines:
        row = owners[line]
        for day in range(showing.shape[1]):
            span = showing[line, day]
            if span >= 0:
                below = stated[span] if is_base else np.fmax(price[row, day], regular[row, day])
                own = stated_regular[span]
                price[row, day], offer[row, day] = stated[span], stated_offer[span]
                regular[row, day] = below if np.isnan(own) else own


class Prices(Schedule[_PriceSpans]):
    def __init__(self, stores: Stores, rows: Rows) -> None:
        super().__init__("price", _PriceSpans, stores, rows)
        self.history = _PastPrices("price_history", Per.STORE_ITEM)
        self.restored()

    def restored(self) -> None:
        self._last_plan: Memo[Offers] = Memo()
        layers = (table.layer for table in (self.spans, self.chain_wide))
        self._had_markdowns = any((each == PriceLayer.MARKDOWN.value).any() for each in layers)

    def update(
        self, rows: Array, items: Array, at: Array, events: pl.DataFrame
    ) -> tuple[Array, Array]:
        """Returns the rows reached, and those whose new price is implausible."""
        stated, regular = events["price"].to_numpy(), events["regular_price"].to_numpy()
        share = series.filled(events["pay_quantity"] / events["buy_quantity"], 1.0)
        # A sender may have worked the multi-buy into the price already.
        share = np.where(stated <= regular * share * 1.01, 1, share)
        regular = np.where(np.isnan(regular) & (share < 1), stated, regular)
        codes = map(by_name(Promotion).get, events["promo_type"].to_list(), repeat(-1))
        named = np.fromiter(codes, np.int64, events.height)
        promo = np.where(named < 0, np.where(share < 1, Promotion.MULTIBUY, 0), named)
        layer = np.where(promo > 0, PriceLayer.PROMOTION.value, PriceLayer.REGULAR.value)
        layer[promo == Promotion.MARKDOWN.value] = PriceLayer.MARKDOWN.value
        promo[(promo == 0) & (stated < regular * DEAL_RATIO)] = Promotion.UNNAMED_CUT
        identity = stable_hashes(events["price_id"]).astype(np.uint32)
        spans = span_columns(events, at) | {
            "layer": layer,
            "identity": identity * series.stated(events["price_id"]),
            "cancelled": series.filled(events["cancelled"], False),
            "price": stated * share,
            "regular": regular,
            "offer": promo + ON_AD * series.filled(events["on_ad"], False),
        }
        self._had_markdowns |= bool((layer == PriceLayer.MARKDOWN.value).any())
        reached, sources = self.add(rows, items, spans)
        usual = self.history.reference[reached]
        usual = np.where(np.isnan(usual), regular[sources], usual)
        odd = is_implausible(stated[sources], usual) & ~spans["cancelled"][sources]
        return reached, reached[odd]

    def plan(
        self, rows: Array, days: int, first: int = 0, started_by: Array | None = None
    ) -> Offers:
        """The offers of `days` days from today + `first`."""
        if started_by is not None:
            return self._plan(rows, days, first, started_by)
        # At midnight several parts ask for the same rows in turn.
        asked = (rows.dtype, rows.tobytes(), self._stores.today.tobytes(), self.revision)
        plans = self._last_plan.given(*asked)
        if (days, first) not in plans:
            plans[days, first] = self._plan(rows, days, first, None)
        return Offers(*(values.copy() for values in vars(plans[days, first]).values()))

    def _plan(self, rows: Array, days: int, first: int, started_by: Array | None) -> Offers:
        shape, spans = (len(rows), days), self.spans
        price, regular = np.full((2, *shape), np.nan, np.float32)
        offers = Offers(price, regular, np.zeros(shape, np.uint8))
        showing, owners, layers = self.showing(rows, first, days, started_by)
        for layer in (PriceLayer.REGULAR, PriceLayer.PROMOTION):
            lines = np.flatnonzero(layers == layer.value)
            stated = (spans.price, spans.regular, spans.offer)
            _lay_over(
                lines,
                showing,
                owners,
                *stated,
                offers.price,
                offers.regular,
                offers.offer,
                layer == PriceLayer.REGULAR,
            )
        return offers

    def in_force(self, rows: Array) -> tuple[Array, Array]:
        """The price on the shelf at `as_of`, markdowns included, and its place in PROMO_TYPES."""
        spans = self.spans
        chosen, owners = self.of_rows(rows)
        now = self._stores.as_of[self._rows.store[rows]][owners]
        running = (spans.start[chosen] <= now) & (now < spans.end[chosen])
        chosen, owners = chosen[running], owners[running]
        order = (spans.layer, spans.start, spans.stated_at)
        top = last_per_group(owners, *(values[chosen] for values in order))
        price, promo = np.full(len(rows), np.nan, np.float32), np.zeros(len(rows), np.uint8)
        price[owners[top]] = spans.price[chosen[top]]
        promo[owners[top]] = spans.offer[chosen[top]] % ON_AD
        return price, promo

    def markdowns(self, rows: Array) -> tuple[Array, Array, Array]:
        """Each markdown's place in `rows`, and the hours of today at which it starts and ends."""
        if not self._had_markdowns:
            return _NO_MARKDOWNS
        chosen, owners = self.of_rows(rows)
        marked = self.spans.layer[chosen] == PriceLayer.MARKDOWN.value
        chosen, owners = chosen[marked], owners[marked]
        stores = self._rows.store[rows[owners]]
        start, end = (self._stores.hour_of(stores, self.spans[e][chosen]) for e in ("start", "end"))
        return owners, start, end

    def were_promoted(self, rows: Array) -> Array:
        """[rows, HISTORY_DAYS] in lag order, as recorded at each midnight. Today's is false."""
        promoted: Array = self.history.offer.take(rows, axis=0) & ON_AD - 1 > 0
        return promoted

    def reference(self, rows: Array, today: Offers) -> Array:
        """[rows]. It comes from past days where there are any, so a new price cannot move it."""
        usual = self.history.reference[rows]
        return np.where(np.isnan(usual), today.regular[:, 0], usual)

    def past(self, rows: Array) -> tuple[Array, Array]:
        """Price and offer, [rows, HISTORY_DAYS] in lag order. The caller fills in today's."""
        price, offer = (self.history[name].take(rows, axis=0) for name in ("price", "offer"))
        late = np.flatnonzero(self.amendments.days[rows])
        if len(late):
            stated = self.plan(rows[late], AMEND_DAYS, -AMEND_DAYS)
            amended = np.arange(AMEND_DAYS) < self.amendments.days[rows[late], None]
            for old, new in ((price, stated.price), (offer, stated.offer)):
                window = old[late, 1 : AMEND_DAYS + 1]
                old[late, 1 : AMEND_DAYS + 1] = np.where(amended, new[:, ::-1], window)
        return price, offer

    def age_rows(self, day: ClosingRows) -> None:
        rows = day.rows
        history, today = self.history, self.plan(rows, 1)
        price, offer = self.past(rows)
        price[:, 0], offer[:, 0] = today.price[:, 0], today.offer[:, 0]
        usual = reference_price(
            price[:, :REFERENCE_DAYS], offer[:, :REFERENCE_DAYS] & ON_AD - 1 > 0
        )
        history.reference[rows] = np.where(np.isnan(usual), today.regular[:, 0], usual)
        history.price[rows, 1:], history.offer[rows, 1:] = price[:, :-1], offer[:, :-1]
        super().age_rows(day)
