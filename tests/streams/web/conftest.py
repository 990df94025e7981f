import subprocess
import sys

import pytest

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.streams.embedded.runner import Runner
from tests.support.events import at, event, in_order, parsed, sale, trade

ODD_NAME = '<b id="bold">Fish & "chips"</b> [red]\x1b[2J'


def two_weeks_and_a_promotion():
    terms = {"case_size": 6, "unit_cost": 1, "shelf_life_days": 3}
    catalog = [
        event("store", at(0), store_id="s", time_zone="Europe/Berlin"),
        event("item", at(0), item_id="BERRY", name="Strawberries", **terms),
        event("item", at(0), item_id="ODD&#/", name=ODD_NAME, **terms),
        event("price", at(0), item_id="BERRY", price=3),
    ]
    promotion = {"promo_type": "discount", "valid_from": at(13), "valid_to": at(20)}
    override = {"delivery_date": at(11)[:10], "cases": 9}
    return in_order(
        catalog,
        trade(range(13), BERRY=2, **{"ODD&#/": 1}),
        trade([13], BERRY=7, **{"ODD&#/": 1}),
        trade([14], hours=range(8, 12), BERRY=7, **{"ODD&#/": 1}),
        trade(range(15), store="<t>", hours=(9, 11), MILK=5),
        [
            event("price", at(10), item_id="BERRY", price=2, **promotion),
            event("override", at(10, 9), store_id="s", item_id="BERRY", **override),
            sale(at(14, 11.9), BERRY=1),
        ],
        [
            event(
                "inventory", at(day, 7), store_id="s", item_id="BERRY", kind="count", quantity=120
            )
            for day in range(15)
        ],
    )


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("replayed")
    with Runner(path, Forecaster.load(None), "replay", "test") as runner:
        runner.feed(parsed(two_weeks_and_a_promotion()))
        runner.finish()
    return path


@pytest.fixture(scope="package")
def url(folder):
    command = [sys.executable, "-m", "shelfcast.streams", "web", "--db", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()[1]
        server.terminate()
