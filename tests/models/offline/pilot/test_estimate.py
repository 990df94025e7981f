import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from shelfcast.models.offline.pilot import estimate as estimating
from shelfcast.models.offline.pilot import report
from shelfcast.models.offline.pilot.estimate import estimate
from shelfcast.models.offline.pilot.trial import run_trial
from shelfcast.models.offline.simulation.baselines import Factors
from shelfcast.models.offline.simulation.comparison import Scenario
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.cli import build_app
from shelfcast.streams.warehouse.client import Warehouse
from tests.support.events import starter
from tests.support.warehouse import TODAY, frame_of


def day(number):
    return TODAY + timedelta(days=number)


def bread(ours, theirs, sold, lost=0.0, item_id="A", lead=1, **shadow):
    """One order of an item that keeps a day, costs 1 and sells for 3."""
    ids = {"store_id": "s", "item_id": item_id}
    order = {"ordered_on": day(0), "delivery_date": day(lead), "next_delivery_date": day(lead + 1)}
    order |= {
        "units": ours,
        "needs": [ours] * 5,
        "case_size": 1,
        "stock_estimate": 0,
        "shelf_life_days": 1,
    }
    order |= {"expected": [0.0] * lead + [10.0]} | shadow
    closed = ids | {"price": 3, "unit_cost": 1, "exposure": 1, "expected": 10}
    return (
        frame_of("shadow_orders", ids | order),
        frame_of("order_events", ids | {"delivery_date": day(lead), "units": theirs}),
        frame_of(
            "closed_days",
            *(closed | {"day": day(n), "exposure": 0} for n in range(lead)),
            closed
            | {"day": day(lead), "units": sold, "lost_units": lost, "exposure": 1 - lost / 10},
        ),
    )


def together(*items):
    return [pl.concat(frames) for frames in zip(*items, strict=True)]


@pytest.mark.parametrize("lead", [0, 1, 3])
@pytest.mark.parametrize(
    ("ours", "theirs", "waste", "lost"),
    [(10, 14, -4, 0), (16, 14, 2, 0), (7, 14, -4, 6), (14, 14, 0, 0)],
)
def test_a_difference_costs_its_waste_and_its_lost_margin(ours, theirs, waste, lost, lead):
    [order] = estimate(*bread(ours, theirs, sold=10, lead=lead)).orders.to_dicts()
    assert (order["waste_cost"], order["lost_margin"]) == pytest.approx((waste, lost), abs=1e-3)
    assert order["low"] == pytest.approx(order["high"], abs=1e-3)


def test_demand_behind_an_empty_shelf_is_uncertain():
    [order] = estimate(*bread(ours=14, theirs=8, sold=8, lost=3)).orders.to_dicts()
    assert -12 <= order["low"] < order["cost"] < order["high"] <= 6
    assert order["lost_margin"] < 0 < order["waste_cost"]


def test_what_cannot_be_judged_is_counted_and_left_out():
    unordered, recent = bread(9, 0, 5, item_id="B"), bread(9, 5, 5, item_id="C")
    pilot = estimate(
        *together(
            bread(10, 14, 10),
            (unordered[0], unordered[1].clear(), unordered[2]),
            (*recent[:2], recent[2].head(1)),
            bread(9, 5, 5, item_id="D", stock_estimate=None),
        )
    )
    assert pilot.orders["item_id"].to_list() == ["A"]
    assert list(pilot.left_out.values()) == [1, 1, 1]
    with pytest.raises(ShelfcastError, match="the old system sent no order"):
        estimate(unordered[0], unordered[1].clear(), unordered[2])


def test_one_item_proves_nothing_and_many_do():
    assert "cannot yet tell" in report.verdict(estimate(*bread(10, 14, 10)))
    for ours, verdict in ((10, "saved about 80"), (18, "cost about 80 more"), (14, "the same")):
        many = together(*(bread(ours, 14, 10, item_id=f"I{n}") for n in range(20)))
        assert verdict in report.verdict(estimate(*many))


def test_both_forecasts_are_scored_on_the_days_that_both_have():
    shadow, placed, days = together(bread(10, 4, sold=4, lost=5), bread(10, 14, 2, item_id="B"))
    days = days.with_columns(outside_forecast=pl.when(item_id="A").then(4.0))
    assert estimate(shadow, placed, days).forecast_errors().rows() == [
        ("shelfcast", 1, 0.25, 0.25),
        ("old system", 1, 0.5, -0.5),
    ]


@pytest.fixture(scope="module", params=[0.4, 3.2], ids=["lean", "generous"])
def trial(request):
    market = Scenario(stores=6, items=40, scored_days=12).market(seed=7)
    return run_trial(market, starter(), Factors.usual(request.param), seed=7)


def test_the_estimate_is_near_the_simulators_truth(trial):
    truth, estimated = trial.by_store_item()
    total = trial.pilot.total()
    assert total.low < truth.sum() < total.high < 0
    assert total.cost == pytest.approx(truth.sum(), abs=0.15 * trial.old.cost.sum())
    assert np.corrcoef(truth, estimated)[0, 1] > 0.6


def test_working_in_parts_changes_only_the_draws(trial, monkeypatch):
    monkeypatch.setattr(estimating, "_CELLS_AT_ONCE", 1000)
    parts = estimate(*(trial.tables[n] for n in ("shadow_orders", "order_events", "closed_days")))
    assert parts.total().cost == pytest.approx(trial.pilot.total().cost, rel=0.05)


def test_the_command_reports_from_a_database(tmp_path):
    def run(*flags):
        return CliRunner().invoke(build_app(), ["pilot", "--db", str(tmp_path), *map(str, flags)])

    tables = together(
        bread(10, 14, 10, item_id="<b>\x1b"), bread(7, 14, 10), bread(5, 5, 5, item_id="C")
    )
    with Warehouse.embedded(tmp_path) as warehouse:
        warehouse.migrate()
        for name, frame in zip(
            ("shadow_orders", "order_events", "closed_days"), tables, strict=True
        ):
            warehouse.insert(name, frame)
    page, sheet = tmp_path / "pilot.html", tmp_path / "orders.csv"
    result = run("--report", page, "--out", sheet)
    assert result.exit_code == 0, result.exception
    assert "<b>\\x1b" in result.stdout and "&lt;b&gt;" in page.read_text()
    assert pl.read_csv(sheet).select("shelfcast_units", "old_units", "cost").rows() == [
        (10, 14, -4),
        (7, 14, 2),
    ]
    figures = json.loads(run("--json", "--store", "s", "--from", TODAY).stdout)
    assert (figures["orders"], figures["cost"]) == (3, pytest.approx(-2, abs=1e-3))
    for nothing in (("--store", "it's"), ("--until", TODAY)):
        assert "no shadow orders" in str(run(*nothing).exception)
