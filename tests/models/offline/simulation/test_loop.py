import json
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from shelfcast.models.core.clock import DAY, HOUR
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.history.folder import write_history
from shelfcast.models.offline.simulation import report
from shelfcast.models.offline.simulation.averages import MovingAverage, Smoothing, tune_smoothing
from shelfcast.models.offline.simulation.baselines import Factors, Oracle, Rival, tune
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.models.offline.simulation.comparison import Comparison, Scenario, compare
from shelfcast.models.offline.simulation.counting import CountingByList
from shelfcast.models.offline.simulation.loop import run_loop
from shelfcast.models.offline.simulation.lots import Lots
from shelfcast.models.offline.simulation.market import WARM_UP_DAYS, SoldLines, build_market
from shelfcast.models.offline.simulation.mess import TIDY
from shelfcast.models.offline.simulation.nightly import Nightly
from shelfcast.models.offline.simulation.own_forecast import OwnForecast, coverage
from shelfcast.models.offline.simulation.shelves import Luck, SimulatedShelves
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


def rival(market, kind=Rival, **factors):
    return kind(market, MovingAverage(market, Smoothing()), Factors.usual(**factors))


def with_forecasts(history, notice):
    """The grocer knew each day's demand, `notice` before its midnight."""
    made_at = pl.col("date").cast(pl.Datetime("ms")) - pl.duration(hours=notice)
    known = history.sales.select("date", "store_id", "item_id", "units", made_at=made_at)
    return replace(history, forecasts=known)


