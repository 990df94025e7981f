"""What the pages say about rows that are put straight into ClickHouse."""

import csv
import io
from datetime import UTC, datetime, timedelta

import pytest
from openpyxl import load_workbook

from shelfcast.models.core.ordering.reasons import Reason
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.web import item_charts, source, view
from tests.support.kafka import wait_for
from tests.support.warehouse import NOON, TODAY, empty, store
from tests.support.web import client, names, words

TOMORROW, YESTERDAY = TODAY + timedelta(1), TODAY - timedelta(1)
ORDER = {"store_id": "s", "delivery_date": TOMORROW, "case_size": 6, "cases": 1, "units": 6}
HELD = ORDER | {"hold": True, "reasons": [Reason.STOCK_UNKNOWN.value]}
HEALTH = {"store_id": "s", "time_zone": "UTC", "status": "ok"}


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    with Warehouse.embedded(folder) as warehouse:
        warehouse.migrate()
        yield warehouse, folder


@pytest.fixture
def database(migrated):
    empty(migrated[0])
    store(migrated[0], "store_health", HEALTH, HEALTH | {"store_id": "t"})
    return migrated[0]


@pytest.fixture
def page(migrated, database):
    return client(migrated[1])


def test_a_database_that_is_still_filling(tmp_path):
    with Warehouse.embedded(tmp_path) as warehouse:
        assert "No tables yet" in words(client(tmp_path).get("/"))
        warehouse.migrate()
        assert "No recommendations" in words(client(tmp_path).get("/"))


@pytest.mark.parametrize("path", ["/", "/sheet", "/stock", "/promotions", "/feeds", "/alerts"])
def test_a_store_with_nothing_else_has_every_page(page, path):
    assert "As of Tue 5 Mar 12:00" in words(page.get(f"{path}?store=s"))


def test_holds_that_can_be_changed_come_first_and_every_row_can_be_reached(database, page):
    now = datetime.now(UTC)
    closed = [
        HELD | {"item_id": f"old{n}", "final": True, "order_by": NOON - timedelta(minutes=n)}
        for n in range(600)
    ]
    due = [
        HELD | {"item_id": item, "final": final, "order_by": now + timedelta(minutes=minutes)}
        for item, final, minutes in [
            ("later", False, 300),
            ("draft", False, 50),
            ("final", True, 20),
        ]
    ]
    store(database, "recommendations", *closed, *due)
    first = page.get("/")
    assert names(first)[:4] == ["final", "draft", "later", "old0"]
    assert "2 due within the hour, 600 more past the cutoff" in words(first)
    assert names(page.get("/?page=25")) == ["old597", "old598", "old599"]


def test_a_large_chains_kept_list_drops_an_order_as_soon_as_it_is_decided(
    database, page, monkeypatch
):
    monkeypatch.setattr(view, "LARGE_CHAIN", 1)
    monkeypatch.setattr(source, "_LINGER_SECONDS", 0)  # A process can have one folder open.
    store(database, "recommendations", HELD | {"item_id": "a"}, HELD | {"item_id": "b"})
    assert wait_for(lambda: names(page.get("/")), "the sums") == ["a", "b"]
    decision = {"store_id": "s", "delivery_date": TOMORROW, "revision": 1}
    refused = decision | {"item_id": "b", "outcome": "refused"}
    store(database, "decisions", decision | {"item_id": "a", "outcome": "draft_set"}, refused)
    assert names(page.get("/")) == ["b"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("croissant", ["CROISSANT", "CROISSANT AMANDES"]),
        ("  pain au-CHOCOLAT ", ["PAIN AU CHOCOLAT"]),
        ("chocolat pain", ["PAIN AU CHOCOLAT"]),
        ("eclair", ["Éclair"]),
        ("E\u0301CLAIR", ["Éclair"]),
        ("weissbrot", ["Weißbrot"]),
        ("butter milk", ["Buttermilk"]),
        ("milk", ["Milk", "Whole milk", "Milkshake", "Buttermilk"]),
        ("3", ["Whole milk"]),
    ],
)
def test_finding_items(database, page, query, expected):
    named = ["Buttermilk", "Éclair", "Milkshake", "Whole milk", "Milk", "Weißbrot"]
    ids = [*map(str, range(len(named))), "CROISSANT AMANDES", "CROISSANT", "PAIN AU CHOCOLAT"]
    store(database, "items", *({"item_id": str(n), "name": name} for n, name in enumerate(named)))
    store(database, "recommendations", *(ORDER | {"item_id": item} for item in ids))
    assert names(page.get("/find", params={"q": query})) == expected


