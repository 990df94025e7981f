import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from shelfcast.models.core.clock import DAY, HOUR
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.history.folder import write_history
from shelfcast.models.offline.simulation.baselines import (
    Factors,
    MovingAverage,
    Oracle,
    tune_moving_average,
)
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.models.offline.simulation.loop import SimulatedShelves, run_loop
from shelfcast.models.offline.simulation.market import WARM_UP_DAYS, SoldLines, build_market
from shelfcast.models.offline.simulation.streamed import Streamed
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.cli import build_app
from tests.support.events import starter

SPEC = ChainSpec(stores=3, items=10, days=42)


@pytest.fixture(scope="module")
def history():
    return simulate_chain(SPEC).history()


@pytest.fixture(scope="module")
def market(history):
    return build_market(history, 7, None, seed=0)


def test_shelves_sell_the_oldest_first_and_lose_what_they_lack(market):
    shelves = SimulatedShelves(replace(market, shelf_life=np.full(len(market), 2)))
    first, row = WARM_UP_DAYS, np.zeros(2, int)
    shelves.order(row, first + np.arange(2), np.array([10, 5]))
    served = []
    for day, wanted in enumerate(([1, 2], [2, 2], [4, 3]), first):
        shelves.receive(day)
        sold = shelves.sell(day, SoldLines(row, np.arange(2), np.array(wanted) * 1000))
        served.append((sold.thousandths // 1000).tolist())
        shelves.spoil(day)
    assert served == [[1, 2], [2, 2], [4, 1]]
    assert shelves.wasted[0, first : first + 3].tolist() == [0, 3000, 0]


def test_the_oracle_with_single_units_neither_wastes_nor_runs_out(market):
    singles = replace(market, case_size=np.ones(len(market)))
    assert run_loop(singles, Oracle(singles), seed=0).cost.sum() == 0


def test_tuning_lowers_the_moving_averages_cost(market):
    tuned, untuned = (
        run_loop(market, MovingAverage(market, factors), 0).cost.sum()
        for factors in (tune_moving_average(market, 0), Factors())
    )
    assert tuned < untuned


@pytest.mark.parametrize(("nightly", "hour"), [(False, 16), (True, 0)])
def test_an_order_depends_on_no_demand_after_its_freeze(market, nightly, hour):
    day, lines = WARM_UP_DAYS + 2, market.lines
    after_freeze = lines.at >= market.midnight(day) + hour * HOUR

    class Stopping(Streamed):
        def decide(self, today, moment, shelves):
            if today > day + 1:
                raise StopIteration(shelves.delivered)
            super().decide(today, moment, shelves)

    def deliveries(surge):
        asked = lines.thousandths * np.where(after_freeze, surge, 1)
        surged = replace(market, lines=replace(lines, thousandths=asked))
        with pytest.raises(StopIteration) as stopped:
            run_loop(surged, Stopping(surged, Shard(starter()), nightly), 0)
        return stopped.value.value

    usual, surged = deliveries(1), deliveries(3)
    assert (usual[:, : day + 2] == surged[:, : day + 2]).all()
    assert surged[:, day + 2].sum() > usual[:, day + 2].sum()


def test_daily_sales_with_no_catalog_are_given_hours_and_terms(history):
    bare = replace(history, lines=pl.DataFrame(), items=pl.DataFrame())
    market = build_market(bare, 7, stores=2, seed=1)
    assert market.history.stores.height == 2
    assert market.demand.sum() == market.history.sales["units"].sum()
    assert len(np.unique(market.lines.at % DAY)) > 10
    assert ((market.shelf_life >= 2) & (market.unit_cost < market.price.max(axis=1))).all()


def test_receipts_alone_still_give_the_shard_its_catalog(history):
    market = build_market(replace(history, sales=pl.DataFrame()), 1, stores=1, seed=0)
    outputs = []
    run_loop(market, Streamed(market, Shard(starter()), True, outputs.append), 0)
    finals = pl.concat(each["recommendations"] for each in outputs if "recommendations" in each)
    assert (finals["as_of"].dt.hour() == 0).all()
    assert finals["unit_cost"].null_count() == 0


def test_too_short_a_history_is_refused(history):
    with pytest.raises(ShelfcastError, match="covers 42 days"):
        build_market(history, 28, None, seed=0)


def test_the_command_reports_every_policy_on_a_history_folder(tmp_path):
    history = simulate_chain(replace(SPEC, closed_weekdays=(6,), days=49)).history()
    write_history(history, tmp_path / "history", "parquet")
    page = tmp_path / "report.html"
    arguments = ["--demand", tmp_path / "history", "--days", 7, "--report", page, "--json"]
    result = CliRunner().invoke(build_app(), ["simulate", *map(str, arguments)])
    assert result.exit_code == 0, result.exception
    figures = json.loads(result.stdout)
    assert list(figures) == ["shelfcast", "nightly", "moving_average", "oracle"]
    for policy in figures.values():
        assert policy["cost"] == pytest.approx(policy["waste_cost"] + policy["lost_margin"])
    assert figures["oracle"]["cost"] < figures["shelfcast"]["cost"]
    assert figures["shelfcast"]["cost"] < figures["moving_average"]["cost"]
    assert page.read_text().count("<svg") >= 4
