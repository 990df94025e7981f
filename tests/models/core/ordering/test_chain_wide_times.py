import pytest

from tests.support.events import at, sale
from tests.support.ordering import Grocer, item, stock


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Tokyo", "America/Chicago"])
def test_a_change_for_every_store_just_before_the_cutoff_reaches_the_order(zone):
    shop = Grocer(sale(at(0, 7), A=1), stock("count", at(0, 8), 0), zone=zone)
    shop.feed(item(at(0, 13.5), status="blocked"), sale(at(0, 14.5), A=1))
    assert [final["cases"] for final in shop.finals()] == [0]


def test_it_freezes_no_order_early():
    shop = Grocer(sale(at(0, 7), A=1), zone="Europe/Berlin")
    assert not shop.feed(item(at(0, 13), case_size=6)).finals()
