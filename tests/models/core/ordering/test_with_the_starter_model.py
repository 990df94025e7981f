"""Orders from real forecasts. These assert directions and ranges, since the weights may change."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.events import Shop, at, event, in_order, sale, trade
from tests.support.ordering import day, day_number, item, stock

RECEIPT = dict.fromkeys("BCDEFGHIJK", 1) | {"A": 4}  # A sells 48 a day


def trading(days, *events, **terms):
    """Orders are final from the end of `days` on."""
    opening = [item(at(0), **terms), event("price", at(0), item_id="A", price=2)]
    shop = Shop(*in_order(opening, trade(range(days), **RECEIPT), events), model=True)
    shop.playback.pacer.mode = "replay"
    return shop


def test_a_plain_order_is_the_p80_less_stock_in_cases():
    counted = stock("count", at(13, 21), 110)
    terms = {"service_level": 0.8, "case_size": 6, "shelf_life_days": 90, "lead_time_days": 0}
    order = trading(14, counted, order_days=["mon"], **terms).draft("A")
    # The count may be a little off, which the safety stock allows for.
    need = order["cover_demand"] + order["safety_stock"] - order["usable_stock"]
    assert need == pytest.approx(order["demand_p80"] - 110, abs=3)
    assert order["cases"] == math.ceil(need / 6) > 30
    assert not order["hold"]


@pytest.mark.parametrize(
    ("terms", "is_held"),
    [
        ({}, True),
        ({"category": "unheard of"}, True),
        ({"category": "dairy"}, False),
        ({"like_item_id": "B"}, False),
        ({"case_size": 500}, False),
    ],
)
def test_a_first_order_that_rests_on_the_stores_average_is_held(terms, is_held):
    new = event("item", at(6, 8), item_id="N", listed_from=day(8), shelf_life_days=9, **terms)
    shop = trading(7, new, category="dairy")
    order = shop.feed(sale(at(7, 8), **RECEIPT)).draft("N")
    assert order["cases"] > 0 and order["hold"] == is_held
    assert any("nothing like it" in reason for reason in order["reasons"]) == is_held


def test_orders_rise_for_a_promotion_and_fall_before_it_ends():
    span = {"item_id": "A", "valid_from": at(16), "valid_to": at(19)}
    shop = trading(
        14,
        event("price", at(10), price=1.3, promo_type="discount", **span),
        event("display", at(10), capacity=150, **span),
        stock("count", at(13, 21), 100),
        shelf_life_days=5,
        unit_cost=1,
    )
    for number in range(14, 19):
        shop.feed(*trade([number], **RECEIPT | {"A": 8 if number >= 16 else 4}))
    finals = [one for one in shop.table("recommendations") if one["item_id"] == "A"]
    units = {day_number(final["delivery_date"]): final["units"] for final in finals}
    assert units[16] > 100 > units[15]
    assert max(units[18], units[19]) < 70


def test_a_days_outage_and_its_burst_neither_cut_nor_spike_orders():
    def finals(outage):
        shop = trading(14, stock("count", at(13, 21), 110), shelf_life_days=6)
        for number in range(14, 20):
            if outage and number == 18:
                shop.feed(*trade([17], **RECEIPT))
            if not (outage and number == 17):
                shop.feed(*trade([number], **RECEIPT))
            shop.advance(number, 23)
            # The outage holds the order, and a person places it.
            *_, final = (one for one in shop.table("recommendations") if one["item_id"] == "A")
            if final["hold"]:
                shop.feed(
                    stock("order", at(number, 23), final["units"], delivery_date=day(number + 1))
                )
        return [one["units"] for one in shop.table("recommendations") if one["item_id"] == "A"]

    assert finals(outage=True) == pytest.approx(finals(outage=False), rel=0.3)


def either(*values):
    return st.sampled_from([None, *values])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    terms=st.fixed_dictionaries(
        {
            "case_size": either(0.001, 10**6),
            "min_cases": either(0, 10**6),
            "max_cases": either(10**6),
            "shelf_life_days": either(0, 36_500),
            "lead_time_days": either(0, 60),
            "order_days": either(["sun"]),
            "unit_cost": either(0, 10**9),
            "service_level": either(0.01, 0.999),
        }
    ),
    reports=st.lists(
        st.builds(
            stock,
            st.sampled_from(["count", "delivery", "waste", "order", "stockout"]),
            st.sampled_from([at(-5), at(0, 9), at(0, 10), at(3)]),
            st.sampled_from([0, 0.0004, 10**6]),
            delivery_date=st.sampled_from(["1990-01-01", day(1), "2100-01-01"]),
            expires_on=either("1990-01-01", "2100-01-01"),
        ),
        max_size=6,
    ),
)
def test_values_at_their_bounds_give_a_finite_order(terms, reports):
    shop = Shop(item(at(0), **terms), sale(at(0, 8), A=3), *reports, mode="replay", model=True)
    orders = [shop.draft("A"), shop.advance(4, 15).draft("A"), *shop.table("recommendations")]
    for order in orders:
        assert 0 <= order["cases"] <= 10**6
        assert all(math.isfinite(value) for value in order.values() if isinstance(value, float))
