import pytest

from tests.support.events import Shop, at, event, in_order, trade

STORES = ["s", "t", "u"]


@pytest.fixture
def shop():
    """FAST sells 12 a day and SLOW one a week. Every draft is up to date at 09:00 on day 14."""
    feeds = [trade(range(14), store, FAST=1) for store in STORES]
    feeds += [trade([0, 7], store, [9], SLOW=1) for store in STORES]
    shop = Shop(*in_order(*feeds), model=True).advance(14, 9)
    shop.shard.recommend()
    return shop


def published(shop):
    return set(shop.shard.recommend().filter(store_id="s")["item_id"])


def test_a_sale_publishes_its_item_alone(shop):
    assert published(shop.feed(*trade([14], hours=[9], SLOW=1))) == {"SLOW"}
    assert published(shop) == set()


def test_an_hour_rescores_only_what_it_can_have_moved(shop):
    assert shop.advance(14, 10).shard.waiting() == (0, 3)


def test_a_rush_in_other_stores_reaches_a_store_that_sold_none(shop):
    rush = in_order(*(trade([14], store, [9] * 20, SLOW=1) for store in "tu"))
    assert "SLOW" in published(shop.feed(*rush).advance(14, 10))


def test_a_price_that_starts_is_published_within_its_hour(shop):
    markdown = {"promo_type": "markdown", "valid_from": at(14, 9.5)}
    shop.feed(event("price", at(14, 9), store_id="s", item_id="SLOW", price=1, **markdown))
    assert shop.shard.recommend()["price"].to_list() == [None]
    drafts = shop.advance(14, 10).shard.recommend()
    assert drafts.filter(store_id="s", item_id="SLOW")["price"].to_list() == [1]


def test_every_row_is_published_once_a_day(shop):
    assert published(shop.advance(15)) == {"FAST", "SLOW"}
