import doctest
from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shelfcast.models import backtest, forecast, read_history
from shelfcast.models.offline import api
from shelfcast.schemas.errors import ShelfcastError
from tests.support.bundles import scaled_starter

NEXT = date(2025, 3, 3)
DAYS = pl.date_range(NEXT - timedelta(42), NEXT - timedelta(1), eager=True).alias("date")
SALES = DAYS.to_frame().join(
    pl.DataFrame({"store_id": 7, "item_id": ["0042", "b"], "units": [20.0, 4], "price": 2.0}),
    how="cross",
)


def test_the_docstrings_run():
    result = doctest.testmod(api)
    assert (result.failed, result.attempted > 0) == (0, True)


def test_pandas_polars_and_a_folder_give_the_same_forecast(tmp_path):
    expected = forecast(SALES)
    assert (expected.height, expected["store_id"].dtype) == (28, SALES["store_id"].dtype)
    assert (expected["date"].min(), (expected["p80"] >= expected["p50"]).all()) == (NEXT, True)
    indexed = SALES.to_pandas().astype({"item_id": "category"}).set_index("date")
    assert_frame_equal(pl.from_pandas(forecast(indexed)).cast(expected.schema), expected)
    SALES.write_csv(tmp_path / "sales.csv")
    assert_frame_equal(forecast(read_history(tmp_path)).cast(expected.schema), expected)


def test_planned_offers_and_the_other_tables_count():
    planned = SALES.head(1).with_columns(
        date=NEXT + timedelta(2), units=None, price=1.0, promo=True
    )
    shut = pl.DataFrame({"date": [NEXT + timedelta(1)], "closed": True})
    days = forecast(pl.concat([SALES, planned], how="diagonal_relaxed"), 3, calendar=shut)
    usual, closed, promoted = days.filter(item_id="0042")["mean"]
    assert (closed, promoted > 1.3 * usual) == (0, True)


@pytest.mark.filterwarnings("error")
def test_a_table_whose_ids_mostly_match_no_sales_is_named():
    def theirs(*items):
        made = {"date": NEXT, "made_at": NEXT - timedelta(1), "units": 9}
        return pl.DataFrame({"store_id": 7, "item_id": items} | made)

    assert forecast(SALES, 1, forecasts=theirs("0042", "b", "new")).height == 3
    for run in (forecast, lambda sales, **tables: backtest(sales, "2025-02-24", **tables)):
        with pytest.warns(UserWarning, match=r"In forecasts, 2 of 2 .* '42'.* '0042'"):
            run(SALES, forecasts=theirs("42", "B"))
    with pytest.warns(UserWarning, match="In calendar, 1 of 1 values of store_id"):
        forecast(SALES, calendar=pl.DataFrame({"date": [NEXT], "store_id": "007", "closed": True}))
    catalog = pl.DataFrame({"item_id": ["0042", "b", "new", "c", "d"], "category": "milk"})
    assert "new" in forecast(SALES, 1, items=catalog, forecasts=theirs("new"))["item_id"]


def test_receipts_alone_come_back_as_their_kind_of_frame():
    noon = pl.col("date").cast(pl.Datetime) + timedelta(hours=12)
    lines = SALES.select("store_id", "item_id", quantity="units", ts=noon).to_pandas()
    assert forecast(None, 1, lines=lines)["store_id"].tolist() == [7, 7]
    other = pl.DataFrame({"store_id": ["x"], "item_id": ["b"]})
    with pytest.warns(UserWarning, match="In items"):
        assert set(forecast(SALES, 1, items=other)["store_id"]) == {"7", "x"}


def test_a_backtest_of_days_that_the_model_learnt_from_warns(tmp_path):
    scaled_starter(1, training={"until": "2025-03-03"}).write(tmp_path)
    with pytest.warns(UserWarning, match="flatters"):
        backtest(SALES, "2025-03-01", model=tmp_path)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: forecast(SALES, 40), ShelfcastError, "horizon is 1 to 15"),
        (lambda: forecast(SALES, 2.5), ShelfcastError, "horizon is a whole number"),
        (lambda: forecast(SALES, "3"), ShelfcastError, "horizon is a whole number"),
        (lambda: backtest(SALES, "2025-02-20", days=[1.5]), ShelfcastError, "days are whole"),
        (lambda: backtest(SALES, "2025-02-20", hours=["14:00"]), ShelfcastError, "hours are num"),
        (
            lambda: forecast(SALES.to_pandas().assign(item_id=["a", 7] * len(DAYS))),
            ShelfcastError,
            "^sales, column 'item_id' mixes int and str",
        ),
        (lambda: forecast(SALES.drop("units")), ShelfcastError, "units"),
        (lambda: forecast(pl.concat([SALES, SALES])), ShelfcastError, r"^sales.*repeats"),
        (
            lambda: forecast(SALES.with_columns(pl.col("units").replace(4, None))),
            ShelfcastError,
            "empty units",
        ),
        (lambda: forecast(SALES, prices=SALES), TypeError, "prices is no table"),
        (lambda: forecast([1, 2]), TypeError, "polars or pandas"),
        (lambda: forecast(SALES.clear()), ShelfcastError, "no rows"),
        (lambda: backtest(SALES, "02/20/2025"), ShelfcastError, "no date"),
        (lambda: backtest(SALES, "2025-02-20", hours=25), ShelfcastError, "hours from 0"),
        (lambda: backtest(SALES, "2030-01-01"), ShelfcastError, "cannot start"),
    ],
)
def test_bad_input_is_named(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
