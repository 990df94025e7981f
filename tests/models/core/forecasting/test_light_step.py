"""When the heavy step runs, and what the light step makes of its result."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfcast.models.core.forecasting.base_forecast import TRAITS, BaseForecast
from shelfcast.models.core.forecasting.forecast import level_index
from shelfcast.models.core.log.record import Record, Tick
from tests.support.events import Shop, at, event, in_order, ms, sale, stand_in, starter, trade


def price(when, value, **fields):
    return event("price", when, store_id="s", item_id="A", price=value, **fields)


class Counting(Shop):
    """Three steady weeks, with a count of the rows that the network has forecast since."""

    def __init__(self, *events):
        super().__init__(*in_order([price(at(0), 4)], trade(range(21), A=2, B=2), events))
        self.heavy = 0
        self.shard.scoring.forecaster = stand_in(self._predict)
        self.shard.scoring.forecaster.voices = starter().voices
        self.advance(21, 6)
        self.heavy = 0

    def _predict(self, seen):
        self.heavy += len(seen.today)
        return starter().predict(seen)

    def forecast(self):
        return self.shard.forecast(self.rows("A", "B"))

    def live_tick(self, hour):
        self.shard.apply(Record(tick=Tick(ms(21, hour), ms(21, hour))))


def test_a_sale_and_a_count_run_only_the_light_step():
    count = event("inventory", at(21, 13), store_id="s", item_id="A", kind="count", quantity=5)
    shop = Counting().feed(*trade([21], hours=range(8, 13), A=6, B=2), count).advance(21, 13)
    busy, usual = shop.forecast().daily[:, 0]
    assert busy > 1.25 * usual
    assert shop.heavy == 0


ABOUT_A = {"store_id": "s", "item_id": "A"}


@pytest.mark.parametrize(
    ("news", "rows"),
    [
        (price(at(21, 6), 3, valid_from=at(22)), 1),
        (event("display", at(21, 6), capacity=80, valid_from=at(22), **ABOUT_A), 1),
        (sale(at(20, 19), A=9), 1),
        (event("forecast", at(21, 6), start=at(21)[:10], units=[30, 30], **ABOUT_A), 1),
        (event("inventory", at(20, 12), kind="stockout", quantity=0, **ABOUT_A), 1),
        (event("item", at(21, 6), category="dairy", **ABOUT_A), 1),
        (event("calendar", at(21, 6), store_id="s", date=at(22)[:10], closed=True), 2),
        (event("weather", at(21, 6), store_id="s", date=at(22)[:10], temperature=30), 2),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_news_runs_the_heavy_step_for_its_rows_until_a_live_hour_keeps_the_result(news, rows):
    shop = Counting().feed(news)
    shop.forecast()
    assert shop.heavy == rows
    shop.live_tick(7)
    shop.heavy = 0
    kept = shop.forecast()
    assert shop.heavy == 0
    shop.shard.scoring.outdate(shop.rows("A", "B"))
    np.testing.assert_allclose(kept.quantiles, shop.forecast().quantiles, rtol=1e-3)


def test_a_late_total_also_moves_the_items_that_it_does_not_name():
    totals = [sale(at(day, 23), A=20, B=20, day_total=True) for day in range(21)]
    shop = Shop(*totals, model=True).advance(23, 1)
    before = shop.shard.forecast(shop.rows("B")).daily[0, 1]
    shop.feed(*(sale(at(day, 23), A=20, day_total=True) for day in (21, 22)))
    assert shop.shard.forecast(shop.rows("B")).daily[0, 1] < 0.9 * before


def test_a_second_bulk_purchase_brings_the_first_into_the_forecast_at_once():
    shop = Counting(sale(at(20, 12), A=60))
    before = shop.shard.scoring.base(shop.rows("A")).mean_today()
    shop.feed(sale(at(21, 6), A=60))
    assert shop.shard.scoring.base(shop.rows("A")).mean_today() > 1.05 * before


def test_another_model_is_heard_at_once():
    shop = Counting()
    shop.shard.scoring.forecaster.name = "another"
    shop.forecast()
    assert shop.heavy == 2


def test_at_midnight_the_light_step_changes_nothing():
    shop = Counting().feed(*trade([21], A=2.55, B=2)).advance(22)
    steps, mean = shop.shard.scoring.base(shop.rows("A")).steps()
    forecast = shop.shard.forecast(shop.rows("A"))
    np.testing.assert_allclose(forecast.daily.T, mean, rtol=1e-5)
    np.testing.assert_allclose(forecast.quantiles.T, steps.cumsum(axis=1), rtol=1e-5)


def test_sales_that_a_cut_at_noon_was_expected_to_bring_are_no_surprise():
    shop = Counting(price(at(20), 2, promo_type="discount", valid_from=at(21, 12), valid_to=at(22)))
    lift = np.divide(*shop.forecast().daily[:, 0])
    morning = trade([21], hours=range(8, 12), A=2, B=2)
    shop.feed(*morning, *trade([21], hours=range(12, 18), A=2 * float(lift), B=2)).advance(21, 18)
    cut, plain = shop.forecast().own[:, 0]
    assert lift > 1.4
    assert cut == pytest.approx(plain, rel=0.08)


def promoted_until_three(start, times, *events):
    """The next days' forecast at 15:00, after a promotion has sold so many times its plan."""
    offer = price(at(20), 2, promo_type="discount", valid_from=at(21, start), valid_to=at(26))
    shop = Counting(offer).feed(*events)
    hourly = times * float(shop.forecast().daily[0, 0]) / 12
    sales = [sale(at(21, h + 0.5), A=hourly if h >= start else 2, B=2) for h in range(8, 15)]
    return shop.feed(*sales).advance(21, 15).forecast().daily[0, :4]


