"""A flood harms only its own key."""

import pytest

from shelfcast.models.core.shard import numbering
from tests.support.events import Shop, at, event, sale


@pytest.mark.parametrize("store", [None, "s0"])
def test_one_price_repeated_without_end_leaves_room_for_the_others(store):
    shop = Shop(*(sale(at(0, 8), f"s{n}", A=1, B=1) for n in range(80)))
    shop.feed(
        *(event("price", at(0, 9), store_id=store, item_id="A", price=2) for _ in range(15_000))
    )
    shop.feed(event("price", at(0, 9), item_id="B", price=1, promo_type="discount"))
    assert shop.observe("B", store="s0").plan.promo[0, 0] > 0
    assert len(shop.table("dead_letters")) == 14_000
    assert len(shop.shard.world.prices) < 100_000


def test_a_key_has_room_again_once_its_statements_are_over():
    def flood(day):
        span = {"item_id": "A", "price": 2, "valid_to": at(day + 1)}
        return [event("price", at(day, 9), **span) for _ in range(1_000)]

    shop = Shop(sale(at(0, 8), A=1), *flood(0)).advance(1)
    assert len(shop.feed(*flood(1)).table("dead_letters")) == 1_000
    assert len(shop.advance(12).feed(*flood(12)).table("dead_letters")) == 1_000


@pytest.mark.parametrize(
    "junk",
    [
        lambda n: sale(at(0, 8), f"junk{n}", A=1),
        lambda n: event("store", at(0), store_id=f"junk{n}", time_zone="UTC"),
    ],
)
def test_junk_stores_leave_room_for_a_real_one(junk, monkeypatch):
    monkeypatch.setattr(numbering, "MAX_STORES", 10)
    shop = Shop(*map(junk, range(50)))
    shop.feed(event("store", at(0), store_id="s", time_zone="Pacific/Auckland"))
    shop.feed(*map(junk, range(50, 100)), sale(at(0, 20) + "Z", A=2))
    assert shop.daily_sales()["s", "A", 1] == 2
    assert len(shop.shard.world.stores) == 11


@pytest.mark.parametrize("limit", ["MAX_ITEMS", "MAX_ROWS"])
def test_junk_items_leave_room_for_those_in_the_catalog(limit, monkeypatch):
    monkeypatch.setattr(numbering, limit, 10)
    store = event("store", at(0), store_id="s", time_zone="UTC")
    shop = Shop(store, *(sale(at(0, 8), **{f"J{n}": 1}) for n in range(50)))
    shop.feed(event("item", at(0), item_id="A")).feed(sale(at(0, 9), A=2))
    assert shop.daily_sales()["s", "A", 0] == 2
    assert len(shop.table("dead_letters")) == 40
