import pytest

from shelfcast.models.core.log.parsing import parse
from shelfcast.models.core.ordering import weighing
from shelfcast.models.core.shard import ticks
from tests.support.events import at, encoded, event, sale, trade
from tests.support.ordering import Grocer, day

TERMS = {"supplier_id": "v", "case_size": 4, "unit_cost": 1, "shelf_life_days": 40}
PARTS = ("cover_demand", "safety_stock", "presentation", "surplus", "rounding", "adjustment")


def count(name, units, hour=8):
    return event("inventory", at(0, hour), store_id="s", item_id=name, kind="count", quantity=units)


def shop_with(limits, *events, units=0, counted="ABC", **own):
    """Items A, B and C on Monday at 08:00. `own` changes an item's terms."""
    items = [event("item", at(0, 6), item_id=n, **TERMS | own.get(n, {})) for n in "ABC"]
    supplier = event("supplier", at(0, 6), supplier_id="v", **limits)
    counts = [count(name, units) for name in counted]
    return Grocer(supplier, *items, sale(at(0, 7), A=1, B=1, C=1), *counts, *events)


def finals(shop):
    found = sorted(shop.advance(0, 14).finals(), key=lambda final: final["item_id"])
    for final in found:
        explained = sum(final[part] for part in PARTS) - final["usable_stock"]
        assert explained == pytest.approx(final["units"], abs=1e-6)
    return found


def cases(shop):
    return [final["cases"] for final in finals(shop)]


def override(name, number):
    return event(
        "override", at(0, 9), store_id="s", item_id=name, delivery_date=day(1), cases=number
    )


@pytest.fixture(scope="module")
def alone():
    """What each item orders with no limits."""
    return cases(shop_with({}))[0]


@pytest.mark.parametrize("limits", [{"min_cases": 20}, {"min_value": 80}])
def test_a_minimum_is_reached_with_what_keeps_and_no_further(limits, alone, monkeypatch):
    monkeypatch.setattr(ticks, "CHUNK_ROWS", 1)
    a, b, c = finals(shop_with(limits, A={"shelf_life_days": 1}))
    assert a["cases"] + b["cases"] + c["cases"] == 20
    assert a["supplier_adjustment"] == 0 and abs(b["cases"] - c["cases"]) <= 1
    assert b["supplier_adjustment"] == 4 * (b["cases"] - alone) > 0
    assert (b["supplier_id"], b["hold"]) == ("v", False) and "minimum" in b["reasons"][0]


def test_an_order_waits_where_the_minimum_would_be_thrown_away_and_somebody_is_told():
    shop = shop_with({"min_cases": 90}, **{name: {"shelf_life_days": 2} for name in "ABC"})
    assert [(f["cases"], "waits" in f["reasons"][0]) for f in finals(shop)] == [(0, True)] * 3
    assert shop.alerts() == ["below_minimum"]


def test_a_minimum_that_the_items_maximums_rule_out_is_not_blamed_on_cost_alone():
    shop = shop_with({"min_cases": 10}, **{name: {"max_cases": 3} for name in "ABC"})
    found = [(f["cases"], "out of reach" in f["reasons"][-1]) for f in finals(shop)]
    assert found == [(0, True)] * 3
    assert ["out of reach" in alert["message"] for alert in shop.table("alerts")] == [True]


def test_an_order_waits_while_the_shelves_are_nearly_full_but_not_once_they_are_empty():
    assert sum(cases(shop_with({}, units=24))) > 0
    assert sum(cases(shop_with({"min_cases": 150}, units=24))) == 0
    assert sum(cases(shop_with({"min_cases": 150}))) == 150


def test_a_maximum_cuts_what_earns_least():
    prices = [event("price", at(0, 8), item_id=n, price=p) for n, p in {"A": 1.2, "B": 9}.items()]
    a, b, c = cases(shop_with({"max_cases": 5}, *prices))
    assert a + b + c == 5 and a < c < b


def test_a_stores_own_limit_wins():
    own = event("supplier", at(0, 8), supplier_id="v", store_id="s", min_cases=25)
    assert sum(cases(shop_with({"min_cases": 20}, own))) == 25


def test_an_override_stands_and_counts_towards_the_limits():
    found = cases(shop_with({"min_cases": 20}, override("A", 1)))
    assert (found[0], sum(found)) == (1, 20)
    broken = finals(shop_with({"max_cases": 5}, override("A", 6)))
    assert [(f["cases"], f["hold"]) for f in broken] == [(6, True), (0, False), (0, False)]


