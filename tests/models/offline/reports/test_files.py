import polars as pl

from shelfcast.models.offline.reports.files import without_formulas


def test_text_that_a_spreadsheet_would_run_is_quoted_and_numbers_are_not():
    run, plain = ["=1+1", "\t=1+1", "\r@SUM(A1)", " +A1"], ["-3", "a=b", " Milk", None]
    found = without_formulas(pl.DataFrame({"name": run + plain}))["name"].to_list()
    assert found == [f"'{text}" for text in run] + plain
