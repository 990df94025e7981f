import pytest

from tests.support.events import at, event, sale
from tests.support.ordering import Grocer, day, item


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({"status": "delisted", "valid_from": at(1)}, "refused"),
        ({"status": "delisted", "valid_from": at(2)}, "place"),
        ({"listed_to": day(0)}, "refused"),
        ({"listed_to": day(1)}, "place"),
        ({"listed_from": day(2)}, "refused"),
        ({"unavailable_until": at(2)}, "refused"),
    ],
)
def test_a_decision_is_judged_by_the_range_on_its_delivery_day(change, outcome):
    about = {"store_id": "s", "item_id": "A", "delivery_date": day(1), "user": "Ada"}
    decision = event("decision", at(0, 13.9), action="approve", cases=3, **about)
    shop = Grocer(sale(at(0, 13), A=1)).advance(0, 13.8)
    shop.feed(item(at(0, 13.85), **change), decision)
    assert [record["outcome"] for record in shop.table("decisions")] == [outcome]
