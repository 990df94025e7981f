import itertools
import re
from datetime import timedelta
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.support.warehouse import NOON, TODAY, empty, select, store

TOMORROW = TODAY + timedelta(1)
COOKBOOK = (Path(__file__).parents[3] / "docs" / "queries.md").read_text()


def order(store_id, cases, **more):
    return {
        "store_id": store_id,
        "item_id": "I001",
        "order_id": f"{store_id}/{more.get('delivery_date', TOMORROW)}",
        "delivery_date": TOMORROW,
        "cases": cases,
        "case_size": 6,
        "units": 6 * cases,
    } | more


def forecast_day(units, **more):
    forecasts = {"planned": 10, "expected": 15, "uncorrected_p80": 12, "p80": 18}
    return {"item_id": "I001", "units": units, "exposure": 1, "baseline": 5} | forecasts | more


def test_totals_count_each_order_once_whether_draft_or_final(warehouse):
    later = TOMORROW + timedelta(1)
    store(
        warehouse,
        "recommendations",
        order("a", 9, version=1),
        order("a", 2, version=2, final=True),
        order("a", 4, version=3, delivery_date=later),
        order("b", 3, final=True),
        order("c", 1, hold=True),
        order("d", 0),
    )
    sql = "SELECT stores, cases, units, final_units, held_units FROM delivery_totals"
    assert select(warehouse, f"{sql} ORDER BY delivery_date") == [
        (3, 6, 36, 30, 6),
        (1, 4, 24, 0, 0),
    ]


def test_a_held_final_stays_an_exception_until_its_delivery_day_has_passed(warehouse):
    store(warehouse, "store_health", {})
    store(
        warehouse,
        "recommendations",
        order("past", 1, hold=True, final=True, delivery_date=TODAY - timedelta(1)),
        order("held", 2, hold=True, final=True, unit_cost=0.5),
        order("held", 2, version=1, delivery_date=TOMORROW + timedelta(1)),
        order("fine", 3),
    )
    assert select(warehouse, "SELECT store_id, value FROM order_exceptions") == [("held", 6)]


def expected_margin(shop, cases):
    """By brute force, over 2,000 equally likely demands."""
    _, mean, stock, price = shop
    demand = np.array([NormalDist(mean, 4).inv_cdf((i + 0.5) / 2000) for i in range(2000)])
    return (price - 1) * np.clip(demand - stock, 0, 6 * cases).mean()


def allocate(warehouse, supply):
    view = f"allocation(item_id = 'I001', delivery_date = '{TOMORROW}', supply = {supply})"
    return select(warehouse, f"SELECT cases, expected_margin FROM {view} ORDER BY store_id")


