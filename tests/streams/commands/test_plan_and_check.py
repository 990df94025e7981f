import json

import polars as pl
import pytest
from typer.testing import CliRunner

from shelfcast.models.offline.history.folder import write_history
from shelfcast.streams.cli import build_app
from tests.support.promotions import promoted_chain

HEADER = "store_id;item_id;start;end;price;Note\n"


def run(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)))


@pytest.fixture
def folder(tmp_path):
    write_history(promoted_chain(stores=2, items=4, weeks=40), tmp_path / "history", "csv")
    return tmp_path / "history"


def plan(folder, rows, *options):
    (folder.parent / "list.csv").write_text(HEADER + rows)
    files = ["--promotions", folder.parent / "list.csv", "--out", folder.parent / "plan.csv"]
    return run("plan", folder, *files, *options)


def test_plan_writes_the_same_rows_totals_and_a_backtest(folder, tmp_path):
    rows = "1;03;19.12.2022;26.12.2022;1,20;=1+1\n0;03;19.12.2022;26.12.2022;1,80;\n"
    result = plan(
        folder, rows, "--evaluate-from", "2022-09-01", "--json", "--report", tmp_path / "r.html"
    )
    assert json.loads(result.stdout)["categories"][0]["category"] == "dairy"
    assert "What mattered" in (tmp_path / "r.html").read_text(encoding="utf-8")
    planned = pl.read_csv(tmp_path / "plan.csv", schema_overrides={"item_id": pl.String})
    assert planned.select("store_id", "item_id", "note").rows() == [
        (1, "03", "'=1+1"),
        (0, "03", None),
    ]
    assert planned["p50"][0] > planned["p50"][1]
    totals = pl.read_csv(tmp_path / "plan-totals.csv").select("stores", "cases", "units")
    assert totals.rows() == [(2, planned["cases"].sum(), 6 * planned["cases"].sum())]


def test_plan_counts_one_promotion_in_the_singular(folder):
    printed = plan(folder, "0;typo;2022-12-19;2022-12-26;1;\n").stdout
    assert "Planned 1 promotion from" in printed
    assert "For 1 promotion, " in printed


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "has 0 rows"),
        ("0;03;2022-12-19;2022-12-19;1;\n", "row 2, column 'end'"),
        ("0;03;2032-12-19;2032-12-26;1;\n", "two years"),
        (
            "0;03;2022-12-19;2022-12-26;1;\n0;03;2022-12-12;2022-12-20;1;\n",
            "row 2.*another promotion",
        ),
        ("0;03;2021-12-19;2021-12-26;1;\n", "--horizon-weeks"),
    ],
)
def test_plan_refuses_a_wrong_list(folder, rows, message):
    with pytest.raises(Exception, match=message):
        raise plan(folder, rows).exception


def test_check_writes_a_report(folder, tmp_path):
    assert "weekly" in str(run("check", folder).exception)
    write_history(promoted_chain(stores=2, items=2, weeks=4, weekly=False), folder, "csv")
    files = ["--out", tmp_path / "check.html", "--findings", tmp_path / "found.csv"]
    result = run("check", folder, "--strict", *files)
    assert result.exit_code == 1
    assert "lacks a time zone" in result.stdout
    assert 'class="chart"' in (tmp_path / "check.html").read_text(encoding="utf-8")
    assert pl.read_csv(tmp_path / "found.csv")["kind"].to_list() == ["catalog"]
