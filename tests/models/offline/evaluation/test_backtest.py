import re
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import cache

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shelfcast.models.offline.evaluation.ablations import ABLATIONS
from shelfcast.models.offline.evaluation.backtest import Trial, backtest
from shelfcast.models.offline.evaluation.model_comparison import recent_losses
from shelfcast.models.offline.evaluation.outcomes import with_outcomes
from shelfcast.models.offline.evaluation.report import report
from shelfcast.models.offline.evaluation.scores import coverage, quantile_loss
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History
from tests.support.events import stand_in, starter

SPEC = ChainSpec(stores=6, items=40, days=34, seed=502)
FIRST = SPEC.start + timedelta(days=22)
TRIAL = Trial(FIRST, ablations=True)
FORECASTS = ["p50", "p80", "p95", "mean", *ABLATIONS]
KEY = ["store_id", "item_id", "as_of", "days"]


@cache
def chain():
    history = simulate_chain(SPEC).history()
    # One store is on another clock, and one category's name is markup.
    zone = pl.when(store_id="S002").then(pl.lit("America/New_York")).otherwise("time_zone")
    items = history.items.with_columns(pl.col("category").replace("Milk", "<b>Milk</b>"))
    return replace(history, stores=history.stores.with_columns(time_zone=zone), items=items)


@cache
def windows():
    return backtest(chain(), starter(), TRIAL)


def test_changing_the_future_changes_no_earlier_forecast():
    cut, history = datetime.combine(FIRST + timedelta(days=4), time(14)), chain()
    # At 14:00 in Berlin it is morning in New York, whose earlier hours are rightly seen.
    local_cut = pl.when(store_id="S002").then(cut - timedelta(hours=5)).otherwise(cut)
    later = pl.col("ts") >= local_cut
    changed = replace(
        history,
        lines=history.lines.with_columns(pl.col("quantity") * pl.when(later).then(3).otherwise(1)),
        weather=history.weather.with_columns(
            pl.col("temperature") + 9 * (pl.col("date") > cut.date())
        ),
    )
    other = backtest(changed, starter(), TRIAL)
    earlier = pl.col("as_of") <= local_cut
    columns = KEY + FORECASTS
    assert_frame_equal(
        other.filter(earlier)[columns], windows().filter(earlier)[columns], check_exact=True
    )
    assert other.filter(~earlier)["p80"].sum() > 1.5 * windows().filter(~earlier)["p80"].sum()


def test_every_window_is_there_on_each_stores_own_clock():
    assert windows().select(KEY).n_unique() == windows().height == 6 * 40 * 12 * 2 * 2
    afternoon = datetime.combine(FIRST, time(14))
    lines = chain().lines.filter(
        pl.col("ts").is_between(afternoon, afternoon + timedelta(hours=58)), store_id="S002"
    )
    mine = windows().filter(store_id="S002", as_of=afternoon, days=3)
    assert mine["actual"].sum() == lines["quantity"].sum()
    assert mine["mean"].sum() == pytest.approx(lines["quantity"].sum(), rel=0.25)
    assert windows()["actual"].null_count() == 6 * 40 * 2 * 2


def test_forecasts_are_calibrated_and_each_source_earns_its_place():
    known = windows().drop_nulls("actual").filter(pl.col("as_of").dt.hour() == 14, days=3)
    assert 0.74 < known.select(coverage()).item() < 0.87
    loss = known.select(**{name: quantile_loss(name) for name in ["p80", *ABLATIONS]}).row(
        0, named=True
    )
    assert loss["p80"] < 0.85 * loss["p80_promotion_blind"]
    assert loss["p80"] < min(loss["p80_no_pool"], loss["p80_no_today"])


def test_the_report_is_self_contained_and_escapes_names():
    html = report(windows(), "m").html()
    for heading in ("Through a promotion", "By category", "holidays", "No pool", 'class="chart"'):
        assert heading in html
    assert "&lt;b&gt;Milk" in html
    assert "<b>Milk" not in html
    assert not re.search(r'<(script|img|link|iframe)[^<>]* (src|href)=(?!"data:)', html)


def test_outcomes_number_promotion_days_and_do_not_split_a_total():
    days = pl.date_range(date(2025, 1, 1), date(2025, 1, 10), eager=True)
    ids = {"store_id": "s", "item_id": "a"}
    promo = [False] * 4 + [True] * 3 + [False] * 3
    history = History(sales=pl.DataFrame(ids | {"date": days, "units": 2.0, "promo": promo}))
    midnights = pl.DataFrame(ids | {"as_of": days.cast(pl.Datetime("ms")), "days": 3})
    found = with_outcomes(midnights, history)
    assert found["promo_day"].to_list() == [None, *range(-2, 7)]
    assert found["actual"].to_list() == [6] * 8 + [None] * 2
    noons = midnights.with_columns(pl.col("as_of") + timedelta(hours=12))
    assert with_outcomes(noons, history)["actual"].null_count() == 10


@pytest.mark.parametrize("first", [SPEC.start, SPEC.start + timedelta(days=34)])
def test_a_start_outside_the_history_is_refused(first):
    with pytest.raises(ShelfcastError, match="cannot start"):
        backtest(chain(), starter(), Trial(first))


def test_the_better_of_two_models_has_the_lower_recent_loss():
    def halved(seen):
        forecast = starter().predict(seen)
        return replace(forecast, quantiles=forecast.quantiles / 2)

    history = simulate_chain(ChainSpec(stores=2, items=10, days=16, seed=503)).history(lines=False)
    good, bad = recent_losses(history, [starter(), stand_in(halved)])
    assert good < bad
    with pytest.raises(ShelfcastError, match="takes 21 days"):
        recent_losses(history, [starter()], days=14)


def test_an_item_that_last_sold_long_ago_is_still_forecast():
    days = pl.date_range(date(2025, 1, 1), date(2025, 5, 5), eager=True)
    items = ["gone", *["kept"] * (len(days) - 1)]
    sales = pl.DataFrame({"date": days, "store_id": "s", "item_id": items, "units": 30.0})
    found = backtest(History(sales=sales), starter(), Trial(days[-1], hours=(0,), days=(1,)))
    gone, kept = found.sort("item_id")["p80"]
    assert gone < 1 < 25 < kept


@pytest.mark.parametrize("zero_rows", [False, True])
def test_a_day_that_the_store_did_not_report_is_not_scored_as_nothing_sold(zero_rows):
    days = pl.date_range(date(2025, 1, 6), date(2025, 2, 5), eager=True).to_frame("date")
    sales = days.join(pl.DataFrame({"item_id": list("abcdef")}), how="cross")
    # The store never trades on Sundays, and its feed lost a Thursday.
    lost = pl.col("date") == date(2025, 1, 30)
    sales = sales.with_columns(store_id=pl.lit("s"), units=10.0 * ~lost)
    sales = sales.filter(pl.col("date").dt.weekday() < 7, ~lost | zero_rows)
    found = backtest(History(sales=sales), starter(), Trial(date(2025, 1, 27), (0,), (3,)))
    actual = found.filter(item_id="a").sort("as_of")["actual"].to_list()
    assert actual[:7] == [30, None, None, None, 20, 20, 20]