SHOPS = st.tuples(st.integers(1, 3), st.integers(4, 25), st.integers(0, 10), st.integers(2, 5))


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.lists(SHOPS, min_size=2, max_size=3), st.integers(0, 60))
def test_no_other_allocation_earns_more(migrated, shops, supply):
    empty(migrated)
    for number, (cases, mean, stock, price) in enumerate(shops):
        demand = {"cover_demand": mean, "demand_p50": mean, "demand_p95": mean + 4 * 1.645}
        money = {"price": price, "unit_cost": 1}
        row = order(str(number), cases, usable_stock=stock, **demand, **money)
        store(migrated, "recommendations", row)
    earned = [[expected_margin(shop, cases) for cases in range(shop[0] + 1)] for shop in shops]
    best = max(
        sum(margins[cases] for margins, cases in zip(earned, choice, strict=True))
        for choice in itertools.product(*(range(len(margins)) for margins in earned))
        if 6 * sum(choice) <= supply
    )
    granted, margins = zip(*allocate(migrated, supply), strict=True)
    assert sum(granted) == min(supply // 6, sum(shop[0] for shop in shops))
    assert sum(margins) == approx(best, abs=0.02)


def test_without_prices_a_short_supply_goes_where_it_will_sell(warehouse):
    store(
        warehouse, "recommendations", order("a", 2, cover_demand=1), order("b", 2, cover_demand=20)
    )
    assert allocate(warehouse, 12) == [(0, None), (2, None)]


def test_an_override_is_judged_once_its_days_have_closed(warehouse):
    money = {"price": 3, "unit_cost": 1, "next_delivery_date": TOMORROW + timedelta(2)}
    overridden = {"final": True, "recommended_cases": 2, "usable_stock": 3} | money
    store(
        warehouse,
        "recommendations",
        order("up", 4, override_cases=4, **overridden),
        order("down", 1, override_cases=1, **overridden),
    )
    store(warehouse, "overrides", {"store_id": "up", "item_id": "I001", "delivery_date": TOMORROW})
    sql = "SELECT extra_sold, extra_left, extra_margin FROM override_outcomes ORDER BY cases"
    for day in (TODAY, TOMORROW, TOMORROW + timedelta(1)):
        assert select(warehouse, sql) == []
        store(
            warehouse,
            "closed_days",
            forecast_day(10, store_id="up", day=day),
            forecast_day(4.5, store_id="down", day=day, lost_units=2),
        )
    assert select(warehouse, sql) == [(-4, -2, -8), (5, 7, 10)]


def test_accuracy_before_and_after_correction_leaves_out_unseen_demand(warehouse):
    store(warehouse, "items", *({"item_id": item, "category": "Fruit"} for item in "abcd"))
    store(
        warehouse,
        "closed_days",
        forecast_day(16, item_id="a"),
        forecast_day(8, item_id="b"),
        forecast_day(1, item_id="c", exposure=0.3),
        forecast_day(7, item_id="d", p80=None),
    )
    (row,) = warehouse.rows("SELECT * FROM forecast_accuracy")
    assert (row["category"], row["store_items"]) == ("Fruit", 2)
    assert (row["loss"], row["uncorrected_loss"]) == approx(((0.4 + 2) / 2, (3.2 + 0.8) / 2))
    assert (row["bias"], row["uncorrected_bias"]) == approx((30 / 24 - 1, 20 / 24 - 1))
    assert (row["coverage"], row["uncorrected_coverage"]) == (1, 0.5)


def test_an_empty_shelf_does_not_lower_the_lift(warehouse):
    promotion = {"promo_type": "discount", "promo_day": 2, "price": 3, "regular_price": 4}
    store(
        warehouse,
        "closed_days",
        forecast_day(20, store_id="a", **promotion),
        forecast_day(10, store_id="b", exposure=0.5, **promotion),
        forecast_day(5, store_id="c"),
    )
    sql = "SELECT started, stores, discount, planned_lift, corrected_lift, actual_lift"
    assert select(warehouse, f"{sql} FROM promo_performance") == [("2024-03-04", 2, 0.25, 2, 3, 4)]


def test_daily_forecasts_are_the_latest_and_have_a_row_a_day(warehouse):
    days = {"mean": [1, 2], "p50": [0, 2], "p80": [2, 3]}
    store(warehouse, "forecasts", days | {"version": 2}, {"version": 1, "first_day": TOMORROW})
    found = select(warehouse, "SELECT day, mean, p80 FROM daily_forecasts ORDER BY day")
    assert found == [(str(TODAY), 1, 2), (str(TOMORROW), 2, 3)]


@pytest.mark.parametrize(("units", "helped"), [(19, 1), (11, 0)])
def test_an_uplift_helped_if_it_brought_the_forecast_nearer(warehouse, units, helped):
    store(warehouse, "closed_days", {"units": units, "expected": 20, "uplift": 2, "exposure": 1})
    found = select(warehouse, "SELECT actual_uplift, helped FROM uplift_outcomes")
    assert found == [(units / 10, helped)]


def test_waste_is_valued_at_cost_and_lost_sales_at_margin(warehouse):
    losses = {"waste_units": 2, "lost_units": 3, "price": 5}
    store(warehouse, "closed_days", losses | {"unit_cost": 2}, losses | {"item_id": "y"})
    sql = "SELECT waste_cost, lost_revenue, lost_margin FROM waste_and_lost_sales ORDER BY item_id"
    assert select(warehouse, sql) == [(4, 15, 9), (None, 15, None)]


def test_feed_health_runs_on_the_time_of_the_data(warehouse):
    quiet = {"sales_through": NOON - timedelta(hours=2), "lines_today": 5, "usual_lines_by_now": 20}
    store(warehouse, "store_health", {"store_id": "a"} | quiet, {"store_id": "b"})
    old = {"alert_id": "old", "at": NOON - timedelta(2)}
    store(warehouse, "alerts", {"store_id": "a"}, {"store_id": "a"} | old, {"alert_id": "chain"})
    sql = "SELECT minutes_since_sale, traffic, alerts_last_day FROM feed_health ORDER BY store_id"
    assert select(warehouse, sql) == [(120, 0.25, 1), (None, None, 0)]


class TestCookbook:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def rows_for_every_query(cls, migrated):
        empty(migrated)
        settled = {
            "final": True,
            "override_cases": 2,
            "count_value": 1,
            "expiring_units": 1,
            "next_delivery_date": TOMORROW + timedelta(1),
        }
        store(migrated, "recommendations", order("S001", 2, hold=True, **settled))
        day = forecast_day(9, store_id="S001", day=TOMORROW, promo_day=1, waste_units=1)
        store(migrated, "closed_days", day | {"uplift": 2})
        store(migrated, "forecasts", {"store_id": "S001", "mean": [1], "p50": [1], "p80": [2]})
        for table in ("store_health", "dead_letters", "daily_sales"):
            store(migrated, table, {})

    @pytest.mark.parametrize("sql", re.findall(r"```sql\n(.*?)```", COOKBOOK, re.DOTALL))
    def test_query_finds_rows(self, migrated, sql):
        assert select(migrated, sql)

    def test_every_view_is_described(self, migrated):
        sql = (
            "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View'"
        )
        assert [name for (name,) in select(migrated, sql) if f"`{name}`" not in COOKBOOK] == []