def test_a_promotion_shows_the_stores_own_lift_its_units_and_the_cases_that_it_moved(
    database, page
):
    offer = {"promo_type": "discount", "item_id": "on", "store_id": "s"}
    # Twice the plan: 24 units to cover and 12 in safety stock, where 12 and 6 would have done.
    terms = {"from_baseline": 12, "from_own_sales": 12, "correction": 2, "cover_demand": 24}
    store(database, "recommendations", ORDER | offer | terms | {"safety_stock": 12, "cases": 6})
    day = offer | {"day": YESTERDAY, "promo_day": 1, "exposure": 1, "baseline": 10, "planned": 20}
    days = [day | {"units": 15}, day | {"store_id": "t", "units": 43}]
    store(database, "closed_days", *days, day | {"item_id": "over", "units": 13})
    assert "2.9\N{MULTIPLICATION SIGN}" in words(page.get("/promotions"))
    text = words(page.get("/promotions?store=s")).replace("\N{MULTIPLICATION SIGN}", "x")
    assert "day 2 1.5x plan 2.0x 12 +12 +100% 6 ≈ 3 added" in text
    assert "over discount · ended last night 1.3x plan 2.0x 20 -7" in text


def test_a_chart_names_a_kind_of_promotion_only_where_it_changes():
    kinds = ["discount", None, "discount", "multibuy"]
    offers = [
        {"day": TODAY + timedelta(n), "promo_type": kind, "promo_day": 0}
        for n, kind in enumerate(kinds)
    ]
    assert [span[2] for span in item_charts._promotions(offers)] == ["discount", "", "multibuy"]


def test_results_have_totals(database, page):
    assert "No day has closed yet" in words(page.get("/results"))
    day = {"day": YESTERDAY, "exposure": 1, "p80": 5, "uncorrected_p80": 5, "expected": 3}
    day |= {"waste_units": 2, "unit_cost": 1.5, "lost_units": 1, "price": 4}
    sold = {"a": 1, "b": 2, "c": 3, "d": 9}
    store(database, "closed_days", *(day | {"item_id": i, "units": n} for i, n in sold.items()))
    text = words(page.get("/results"))
    assert "Sold while in stock 15 12 were forecast Within the P80 75%" in text
    assert "Waste at cost 12 8 units Lost margin 10 4 units" in text


def test_only_fresh_data_is_green(database, page):
    assert "The service has stopped or is behind" in words(page.get("/"))
    assert "pill green" not in page.get("/feeds").text and "card good" not in page.get("/").text
    store(database, "store_health", HEALTH | {"as_of": datetime.now(UTC), "version": 1})
    assert (
        'id="stale"' not in page.get("/?store=s").text and "card good" in page.get("/?store=s").text
    )
    assert "Sales feeds 1 of 2" in words(page.get("/"))


def test_a_decision_that_the_service_has_not_read_warns_of_the_cutoff(page):
    said = words(page.get("/?sent=unread"))
    assert "not yet confirmed" in said and "after the cutoff, check in the order system" in said


def test_the_sheet_pages_on_screen_and_is_whole_in_print_and_in_a_file(database, page):
    orders = [
        ORDER | {"item_id": f"i{n:02}", "final": n % 2 == 0, "unit_cost": 2} for n in range(60)
    ]
    store(database, "recommendations", *orders, ORDER | {"item_id": "none", "cases": 0, "units": 0})
    store(database, "items", {"item_id": "i59", "name": "=1+1", "department": "Bakery"})
    stated = {"store_id": "s", "item_id": "i00", "delivery_date": TOMORROW, "case_size": 6}
    store(database, "order_events", stated | {"units": 18})
    first, second = (page.get(f"/sheet?store=s&page={number}") for number in (1, 2))
    assert "60 lines, 62 cases, 744.00 at cost" in words(first)
    assert names(first)[0] == "=1+1" and len({*names(first), *names(second)}) == 60
    assert "none" in names(page.get("/sheet?store=s&show=all&page=2"))
    assert page.get("/sheet/print?store=s").text.count('class="name"') == 60
    lines = list(csv.DictReader(page.get("/sheet.csv?store=s&page=2").text.splitlines()))
    assert len(lines) == 60 and lines[0]["name"] == "'=1+1"
    assert [(line["cases"], line["status"]) for line in lines[1:4]] == [
        ("3", "set by the order system"),
        ("1", "draft"),
        ("1", "final"),
    ]
    finals = load_workbook(io.BytesIO(page.get("/sheet.xlsx?store=s").content))["Lines"]
    assert len(list(finals.values)) == 1 + 30


def test_what_to_count_and_what_expires(database, page):
    store(
        database,
        "recommendations",
        ORDER | {"item_id": "little", "count_value": 1},
        ORDER | {"item_id": "much", "count_value": 9, "expiring_units": 4, "price": 2},
        ORDER | {"item_id": "elsewhere", "count_value": 5, "store_id": "t"},
    )
    assert names(page.get("/stock?store=s")) == ["much", "little"]
    expiring = page.get("/stock?show=expiring")
    assert names(expiring) == ["much"] and "worth 8" in words(expiring)
