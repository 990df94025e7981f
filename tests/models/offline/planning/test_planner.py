from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from shelfcast.models.offline.planning import cells
from shelfcast.models.offline.planning.context import with_groups
from shelfcast.models.offline.planning.evaluation import evaluate
from shelfcast.models.offline.planning.past import SalesHistory, with_offer
from shelfcast.models.offline.planning.periods import read_periods
from shelfcast.models.offline.planning.planner import plan_promotions
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import PROMOTIONS, History
from tests.support.promotions import FIRST, mean_units, promoted_chain

HORIZON = 56
START = FIRST + timedelta(weeks=60)


def listed(*changes):
    row = {"store_id": "0", "item_id": "04", "start": START, "end": START + timedelta(7)}
    return PROMOTIONS.conform(pl.DataFrame([row | {"price": 1.6} | each for each in changes]))


@pytest.mark.parametrize("weekly", [True, False])
def test_depth_ad_and_length_are_learned(weekly):
    offers = [(0.1, False, 7), (0.4, False, 7), (0.4, True, 7), (0.2, True, 14)]
    rows = listed(
        *(
            {
                "store_id": str(store),
                "price": 2 - 2 * depth,
                "on_ad": ad,
                "end": START + timedelta(days),
            }
            for store, (depth, ad, days) in enumerate(offers)
        )
    )
    found = plan_promotions(promoted_chain(weekly=weekly), rows, HORIZON).quantities
    expected = [mean_units(10 * days, depth, ad) for depth, ad, days in offers]
    np.testing.assert_allclose(found["p50"], expected, rtol=0.2)
    assert (found["p80"] > found["p50"]).all()
    assert (6 * found["cases"] - found["p80"]).is_between(0, 6, "left").all()


@pytest.mark.parametrize("weekly", [True, False])
def test_nothing_after_the_horizon_changes_a_plan(weekly):
    history = promoted_chain(stores=2, weekly=weekly)
    rows = listed({"on_ad": True}, {"start": START + timedelta(28), "end": START + timedelta(35)})
    hidden = pl.col("date") >= START - timedelta(HORIZON)
    changes = {
        "units": pl.col("units") * 9,
        "price": 0.5,
        "regular_price": 7.0,
        "promo": ~pl.col("promo"),
    }
    altered = history.sales.with_columns(
        pl.when(hidden).then(value).otherwise(name).alias(name) for name, value in changes.items()
    )
    plain, other = (
        plan_promotions(replace(history, sales=sales), rows, HORIZON).quantities
        for sales in (history.sales, altered)
    )
    assert plain.row(0) == other.row(0)
    assert plain["p50"][1] != other["p50"][1], "a later promotion may see those weeks"


def test_new_items_and_stores_borrow_their_base():
    history = promoted_chain()
    items = pl.DataFrame({"item_id": ["new"], "category": ["dairy"]})
    history = replace(history, items=pl.concat([history.items, items], how="diagonal"))
    rows = listed({}, {"store_id": "new"}, {"item_id": "new"}, {"item_id": "typo"})
    found = plan_promotions(history, rows, HORIZON).quantities
    assert found["basis"].to_list() == ["store-item", "other stores", "category", "none"]
    assert found["p50"].is_between(60, 400).all()


def test_price_cuts_are_promotions_where_history_has_no_flags():
    history = promoted_chain()
    history = replace(
        history, sales=history.sales.select("date", "store_id", "item_id", "units", "price")
    )
    p50 = plan_promotions(history, listed({}), HORIZON).quantities["p50"].item()
    assert mean_units(70, 0.2, False) * 0.9 < p50 < mean_units(70, 0.2, True) * 1.1


def test_cuts_are_measured_as_the_forecaster_measures_them():
    prices = [2.0] * 6 + [1.88, 1.85, 2.0] + [1.5] * 6
    weeks = [FIRST + timedelta(weeks=week) for week in range(len(prices))]
    sales = pl.DataFrame({"date": weeks, "price": prices, "store_id": "s", "item_id": "A"})
    periods = read_periods(History(sales=sales, weekly=True))
    assert periods["promoted"].arg_true().to_list() == [7, 9, 10, 11, 12]
    assert periods["regular_price"].gather([0, 7, -1]).to_list() == [2, 2, 1.5]


def test_days_without_a_row_sold_nothing():
    history = promoted_chain(weekly=False)
    sparse = history.sales.filter((pl.col("item_id") != "07") | (pl.col("date").dt.weekday() <= 2))
    periods = with_groups(read_periods(replace(history, sales=sparse)), history.items)
    row = periods.filter(item_id="07").tail(1).with_columns(cutoff="start")
    base = SalesHistory(periods, 1).features(with_offer(row))["base"].item()
    assert base == pytest.approx(16 * 2 / 7, rel=0.1)


def test_a_history_without_promotions_is_refused():
    history = promoted_chain(stores=1)
    history = replace(history, sales=history.sales.select("date", "store_id", "item_id", "units"))
    with pytest.raises(ShelfcastError, match=r"0 promotions.*promo or price"):
        plan_promotions(history, listed({}), HORIZON)


def test_the_backtest_adds_up():
    evaluation = evaluate(promoted_chain(), START - timedelta(weeks=8), HORIZON)
    summary, rows = evaluation.summary(), evaluation.rows
    error = (rows["p50"] - rows["units"]).abs().sum() / rows["units"].sum()
    assert summary["accuracy"] == pytest.approx(100 * (1 - error), abs=0.01)
    assert summary["accuracy"] + summary["over"] + summary["under"] == pytest.approx(100, abs=0.02)
    assert summary["accuracy"] > 85
    assert 65 < summary["p80_coverage"] < 92


@pytest.mark.parametrize(
    ("stores", "items", "seed"),
    # Many stores repeat the same few promotions, which is no more evidence.
    [(3, 15, 3), (3, 15, 4), (2, 6, 1), (20, 10, 2)],
)
def test_a_short_history_is_planned_about_as_well_as_by_the_rule(stores, items, seed):
    chain = simulate_chain(ChainSpec(stores=stores, items=items, days=140, seed=seed))
    summary = evaluate(chain.history(lines=False), date(2025, 7, 1), HORIZON).summary()
    assert summary["accuracy"] > summary["rule_accuracy"] - 5
    assert summary["p80_coverage"] > 65


def test_rivals_are_the_other_promotions_of_the_store_and_category():
    rows = pl.DataFrame(
        [
            ("s", "a", "x", 100, 114),
            ("s", "b", "x", 107, 114),
            ("s", "c", "y", 100, 114),
            ("t", "a", "x", 100, 114),
        ],
        ["store_id", "item_id", "category", "start", "end"],
        orient="row",
    ).with_columns(
        days=pl.col("end") - pl.col("start"),
        brand=None,
        depth=0.2,
        on_ad=True,
        on_display=False,
        rule=10.0,
    )
    assert cells.cannibalisation(rows, 1)["rivals"].tolist() == [0.5, 1, 0, 0]
    earlier = cells.stockpiling(rows, 1, np.array(100))["earlier_category_share_7_days"]
    np.testing.assert_equal(earlier, [np.nan, 1, np.nan, np.nan])