@pytest.mark.parametrize("times", [1 / 3, 1, 3])
def test_a_promotion_from_ten_is_followed_much_as_one_from_midnight(times):
    late, early = (promoted_until_three(start, times) for start in (10, 0))
    np.testing.assert_allclose(late, early, rtol=0.25)


def test_online_learning_judges_a_day_by_the_promotion_that_starts_at_ten():
    def frozen(start):
        offer = price(at(20), 2, promo_type="discount", valid_from=at(21, start), valid_to=at(26))
        scoring = Counting(offer).shard.scoring
        windows, expected = scoring.ensemble.trust.windows, scoring.expectations.of_row
        return [*windows.scale[0], *windows.cell[0], expected.uncorrected_p80[0]]

    np.testing.assert_allclose(frozen(10), frozen(0), rtol=1e-3)


def test_the_uncorrected_p80_is_the_one_served_without_online_learning():
    shop = Counting()
    scoring, rows = shop.shard.scoring, shop.rows("A", "B")
    shop.advance(22)
    base = scoring.heavy_step(rows, shop.observe("A", "B")).base(learnt=False)
    served = scoring.light_step(rows, base, scoring.today(rows)).quantiles[:, 0, level_index(0.8)]
    np.testing.assert_allclose(scoring.expectations.of_row.uncorrected_p80[rows], served, rtol=1e-3)


def test_an_evening_markdown_does_not_make_a_promotion_seem_to_start_with_it():
    markdown = price(at(21, 6), 1, promo_type="markdown", valid_from=at(21, 17), valid_to=at(22))
    marked, plain = promoted_until_three(10, 1, markdown), promoted_until_three(10, 1)
    np.testing.assert_allclose(marked, plain, rtol=0.01)


@pytest.mark.parametrize("store", ["s", "new store"])
def test_a_new_item_that_sells_in_grams_follows_its_first_hours(store):
    shop = Counting().feed(*trade([21], store, range(8, 16), A=2, B=2, NEW=500)).advance(21, 16)
    assert 2_000 < shop.shard.forecast(shop.rows("NEW", store=store)).daily[0, 1] < 9_000


def test_a_new_item_follows_its_first_hours():
    shop = Counting().feed(*trade([21], hours=range(8, 16), A=2, B=2, NEW=10)).advance(21, 16)
    assert 60 < shop.shard.forecast(shop.rows("NEW")).daily[0, 1] < 160


@given(st.floats(0.01, 1e6), st.floats(0, 20_000))
def test_a_stored_forecast_keeps_its_units(baseline, times):
    lines = np.full((10, 15, 1), baseline * times, np.float32)
    traits, causes = dict.fromkeys(TRAITS, np.zeros(1)), np.ones((4, 15, 1), np.float32)
    base = BaseForecast.packed(np.float32([baseline]), lines.copy(), causes, traits)
    np.testing.assert_allclose(base.steps()[1], lines[-1], rtol=1e-4, atol=1e-5 * (baseline + 1))


@pytest.mark.parametrize("empty_from", [8, 9, 12])
def test_hours_with_an_empty_shelf_lower_no_forecast(empty_from):
    out = event("inventory", at(21, empty_from), kind="stockout", quantity=0, **ABOUT_A)
    sales = trade([21], hours=range(8, empty_from), A=2), trade([21], hours=range(8, 14), B=2)
    empty, stocked = Counting().feed(*in_order([out], *sales)).advance(21, 14).forecast().daily
    np.testing.assert_allclose(empty[:3], stocked[:3], rtol=0.08)


def test_a_discount_on_a_new_item_is_not_explained_as_a_loss():
    offer = price(at(0, 6), 1.49, regular_price=1.99, promo_type="discount", valid_to=at(7))
    shop = Shop(offer, sale(at(0, 8.2), A=2), model=True)
    assert shop.shard.recommend()["from_promotion"].item() >= 0