def test_a_miskeyed_override_pushes_no_other_item_out(alone):
    found = finals(shop_with({"max_cases": 50}, override("A", 999)))
    assert [(f["cases"], f["hold"]) for f in found] == [(999, True), (alone, False), (alone, False)]


def test_the_minimum_does_not_rest_on_a_held_line():
    a, b, c = finals(shop_with({"min_cases": 20}, counted="AB"))
    assert (a["cases"] + b["cases"], a["hold"], c["hold"]) == (20, False, True)


@pytest.mark.parametrize("cutoff", ["10:00", "16:00"])
@pytest.mark.parametrize(("limits", "total"), [({"min_cases": 20}, 20), ({"max_cases": 5}, 5)])
def test_limits_hold_for_a_delivery_whose_items_have_different_cutoffs(
    cutoff, limits, total, alone
):
    found = cases(shop_with(limits, A={"order_cutoff": cutoff}).advance(0, 16))
    assert total <= sum(found) <= total + alone * ("min_cases" in limits)
    assert found[0] <= alone


def test_an_extra_delivery_is_ordered_and_the_one_before_it_shrinks():
    weekly = [{"order_day": "mon", "cutoff": "14:00", "lead_time_days": 1}]
    extra = {"delivery_date": day(4), "extra": True, "order_date": day(2), "cutoff": "09:00"}
    usual = finals(shop_with({"schedule": weekly}))[0]
    shop = shop_with({"schedule": weekly, "exceptions": [extra]}).advance(3)
    first, second = (final for final in shop.finals() if final["item_id"] == "A")
    assert (str(first["next_delivery_date"]), first["cases"] < usual["cases"]) == (day(4), True)
    assert (str(second["delivery_date"]), str(second["next_delivery_date"])) == (day(4), day(8))
    assert second["order_by"].isoformat().startswith(at(2, 9)) and second["cases"] > 0


def test_a_delivery_cannot_be_both_moved_and_cancelled():
    both = [{"delivery_date": day(4)} | own for own in ({"cancelled": True}, {"moved_to": day(5)})]
    stated = event("supplier", at(0), supplier_id="v", exceptions=both)
    [reason] = parse(encoded([stated]), "file", [1])[1]["reason"]
    assert f"two exceptions change the delivery of {day(4)}" in reason


def test_an_extra_delivery_must_say_when_it_is_ordered():
    extra = {"delivery_date": day(4), "extra": True, "order_date": day(2)}
    stated = event("supplier", at(0), supplier_id="v", exceptions=[extra])
    assert "needs order_date and cutoff" in parse(encoded([stated]), "file", [1])[1]["reason"][0]


@pytest.mark.parametrize(
    ("stock", "life", "filled"), [(60, 1, True), (200, 1, False), (200, 60, True)]
)
def test_a_daily_top_up_does_not_pile_up_what_keeps(stock, life, filled):
    """B and C sell 8 a day, and A can never take the whole minimum."""
    own = {name: {"shelf_life_days": 365} for name in "BC"}
    own["A"] = {"shelf_life_days": life, "max_cases": 4}
    stocked = (count(name, stock, 8.1) for name in "BC")
    a, b, c = cases(shop_with({"min_cases": 8}, *stocked, **own))
    assert (a + b + c, b + c > 0) == (8 * filled, filled)


def test_a_proposal_that_waits_is_not_held_for_its_size(monkeypatch):
    monkeypatch.setattr(weighing, "IMPLAUSIBLE_FACTOR", 0.1)
    assert all(final["hold"] for final in finals(shop_with({})))
    shop = shop_with({"min_cases": 90}, **{name: {"shelf_life_days": 2} for name in "ABC"})
    assert [(final["cases"], final["hold"]) for final in finals(shop)] == [(0, False)] * 3


@pytest.mark.parametrize(("units", "pushes_out"), [(200, True), (40_000, False)])
def test_an_earlier_order_counts_towards_the_maximum_unless_it_looks_miskeyed(units, pushes_out):
    items = [event("item", at(-2), item_id=name, **TERMS) for name in "AB"]
    supplier = event("supplier", at(-2), supplier_id="v", max_cases=50)
    shop = Grocer(supplier, *items, *trade([-2, -1], A=3, B=3), mode="history")
    about = {"store_id": "s", "item_id": "A", "delivery_date": day(1)}
    placed = event("inventory", at(0, 8), kind="order", quantity=units, **about)
    shop.feed(sale(at(0, 7), A=1, B=1), count("A", 0), count("B", 0), placed)
    assert (shop.draft("B")["cases"] == 0) == pushes_out
