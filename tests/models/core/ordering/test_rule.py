from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.ordering.rule import Terms, order_quantity
from shelfcast.models.core.ordering.scenarios import Demand, Supply
from tests.support.ordering import quantiles_of

DAYS = 30
QUICK = settings(max_examples=120, deadline=None, derandomize=True)
PLAIN = {
    "delivery": 1,
    "next_delivery": 2,
    "shelf_life": 1000,
    "case_size": 1.0,
    "min_cases": 0,
    "max_cases": 10**6,
    "service_level": np.nan,
    "margin_over_cost": 0.7,
}


def order(on_hand=0, daily=20, lasts=DAYS, doubt=0, display=0, previous=None, mess=(), **terms):
    """One row for each value of `on_hand`, whose last day of sale is `lasts` days from today."""
    on_hand = np.atleast_1d(on_hand).astype(np.float32)
    rows = np.ones(len(on_hand), int)
    daily = np.ones((len(rows), HORIZON_DAYS)) * daily
    in_date = on_hand * (np.arange(DAYS)[:, None] < lasts)
    supply = Supply(on_hand, rows * np.float32(doubt), np.zeros_like(in_date), in_date)
    supply = replace(supply, **{name: rows * np.float32(v) for name, v in dict(mess).items()})
    fields = {name: rows * value for name, value in (PLAIN | terms).items()}
    terms = Terms(**fields, display=np.ones_like(daily) * display)
    previous = None if previous is None else rows * previous
    return order_quantity(Demand(quantiles_of(daily), daily, DAYS), supply, terms, previous)


def cases(**given):
    return order(**given).cases[0]


def by_day(values):
    return st.lists(values, min_size=HORIZON_DAYS, max_size=HORIZON_DAYS).map(np.array)


@st.composite
def situations(draw):
    delivery = draw(st.integers(0, 16))
    return {
        "daily": draw(by_day(st.integers(0, 30))) * draw(st.sampled_from([0.03, 1, 4])),
        "display": draw(st.just(0) | by_day(st.sampled_from([0, 10, 80]))),
        "lasts": draw(st.integers(0, DAYS)),
        "doubt": draw(st.sampled_from([0, 3])),
        "delivery": delivery,
        "next_delivery": delivery + draw(st.integers(1, 8)),
        "shelf_life": draw(st.sampled_from([1, 2, 3, 6, 20, 1000])),
        "case_size": draw(st.sampled_from([0.25, 1.0, 6.0, 24.0])),
        "min_cases": draw(st.integers(0, 4)),
        "max_cases": draw(st.sampled_from([4, 30, 10**6])),
        "service_level": draw(st.just(np.nan) | st.floats(0.01, 0.999)),
        "margin_over_cost": draw(st.floats(0.15, 5)),
        "mess": {
            "freshest": draw(st.sampled_from([0, 0.4, 1])),
            "fill": draw(st.sampled_from([1, 0.7])),
            "missing": draw(st.sampled_from([0, 0.1])),
        },
        "previous": draw(st.none() | st.integers(0, 12)),
    }


@QUICK
@given(situations())
def test_orders_are_whole_cases_within_their_limits(situation):
    ordered = order(np.linspace(0, 400, 50), **situation).cases
    assert ordered.dtype == np.int64
    assert ((ordered == 0) | (ordered >= situation["min_cases"])).all()
    assert (ordered <= situation["max_cases"]).all()


@QUICK
@given(situations())
def test_more_stock_never_orders_more(situation):
    assert (np.diff(order(np.arange(0, 600, 1.5), **situation).cases) <= 0).all()


@QUICK
@given(situations())
def test_the_parts_add_up_to_the_order(situation):
    q = order(np.linspace(0, 400, 50), **situation)
    wanted = q.cover_demand + q.safety_stock + q.presentation - q.usable_stock + q.surplus
    assert wanted + q.rounding + q.adjustment == pytest.approx(
        q.cases * situation["case_size"], abs=1e-3
    )


def test_a_service_level_orders_its_quantile_less_stock_rounded_up():
    # Two days of 18 have a P80 of 36 + 6.
    ordered = order([25, 30, 41, 42, 90], daily=18, service_level=0.8, case_size=4.0)
    assert ordered.cases.tolist() == [5, 3, 1, 0, 0]


def test_sales_lost_before_the_delivery_are_not_backordered():
    assert order([0, 5, 15], daily=25, service_level=0.8).cases.tolist() == [30, 30, 30]


def test_stock_that_expires_before_the_delivery_is_not_counted_on():
    assert cases(on_hand=200, lasts=0) == cases(on_hand=0) > 0 == cases(on_hand=200, lasts=1)


def test_a_one_day_item_is_the_newsvendor():
    # A margin of four times the cost makes the critical ratio 0.8.
    assert cases(daily=100, shelf_life=1, margin_over_cost=4) == pytest.approx(110, abs=1)
    assert cases(daily=100, shelf_life=1, margin_over_cost=0.25) == pytest.approx(90, abs=1)


