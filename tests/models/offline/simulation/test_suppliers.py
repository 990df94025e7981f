from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from shelfcast.models.offline.simulation.loop import run_loop
from shelfcast.models.offline.simulation.mess import MESSY
from shelfcast.models.offline.simulation.supplied import (
    Proportional,
    Supplied,
    in_proportion,
)
from shelfcast.models.offline.simulation.suppliers import supplied_market
from shelfcast.models.offline.simulation.supply_checks import (
    broken_orders,
    projected_weeks,
    weighted_error,
)
from tests.support.events import starter


@pytest.fixture(scope="module")
def market():
    return supplied_market(stores=6, items=40, scored_days=14, seed=100, mess=MESSY)


@pytest.fixture(scope="module")
def run(market):
    policy = Supplied(market, starter())
    return run_loop(market, policy, 100), pl.concat(policy.finals), pl.concat(policy.projections)


def test_no_unheld_order_breaks_a_constraint(market, run):
    _, finals, _ = run
    orders = broken_orders(market, finals)
    assert orders.height > 300 and not orders["broken"].any()
    assert (finals["supplier_adjustment"] > 0).any() and finals["hold"].mean() < 0.02
    # Saturday's order came on the Monday, and on the Tuesday where Monday was a holiday.
    saturdays = finals.filter(pl.col("order_by").dt.weekday() == 6)
    assert set(saturdays["delivery_date"].dt.weekday()) == {1, 2}


@pytest.mark.parametrize(
    "fault",
    [
        {"cases": pl.col("cases").clip(upper_bound=1)},
        {"units": pl.col("units") / 2},
        {"cases": pl.col("cases") * 10},
        {"delivery_date": pl.col("delivery_date") + timedelta(days=1)},
        {"order_by": pl.col("order_by") + timedelta(hours=1)},
    ],
    ids=["min_cases", "min_value", "max_cases", "closed", "late"],
)
def test_the_check_finds_each_kind_of_fault(market, run, fault):
    assert broken_orders(market, run[1].with_columns(**fault))["broken"].any()


def test_filling_up_by_cost_beats_filling_up_in_proportion(market, run):
    assert run[0].cost.sum() < run_loop(market, Proportional(market, starter()), 100).cost.sum()


def test_a_weeks_projection_is_near_the_orders_then_placed(market, run):
    weeks = projected_weeks(market, *run[1:])
    assert weeks["projected"].sum() == pytest.approx(weeks["placed"].sum(), rel=0.1)
    # Nothing can foresee the chain's shocks, so an item is held to the forecast's own error.
    unforeseen = weighted_error(weeks["forecast"], weeks["demand"])
    assert weighted_error(weeks["projected"], weeks["placed"]) < unforeseen + 0.05


@pytest.mark.parametrize(
    ("limits", "scaled"),
    [
        ({"min_cases": 12}, [8, 4, 0]),
        ({"min_value": 18.0}, [6, 3, 0]),
        ({"max_cases": 3}, [2, 1, 0]),
        ({"min_cases": 5}, [4, 2, 0]),
    ],
)
def test_an_order_is_scaled_no_further_than_its_limit(limits, scaled):
    same = {"store_id": "s", "supplier_id": "v", "delivery_date": 1, "case_size": 2, "unit_cost": 1}
    finals = pl.DataFrame({"cases": [4, 2, 0]} | same)
    terms = dict.fromkeys(("min_cases", "min_value", "max_cases"), np.nan) | limits
    assert in_proportion(finals, pl.DataFrame({"supplier_id": ["v"]} | terms)).tolist() == scaled
