"""What is remembered beyond eight weeks, and the seasonal voice that reads it."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.forecasting import memory
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.seasonal import seasonal
from shelfcast.models.core.forecasting.voices import PHASES, WEEKLY
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state.named_days import a_year_before, knows_country, public_holidays
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.history import History
from tests.models.core.forecasting.test_online import history_of, played
from tests.support.events import START, Shop, starter, trade

FIRST = day_number(START.date())


@pytest.mark.parametrize(
    ("place", "day", "match"),
    [
        ("DE", date(2025, 4, 17), date(2024, 3, 28)),  # the eve of Good Friday
        ("US", date(2025, 4, 19), date(2024, 3, 30)),  # Easter is no public holiday there
        ("US", date(2024, 11, 27), date(2023, 11, 22)),  # the eve of Thanksgiving
        ("CN", date(2026, 2, 12), date(2025, 1, 24)),  # shortly before the New Year
        ("", date(2025, 12, 23), date(2024, 12, 23)),
        ("DE", date(2025, 7, 15), date(2024, 7, 16)),  # an ordinary Tuesday
        ("DE", date(2025, 3, 27), date(2024, 3, 21)),  # 52 weeks before was the eve of Good Friday
    ],
)
def test_a_day_is_matched_with_its_like_last_year(place, day, match):
    assert a_year_before(place, day_number(day))[0] == day_number(match)


def test_a_region_adds_its_holidays_and_an_unknown_one_falls_back_on_its_country():
    epiphany, easter_monday = day_number(date(2025, 1, 6)), day_number(date(2025, 4, 21))
    assert epiphany in public_holidays("DE-BY", 2025)
    assert epiphany not in public_holidays("DE", 2025)
    assert easter_monday in public_holidays("GB-ENG", 2025)
    assert public_holidays("DE-XX", 2025).tolist() == public_holidays("DE", 2025).tolist()
    codes = ("de", "DEU", "DE-BY", "DE-XX", "Germanic")
    assert [knows_country(code) for code in codes] == [True, True, True, False, False]


def test_a_replay_with_no_model_remembers_promotions_and_easter_for_a_year():
    eves = [day_number(day) - FIRST for day in (date(2025, 4, 19), date(2026, 4, 4))]
    today = eves[1] - 3
    units, promo = np.full((12, today + 10), 20.0), np.zeros((12, today + 10), bool)
    units[0, eves[0]] = 100
    for start in (60, 90, 120):
        promo[1:3, start : start + 5] = True
        units[1, start : start + 5] = [100, 60, 60, 60, 60]
    promo[1:3, today + 1 : today + 6] = True
    shard = Shard(outputs=False)
    ((_, rows),) = replay_to_stops(shard, history_of(units, promo), [(FIRST + today, 0)])
    rows = rows[np.argsort(shard.world.ids(rows)["item_id"].cast(int))]
    recall = shard.scoring.ensemble.memory.recall(rows)
    eggs, hit, flop, plain = seasonal(Briefing.of(observe(shard.world, rows), recall)).daily.T[:4]
    assert eggs[3] > 2 * eggs[1]
    assert hit[1] > 1.3 * hit[2] > 1.3 * 2.5 * plain[2]
    assert flop[2] < 1.25 * plain[2]
    assert plain[:3] == pytest.approx(20, rel=0.1)


def test_the_memory_is_the_same_whether_stores_reach_midnight_together_or_one_by_one(monkeypatch):
    history = simulate_chain(ChainSpec(stores=3, items=8, days=14, seed=2)).history(lines=False)

    def remembered():
        shard = Shard(outputs=False)
        list(replay_to_stops(shard, history, [(day_number(history.last_day), 1)]))
        return shard.scoring.ensemble.memory

    together = remembered()
    monkeypatch.setattr(memory, "_ROWS_AT_ONCE", 8)
    apart = remembered()
    assert together.item_year.effect.any()
    np.testing.assert_allclose(apart.item_year.effect, together.item_year.effect, atol=1)
    np.testing.assert_array_equal(apart.of_row.sold, together.of_row.sold)
    np.testing.assert_allclose(apart.of_item.sold, together.of_item.sold, rtol=0.12)


def test_an_item_that_sells_on_one_weekday_is_forecast_in_full_for_it():
    units = np.random.default_rng(0).poisson(12, (6, 29)).astype(float)
    units[0] = 40 * (np.arange(29) % 7 == 2)
    shard, rows = played(history_of(units), starter(), 29)
    forecast = shard.forecast(rows[:1])
    assert 34 < forecast.daily[0, 1] < 44
    assert 38 < forecast.quantiles[0, 1, 5] < 60
    assert forecast.daily[0, 2:8].max() < 2


def test_a_gap_in_supply_is_forgotten_once_it_is_over_and_a_lasting_one_fades():
    units = np.full((8, 70), 6.0)
    units[0, 50:66] = units[1, 30:] = 0
    shard, rows = played(history_of(units), None, 70)
    brief = Briefing.of(observe(shard.world, rows), shard.scoring.ensemble.memory.recall(rows))
    back, gone = seasonal(brief).level[:2]
    assert back > 5.5 > 0.3 > gone


def test_price_cuts_that_fell_on_one_weekday_are_no_weekly_pattern():
    shop = Shop(*trade(range(29), hours=[9], A=12, B=12)).advance(29)
    rows, ensemble = shop.rows("A", "B"), shop.shard.scoring.ensemble
    seen = observe(shop.shard.world, rows)
    seen.sold[:, 3:29:7] = [44, 52, 60, 76]
    seen.past.price_ratio[0, 3:29:7] = 0.9
    on_offer, plain = ensemble.hear(starter(), rows, seen).panel.cell[0] // PHASES
    assert plain == WEEKLY != on_offer


def test_a_store_that_was_silent_for_weeks_keeps_its_level():
    history = history_of(np.full((6, 50), 10.0))
    silent = history.sales.filter(pl.col("date") < START.date() + timedelta(25))
    sales = pl.concat([history.sales, silent.with_columns(store_id=pl.lit("t"))])
    shard = Shard(learn_online=False)
    ((_, rows),) = replay_to_stops(shard, History(sales=sales), [(FIRST + 50, 0)])
    shard.scoring.forecaster = starter()
    assert shard.forecast(rows).daily[:, 1] == pytest.approx(10, rel=0.1)