def test_the_order_is_the_count_of_least_cost():
    ordered = order([0, 12, 25], shelf_life=2, case_size=4.0)
    costs = ordered.cost(np.arange(15)[:, None] * np.ones(3))
    assert costs.argmin(axis=0).tolist() == ordered.cases.tolist()
    # The first case of a one-day item is sure to sell, and earns its margin.
    none, one = order(shelf_life=1).cost(np.array([[0], [1]]))[:, 0]
    assert none - one == pytest.approx(0.7, abs=0.01)


def test_a_longer_life_carries_more_safety_stock():
    one, two, ten = (cases(daily=4, shelf_life=life) for life in (1, 2, 10))
    assert one < two < ten


def test_shoppers_who_take_the_freshest_make_carried_stock_dearer():
    assert cases(daily=30, shelf_life=2, mess={"freshest": 0.8}) < cases(daily=30, shelf_life=2)


def test_missing_trucks_add_stock_only_where_it_keeps():
    missing = {"missing": 0.1}
    assert cases(shelf_life=7, mess=missing) > cases(shelf_life=7) + 10
    assert cases(shelf_life=1, mess=missing) == cases(shelf_life=1)


def test_a_case_that_would_mostly_spoil_is_not_ordered():
    assert cases(daily=0.5, shelf_life=3, case_size=12.0) == 0
    assert cases(daily=0.5, shelf_life=60, case_size=12.0) == 1


def test_a_slow_mover_is_stocked_if_a_case_pays_over_its_life():
    slow = order([0, 8], daily=1, shelf_life=10, case_size=12.0)
    assert slow.cases.tolist() == [1, 0]
    assert order(daily=1, shelf_life=4, case_size=12.0).unprofitable.all()


def test_an_order_covers_no_more_than_its_shelf_life():
    weekly = {"next_delivery": 8, "service_level": 0.5}
    assert (cases(shelf_life=3, **weekly), cases(**weekly)) == (60, 140)


def test_doubt_about_the_stock_adds_safety():
    assert cases(on_hand=40, doubt=10, service_level=0.9) > cases(on_hand=40, service_level=0.9)


def test_next_to_no_demand_orders_nothing():
    assert cases(daily=0.001, service_level=0.8, case_size=12.0) == 0
    assert cases(daily=0) == 0


def test_a_display_is_filled_as_it_opens_and_wound_down_before_it_closes():
    def with_display(first, end):
        days = np.arange(HORIZON_DAYS)
        return cases(service_level=0.5, display=200 * ((days >= first) & (days < end)))

    assert with_display(2, 9) == 20
    assert with_display(1, 8) == 200
    assert with_display(0, 7) == 20 + 50
    assert with_display(0, 3) == 20


def test_a_display_is_not_filled_with_what_would_spoil():
    assert cases(shelf_life=2, display=500 * (np.arange(HORIZON_DAYS) > 0)) < 40


@pytest.mark.parametrize("level", [0.8, np.nan])
def test_a_draft_does_not_flap_between_two_counts(level):
    stock = np.arange(25, 45, 0.25)
    fresh = order(stock, service_level=level, case_size=6.0).cases
    edge = np.flatnonzero(np.diff(fresh))[0]
    for previous in fresh[edge : edge + 2]:
        steady = order(stock, service_level=level, case_size=6.0, previous=previous).cases
        assert steady[edge] == steady[edge + 1] == previous
        assert np.abs(steady - fresh).max() == 1
    assert cases(on_hand=500, service_level=level, previous=1) == 0


def test_a_row_does_not_depend_on_its_batch():
    daily = np.full((2, HORIZON_DAYS), 10.0)
    nothing = np.zeros((DAYS, 2), np.float32)
    supply = Supply(nothing[0], nothing[0], nothing, nothing)
    terms = Terms(**{n: np.full(2, v) for n, v in PLAIN.items()}, display=daily * 0)
    terms = replace(terms, delivery=np.array([1, 20]), next_delivery=np.array([2, 27]))
    together = order_quantity(Demand(quantiles_of(daily), daily, DAYS), supply, terms).cases
    assert together.tolist() == [cases(daily=10), cases(daily=10, delivery=20, next_delivery=27)]


def test_an_order_that_would_leave_older_stock_to_expire_waits():
    # The stock will probably cover tomorrow, its last day, unless a new case is beside it.
    given = {"on_hand": 19, "daily": 7, "lasts": 1, "shelf_life": 3, "case_size": 6.0}
    assert cases(**given) == 1
    assert cases(**given, mess={"freshest": 0.6}) == 0


def test_a_span_past_the_supply_is_refused():
    with pytest.raises(ValueError, match="last day"):
        order(delivery=DAYS, next_delivery=DAYS + 1)
