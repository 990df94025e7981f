import pytest

from tests.support.events import at, event, sale
from tests.support.ordering import Grocer, day, stock


def grocer(*events):
    """Nobody has counted the item, so its order is held."""
    packs = [event("item", at(0), item_id=f"P{n}", sells_as="A", factor=n) for n in (2, 3)]
    return Grocer(*packs, sale(at(0, 7), A=1), *events, case_size=6)


def order(barcode, number, hour=9):
    return stock("order", at(0, hour), number, item_id=barcode, delivery_date=day(1))


@pytest.mark.parametrize("together", [True, False])
def test_three_barcodes_at_one_instant_add_up_and_a_stale_order_changes_nothing(together):
    orders = [order("A", 10), order("P2", 10), order("P3", 10), order("P2", 1, hour=8)]
    shop = grocer(*orders) if together else grocer()
    for one in [] if together else orders:
        shop.feed(one)
    assert (shop.order()["on_order"], shop.order()["hold"]) == (60, False)


def test_a_decision_does_not_count_an_order_of_packs_twice():
    about = {"store_id": "s", "item_id": "A", "delivery_date": day(1), "user": "Ada"}
    shop = grocer(order("P2", 1)).advance(0, 13.8)
    shop.feed(event("decision", at(0, 13.9), action="change", cases=3, **about))
    assert shop.order()["on_order"] == 20
    assert shop.feed(order("P2", 0, hour=15)).order()["on_order"] == 18
