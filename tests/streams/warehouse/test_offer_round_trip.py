"""An offer reaches the forecaster alike from live events, a history folder and `closed_days`."""

from dataclasses import asdict
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.state.codes import Promotion
from shelfcast.models.offline.history.events import history_events
from shelfcast.models.offline.history.folder import read_history as read_folder
from shelfcast.streams.warehouse.history import read_history
from shelfcast.streams.web.order import order_page
from shelfcast.streams.web.promotions import promotions
from shelfcast.streams.web.selection import Selection
from shelfcast.streams.web.source import Source
from shelfcast.streams.web.view import Scope, View
from tests.support.events import START, Shop, at, event, in_order, trade

DAYS, OFFERED = 12, range(6, 9)
CUT = {"price": 1.5, "regular_price": 2.0}
NAMED = CUT | {"promo_type": "discount"}
MULTIBUY = {"price": 2.0, "buy_quantity": 4, "pay_quantity": 3}
# Per item: the live event, the history's row where that differs, and the code to be observed.
OFFERS = {
    "CUT": (CUT, None, Promotion.UNNAMED_CUT),
    "CUT_DENIED": (CUT, CUT | {"promo": False}, Promotion.UNNAMED_CUT),
    "CUT_ON_AD": (CUT | {"on_ad": True}, None, Promotion.UNNAMED_CUT),
    "SLIGHT_CUT": (CUT | {"price": 1.9}, None, Promotion.NONE),
    "NEW_PRICE": ({"price": 1.5}, None, Promotion.NONE),
    "AD": ({"price": 2.0, "on_ad": True}, None, Promotion.NONE),
    "AD_UNPRICED": ({"price": 2.0, "on_ad": True}, {"on_ad": True}, Promotion.NONE),
    "NAMED": (NAMED, None, Promotion.DISCOUNT),
    "NAMED_ON_AD": (NAMED | {"on_ad": True}, None, Promotion.DISCOUNT),
    "FLAGGED": (NAMED, CUT | {"promo": True}, Promotion.DISCOUNT),
    "MULTIBUY": (MULTIBUY, CUT | {"promo_type": "multibuy"}, Promotion.MULTIBUY),
    "MARKDOWN": (CUT | {"promo_type": "markdown"}, None, Promotion.NONE),
}


def live(days=DAYS):
    span = {"valid_from": at(OFFERED.start), "valid_to": at(OFFERED.stop)}
    prices = [
        event("price", at(0), store_id="s", item_id=item, **fields)
        for item, (offer, _, _) in OFFERS.items()
        for fields in ({"price": 2.0}, offer | span)
    ]
    return in_order(prices, trade(range(days), **dict.fromkeys(OFFERS, 1)))


def save(warehouse, shop):
    for table, frames in shop.feed().outputs.items():
        warehouse.insert(table, pl.concat(frames))


def exported(folder):
    rows = [
        {"date": START.date() + timedelta(day), "store_id": "s", "item_id": item, "units": 12}
        | ((row or offer) if day in OFFERED else {"price": 2.0})
        for item, (offer, row, _) in OFFERS.items()
        for day in range(DAYS)
    ]
    pl.DataFrame(rows, infer_schema_length=None).write_csv(folder / "sales.csv")
    return read_folder(folder)


def replayed(history, day):
    shop = Shop()
    for events in history_events(history, until=START.date() + timedelta(day)):
        shop.playback.feed(events)
    return shop


def observed(shop, day):
    seen = shop.advance(day).observe(*OFFERS)
    return {"past": asdict(seen.past), "plan": asdict(seen.plan), "usual": seen.reference_price}


@pytest.mark.parametrize("day", [4, 7, 11])
def test_every_path_gives_the_same_offers(warehouse, tmp_path, day):
    save(warehouse, Shop(*live()).advance(DAYS))
    served = observed(Shop(*live(day)), day)
    for history in (exported(tmp_path), read_history(warehouse)):
        np.testing.assert_equal(observed(replayed(history, day), day), served)
    days = served["plan" if day <= 7 else "past"]
    assert days["promo"][:, abs(day - 7)].tolist() == [code for _, _, code in OFFERS.values()]
    assert days["on_ad"][:, abs(day - 7)].tolist() == ["on_ad" in o for o, _, _ in OFFERS.values()]


@pytest.mark.parametrize("day", [6, 8, 9])
def test_an_unnamed_cut_has_no_type_and_still_counts(warehouse, day):
    shop = Shop(*live(day + 1), mode="replay", model=True)
    shop.shard.redraft()
    warehouse.insert("recommendations", shop.shard.recommend())
    save(warehouse, shop)
    listed = promotions(Scope(warehouse, "", START.date() + timedelta(day)))
    running = dict(listed.filter(pl.col("stores") > 0).select("item_id", "promotion").rows())
    wanted = ["price cut", "discount", None, None, None] if day in OFFERED else [None] * 5
    assert [running.get(i) for i in ("CUT", "NAMED", "AD", "SLIGHT_CUT", "MARKDOWN")] == wanted
    view = View(Source(None), warehouse, Selection("/order", store="s", item="CUT"))
    assert "price cut" in order_page(view)["charts"]["units"]
    closed = warehouse.frame(
        "SELECT promo_type, promo_day FROM promo_performance WHERE item_id = 'CUT' ORDER BY day"
    )
    assert closed.rows() == [(None, number + 1) for number in range(day - OFFERED.start)]
