"""Barcodes that hold a price."""

import pytest

from tests.support.events import Shop, at, event, sale


def label(hour, printed, store="s", item="ham", quantity=1, **flags):
    line = {"item_id": item, "quantity": quantity, "label_price": printed} | flags
    return sale(at(0, hour), store, lines=[line])


def price(hour, amount, **fields):
    return event("price", at(0, hour), **{"item_id": "ham", "price": amount} | fields)


@pytest.mark.parametrize("together", [True, False])
def test_a_label_is_read_by_the_price_that_stood_before_it_in_the_log(together):
    offer = {"store_id": "s", "promo_type": "discount", "valid_from": at(0), "valid_to": at(0, 12)}
    events = [
        price(6, 20),
        label(9.1, 5),
        price(9.2, 10, **offer),
        label(9.3, 5),
        label(9.4, 5, store="other", quantity=2),
        label(13, 2, quantity=-1),
    ]
    shop = Shop(*events) if together else Shop()
    for each in () if together else events:
        shop.feed(each)
    assert shop.daily_sales() == pytest.approx({("s", "ham", 0): 0.65, ("other", "ham", 0): 0.5})


def test_a_markdown_prices_only_the_labels_that_were_marked_down():
    markdown = price(7, 5, promo_type="markdown")
    shop = Shop(price(6, 20), markdown, label(9, 5), label(10, 5, markdown=True))
    assert shop.daily_sales() == {("s", "ham", 0): 1.25}


def test_a_label_with_no_price_waits_as_a_dead_letter():
    receipt = label(9, 5)
    shop = Shop(receipt)
    assert [each["reason"][:17] for each in shop.table("dead_letters")] == ["lines.label_price"]
    assert shop.feed(price(9.5, 20, valid_from=at(0)), receipt).daily_sales() == {
        ("s", "ham", 0): 0.25
    }
