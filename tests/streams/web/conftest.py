import shutil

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


def replayed(path, events):
    with Runner(path, Forecaster.load(None), "replay", "test") as runner:
        runner.feed(parsed(events))
        runner.finish()
    return path


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return replayed(tmp_path_factory.mktemp("replayed"), two_weeks_and_a_promotion())


def a_morning_with_holds():
    """It ends on Monday 10 March at 11:50, and the cutoffs of 08:00 and 12:00 have frozen."""
    names = {"LATE": "Whole milk", "FINAL": "Buttermilk", "DRAFT": "Éclair", "SLIP": "Milk"}
    cutoffs = {"LATE": "08:00", "FINAL": "12:00", "DRAFT": "12:30", "SLIP": "16:00"}
    departments = {"LATE": "Dairy", "FINAL": "Dairy", "DRAFT": "Bakery", "SLIP": "Dairy"}
    catalog = [
        event(
            "item",
            at(0),
            item_id=item,
            name=name,
            order_cutoff=cutoffs[item],
            department=departments[item],
            supplier_id="farm" if item == "LATE" else None,
            case_size=6,
            unit_cost=1,
        )
        for item, name in names.items()
    ]
    count = {"store_id": "s", "item_id": "SLIP", "kind": "count", "quantity": 30}
    return in_order(
        catalog,
        trade(range(7), LATE=1, FINAL=1, DRAFT=1),
        trade([7], hours=range(8, 12), LATE=1, FINAL=1, DRAFT=1),
        trade([1, 4, 5], hours=[9], SLIP=2),
        trade(range(8), store="t", hours=[9, 11], SLIP=1),
        [event("inventory", at(7, 7), **count), sale(at(7, 11.6), SLIP=999)],
        [event("inventory", at(7, 7), **count | {"store_id": "t"})],
        [sale(at(7, 11 + 50 / 60), DRAFT=1)],
    )


@pytest.fixture(scope="package")
def untouched_morning(tmp_path_factory):
    return replayed(tmp_path_factory.mktemp("morning"), a_morning_with_holds())


@pytest.fixture
def morning(untouched_morning, tmp_path):
    return shutil.copytree(untouched_morning, tmp_path / "morning", symlinks=True)
