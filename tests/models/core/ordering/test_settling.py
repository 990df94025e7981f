import pytest

from shelfcast.models.core.log.parsing import parse
from shelfcast.models.core.ordering.settling import Refusal
from tests.support.events import at, encoded, event, sale
from tests.support.ordering import Grocer, day, item, stock


def decision(hour, action="approve", cases=3, on=0, **fields):
    about = {"store_id": "s", "item_id": "A", "delivery_date": day(1), "user": "Ada"}
    cases = None if action == "reject" else cases
    return event("decision", at(on, hour), action=action, cases=cases, **about | fields)


def grocer(*events):
    """Nobody has counted the item, so its order is held. It freezes at 13:45, for 14:00."""
    return Grocer(sale(at(0, 13), A=1), *events, case_size=6)


def frozen(*events):
    return grocer(*events).advance(0, 13.8)


def outcomes(shop):
    return [
        Refusal(row["refusal"]) if row["refusal"] else row["outcome"]
        for row in shop.table("decisions")
    ]


def test_an_approved_final_is_on_order_and_is_not_published_again():
    shop = frozen().feed(decision(13.9, "change", reason="Fair on Tuesday"))
    (final,), (record,) = shop.finals(), shop.table("decisions")
    assert final["hold"] and shop.order()["on_order"] == 18
    assert (record["outcome"], record["user"], record["units"]) == ("place", "Ada", 18)
    assert (record["order_id"], record["order_by"]) == (final["order_id"], final["order_by"])


def test_an_approved_top_up_adds_to_what_was_placed_before_the_freeze():
    shop = frozen(stock("order", at(0, 13), 1, delivery_date=day(1))).feed(decision(13.9))
    assert outcomes(shop) == ["place"] and shop.order()["on_order"] == 19


def test_a_rejected_final_is_not_on_order_and_can_still_be_approved():
    shop = frozen().feed(decision(13.85, "reject"))
    assert shop.order()["on_order"] == 0
    shop.feed(decision(13.9, revision=1))
    assert outcomes(shop) == ["rejected", "place"] and shop.order()["on_order"] == 18


def test_the_last_decision_on_a_draft_is_its_final_even_if_smaller_and_at_one_instant():
    shop = grocer(decision(13, "change", 5), decision(13, "change", 4, revision=1))
    shop.feed(decision(13, "change", 2, revision=2)).advance(0, 13.8)
    assert outcomes(shop) == ["draft_set"] * 3
    assert [(final["cases"], final["hold"]) for final in shop.finals()] == [(2, False)]


def test_a_change_that_looks_mis_keyed_stays_on_hold_until_someone_approves_that_number():
    shop = grocer(decision(13, "change", 999))
    assert shop.order()["hold"]
    order = shop.feed(decision(13, "approve", 999, revision=1)).order()
    assert (order["cases"], order["hold"]) == (999, False)


@pytest.mark.parametrize("make", [grocer, frozen])
def test_of_two_people_the_first_decides(make):
    shop = make()
    hour = 13.9 if shop.finals() else 13.1
    shop.feed(decision(hour, "reject"), decision(hour, user="Bo"))
    assert outcomes(shop)[1] == Refusal.OVERTAKEN and shop.order()["on_order"] == 0


def test_a_double_click_is_one_decision():
    shop = frozen().feed(decision(13.9, event_id="click"), decision(13.91, event_id="click"))
    assert outcomes(shop) == ["place"]


@pytest.mark.parametrize(
    ("before", "revision"),
    [(decision(13.85, cases=2), 1), (stock("order", at(0, 13.85), 12, delivery_date=day(1)), 0)],
)
def test_what_is_placed_is_neither_placed_again_nor_withdrawn(before, revision):
    shop = frozen().feed(before)
    shop.feed(decision(13.9, revision=revision), decision(13.9, "reject", revision=revision))
    assert outcomes(shop)[-2:] == [Refusal.PLACED] * 2 and shop.order()["on_order"] == 12


def test_a_final_without_a_hold_has_gone_out():
    shop = frozen(stock("count", at(0, 13), 0)).feed(decision(13.9, "reject"))
    assert outcomes(shop) == [Refusal.NOT_HELD]
    assert shop.order()["on_order"] == shop.finals()[0]["units"] > 0


def test_after_the_cutoff_only_a_late_approval_places_and_only_until_the_delivery_day_ends():
    shop = frozen().advance(0, 15).feed(decision(13.9), decision(15), decision(15, late=True))
    assert outcomes(shop) == [Refusal.TOO_LATE, Refusal.TOO_LATE, "place"]
    assert outcomes(frozen().advance(2, 1).feed(decision(1, on=2, late=True))) == [Refusal.OVER]


def test_an_item_blocked_since_the_freeze_is_not_placed():
    shop = frozen().feed(item(at(0, 13.85), status="blocked"), decision(13.9))
    assert outcomes(shop) == [Refusal.STOPPED]


def test_a_decision_names_its_person_and_its_cases():
    faulty = [decision(9, user=None), decision(9, cases=None), decision(9, "reject") | {"cases": 2}]
    events, letters = parse(encoded(faulty), "test", range(3))
    assert not events
    assert [reason.split(":")[0] for reason in letters["reason"]] == ["user", "cases", "cases"]