@pytest.mark.parametrize(
    ("freshest", "last_day", "wasted"), [(0, [4, 1], [0, 3, 0]), (1, [1], [0, 7, 0])]
)
def test_shelves_sell_by_date_and_lose_what_they_lack(market, freshest, last_day, wasted):
    market = replace(market, shelf_life=np.full(len(market), 2), mess=TIDY)
    luck = replace(Luck.draw(market, 0), picked=np.full(market.demand.shape, freshest))
    shelves, first, row = SimulatedShelves(market, luck), WARM_UP_DAYS, np.zeros(2, int)
    shelves.order(row, first + np.arange(2), np.array([10, 5]))
    served = []
    for day, wanted in enumerate(([1, 2], [2, 2], [4, 3]), first):
        shelves.receive(day)
        sold = shelves.sell(day, SoldLines.of(row, np.arange(2), np.array(wanted) * 1000))
        served.append((sold.thousandths // 1000).tolist())
        shelves.close(day)
    assert served == [[1, 2], [2, 2], last_day]
    assert (shelves.wasted[0, first : first + 3] // 1000).tolist() == wasted


def test_what_keeps_for_years_never_expires():
    lots = Lots.empty(np.array([36_500, 2]))
    lots.receive(np.array([5, 5]))
    assert sum(lots.end_day() for _ in range(100)).tolist() == [0, 5]
    assert lots.total.tolist() == [5, 0]


@pytest.mark.parametrize("tidy", [True, False])
def test_only_a_tidy_stores_records_add_up(market, tidy):
    market = replace(market, mess=TIDY) if tidy else market
    scanned, miscounted = [], []

    class Watching(Rival):
        def decide(self, day, moment, shelves):
            self.shelves = shelves
            super().decide(day, moment, shelves)

        def see_closing(self, day, closing):
            if day >= WARM_UP_DAYS:
                scanned.append(closing.wasted.sum())
                miscounted.extend(closing.counts - self.shelves.lots.total[closing.counted_rows])
            super().see_closing(day, closing)

    run_loop(market, policy := rival(market, Watching, safety=3), 0)
    shelves = policy.shelves
    vanished = (shelves.delivered - shelves.sold - shelves.wasted).sum() - shelves.lots.total.sum()
    short, unscanned = (
        (shelves.ordered - shelves.delivered).sum(),
        shelves.wasted.sum() - sum(scanned),
    )
    gaps = np.sign([vanished, short, unscanned, np.abs(miscounted).sum()])
    assert gaps.tolist() == [0 if tidy else 1] * 4


def test_the_oracle_with_single_units_and_full_trucks_neither_wastes_nor_runs_out(market):
    singles = replace(market, case_size=np.ones(len(market)), mess=replace(TIDY, shrink=0.05))
    assert run_loop(singles, Oracle(singles, Factors.usual(0, 0)), seed=0).cost.sum() == 0


def test_tuning_lowers_the_moving_averages_cost(market):
    policy = partial(Rival, market, MovingAverage(market, tune_smoothing(market)))
    tuned = run_loop(market, policy(tune(market, policy, 0)), 0)
    assert tuned.cost.sum() < run_loop(market, rival(market), 0).cost.sum()


def test_the_moving_average_knows_weekdays_and_prices(market):
    week = np.resize([10.0, 10, 10, 10, 20, 30, 0], market.days)
    price = np.where(np.arange(market.days) == WARM_UP_DAYS + 1, 0.5, 1)
    steady = replace(
        market,
        demand=np.tile(week, (len(market), 1)),
        price=market.regular_price[:, None] * price,
        promo=np.zeros_like(market.promo),
    )
    expected = MovingAverage(steady, Smoothing(elasticity=2)).forecast(
        steady.demand, WARM_UP_DAYS, 7
    )
    assert expected[0] == pytest.approx([10, 40, 10, 10, 20, 30, 0], abs=0.01)


class Stopped(Exception):
    pass


@pytest.mark.parametrize(
    "policy",
    [lambda m: Streamed(m, Shard(starter())), lambda m: Nightly(m, starter()), rival],
    ids=["shelfcast", "nightly", "moving_average"],
)
def test_an_order_reads_the_stock_at_its_freeze_and_nothing_later(history, policy):
    items = history.items.with_columns(order_cutoff=pl.lit("14:00"))
    market = build_market(replace(history, items=items), 7, 1, 0)
    day, lines = WARM_UP_DAYS + 1, market.lines

    def ordered(surge_from):
        surge = np.where(lines.at >= market.midnight(day) + surge_from * HOUR, 3, 1)
        surged = replace(market, lines=SoldLines.of(lines.row, lines.at, lines.thousandths * surge))
        stopping = policy(surged)
        decide = stopping.decide

        def decide_until_tomorrow(today, moment, shelves):
            if today > day:
                raise Stopped(shelves.ordered[:, day + 1])
            decide(today, moment, shelves)

        stopping.decide = decide_until_tomorrow
        with pytest.raises(Stopped) as stopped:
            run_loop(surged, stopping, 0)
        return stopped.value.args[0]

    usual = ordered(surge_from=24)
    assert (ordered(surge_from=13.75) == usual).all()
    assert ordered(surge_from=0).sum() > usual.sum()


def test_the_grocers_forecast_counts_only_once_it_is_made(history, market):
    early, late = (build_market(with_forecasts(history, h), 7, None, 0) for h in (24, -24))
    assert (coverage(early), coverage(late), coverage(market)) == (1, 0, 0)
    informed, too_late = (run_loop(m, rival(m, OwnForecast), 0).cost.sum() for m in (early, late))
    assert informed < too_late == run_loop(market, rival(market), 0).cost.sum()


def test_the_list_gets_as_many_counts_as_the_rota_and_spends_them_on_other_items(history):
    market, nights = build_market(history, 1, 2, seed=0), []

    class Watching(CountingByList):
        def to_count(self, day, rota):
            nights.append((rota, super().to_count(day, rota)))
            return nights[-1][1]

    run_loop(market, Watching(market, Shard(starter())), 0)
    for rota, listed in nights:
        assert market.store[listed].tolist() == market.store[rota].tolist()
    by_rota, by_list = (np.concatenate(rows) for rows in zip(*nights, strict=True))
    pace = market.demand.mean(axis=1)
    assert pace[by_list].mean() > pace[by_rota].mean()


def test_the_verdict_names_a_rival_that_wins_but_never_the_oracle(market):
    good, bad = (run_loop(market, rival(market, safety=s), 0) for s in (1, -3))
    oracle = run_loop(market, Oracle(market, Factors.usual(0, 0)), 0)
    outcomes = {"shelfcast": bad, "moving_average": good, "oracle": oracle}
    assert "winner is moving_average." in report.verdict(Comparison(market, outcomes, {}))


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
    run_loop(market, Streamed(market, Shard(starter()), outputs.append), 0)
    finals = pl.concat(each["recommendations"] for each in outputs if "recommendations" in each)
    assert set(finals["as_of"].dt.hour()) == {13, 14, 15}
    assert finals["unit_cost"].null_count() == 0


def test_too_short_a_history_is_refused(history):
    with pytest.raises(ShelfcastError, match="covers 42 days"):
        build_market(history, 28, None, seed=0)


def test_shelfcast_beats_rivals_that_were_tuned_on_another_chain():
    comparison = compare(Scenario(stores=3, items=20, scored_days=14), starter())
    assert comparison.cost_ratio("moving_average") < 1 and comparison.cost_ratio("nightly") < 1
    assert comparison.cost_ratio("oracle") > 1
    assert comparison.summary()["shelfcast"]["held"] < 0.02


def test_the_command_reports_every_policy_on_a_history_folder(tmp_path):
    history = simulate_chain(replace(SPEC, closed_weekdays=(6,), days=49)).history()
    write_history(with_forecasts(history, 24), tmp_path / "history", "parquet")
    page = tmp_path / "report.html"
    arguments = ["--demand", tmp_path / "history", "--days", 7, "--report", page, "--json"]
    result = CliRunner().invoke(build_app(), ["simulate", *map(str, arguments)])
    assert result.exit_code == 0, result.exception
    figures = json.loads(result.stdout)
    assert list(figures) == ["shelfcast", "nightly", "moving_average", "own_forecast", "oracle"]
    assert {"window", "uplift", "safety", "round_up_from"} < {*figures["moving_average"]["factors"]}
    for policy in figures.values():
        assert policy["cost"] == pytest.approx(policy["waste_cost"] + policy["lost_margin"])
    assert figures["oracle"]["cost"] < figures["shelfcast"]["cost"]
    assert page.read_text().count('class="chart"') >= 4
    assert "The winner is" in page.read_text() and "knows the future" in page.read_text()
