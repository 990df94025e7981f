import re

from typer.testing import CliRunner

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.cli import build_app
from shelfcast.streams.warehouse.client import Warehouse


def test_the_demo_shows_a_first_day_moving_the_forecast_and_the_order(tmp_path):
    result = CliRunner().invoke(build_app(), ["demo", "--out", str(tmp_path / "demo")])
    assert result.exit_code == 0, result.exception
    looks = re.findall(r"(\d+) │ +(\d+) draft", result.stdout)
    (first_forecast, first_cases), (last_forecast, last_cases) = looks[0], looks[-1]
    assert int(last_forecast) > 1.2 * int(first_forecast)
    assert int(last_cases) > int(first_cases)
    with Warehouse.embedded(tmp_path / "demo") as warehouse:
        assert warehouse.rows("SELECT count() AS n FROM latest_recommendations") == [
            {"n": 8 * 32 + 1}
        ]


def test_the_demo_leaves_a_folder_that_is_not_its_own_alone(tmp_path):
    (tmp_path / "state").mkdir()
    result = CliRunner().invoke(build_app(), ["demo", "--out", str(tmp_path)])
    assert isinstance(result.exception, ShelfcastError)
    assert (tmp_path / "state").exists()
