import json
import re

import pytest
from pytest import approx
from typer.testing import CliRunner

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.cli import build_app
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.warehouse.explanation import explain


def run(folder, *arguments):
    arguments = ["explain", *arguments, "--db", str(folder)]
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout


def test_the_steps_of_every_order_add_up_to_it(folder):
    with Warehouse.open(folder) as warehouse:
        orders = warehouse.rows("SELECT store_id, item_id, delivery_date, units FROM orders")
        assert len(orders) > 30
        for *key, units in map(dict.values, orders):
            steps = explain(warehouse, *key).steps()
            assert sum(step.units for step in steps) == approx(units, abs=0.01)


def test_the_printed_column_adds_up(folder):
    text = run(folder, "s", "BERRY")
    cases = int(re.match(r"Strawberries in store s: (\d+) cases? of 6 \(draft\)", text)[1])
    terms = re.findall(r" ([+-]\d+\.\d)$", text, re.MULTILINE)
    assert sum(map(float, terms)) == approx(6 * cases)
    assert re.search(r"Order by +Mon 17 Mar 14:00", text)  # on the store's clock


def test_a_past_final_shows_its_override(folder):
    order = json.loads(run(folder, "s", "BERRY", "--delivery", "2025-03-14", "--json"))
    steps = {step["label"]: step["units"] for step in order["steps"]}
    assert order["final"] and order["cases"] == 9
    assert steps["Override"] == approx(6 * (9 - order["recommended_cases"]))


def test_a_name_cannot_steer_the_terminal(folder):
    assert '"chips"</b> [red]\\x1b[2J in store s' in run(folder, "s", "ODD&#/")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["S", "BERRY"], "no store 'S'.*'s'"),
        (["s", "' OR ''='"], "no recommendation for item.*'BERRY'"),
        (["s", "BERRY", "--delivery", "2020-01-01"], "no order .* on 2020-01-01"),
    ],
)
def test_what_is_missing_is_named(folder, arguments, message):
    with pytest.raises(ShelfcastError, match=message):
        run(folder, *arguments)
