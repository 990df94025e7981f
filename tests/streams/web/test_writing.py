"""Who may write, and what writing does to a replay's folder."""

import json

import pytest

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.embedded.replay import replay
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.web.access import Access
from tests.support.events import at, sale, write_events
from tests.support.released import unpack
from tests.support.warehouse import select
from tests.support.web import client, form_on, words

FINAL = "/order?store=s&item=FINAL&delivery=2025-03-11"
PROXIED = {"host": "0.0.0.0", "write": True, "user_header": "X-User", "proxies": ["10.1.0.0/24"]}
BARE_PROXY = {"Origin": "https://orders.example", "Sec-Fetch-Site": "same-origin"}
APPROVE = {"action": "approve", "user": "Ada"}


def ask(folder, sql):
    with Warehouse.open(folder) as warehouse:
        return select(warehouse, sql)


def test_a_decision_goes_through_the_state_once_and_moves_no_clock(morning, tmp_path):
    page = client(morning, write=True)
    unchanged = "SELECT max(as_of), (SELECT groupArray(cases) FROM final_orders) FROM store_health"
    before = ask(morning, unchanged)
    form, other = (form_on(page.get(FINAL)) | APPROVE for _ in range(2))
    for _ in range(2):
        assert "Approved. 4 cases" in words(page.post("/enter", data=form | {"cases": "4"}))
    assert "Refused. This order is already placed" in words(page.post("/enter", data=other))
    assert ask(morning, "SELECT outcome, user FROM decisions ORDER BY version") == [
        ("place", "Ada"),
        ("refused", "Ada"),
    ]
    assert ask(morning, unchanged) == before and 'class="decide"' not in page.get(FINAL).text

    # The folder goes on from there.
    replay(write_events(tmp_path / "more.jsonl", [sale(at(7, 11.9), FINAL=1)]), morning)
    placed = "SELECT units FROM placed_orders WHERE order_id = 's:FINAL:2025-03-11'"
    assert ask(morning, placed) == [(24,)]
    assert "On order 24.0" in words(page.get("/order?store=s&item=FINAL"))


def test_a_change_that_stays_on_hold_says_so_until_that_number_is_approved(morning):
    page, draft = client(morning, write=True), "/order?store=s&item=DRAFT"
    form = form_on(page.get(draft)) | APPROVE | {"cases": "900", "sure": "yes"}
    answer = page.post("/enter", data=form)
    assert "Set, but still on hold. 900 cases" in words(answer)
    answer = page.post("/enter", data=form_on(answer) | APPROVE)
    assert "Set. 900 cases for Tue 11 Mar, by Ada. Éclair in store s" in words(answer)


def test_a_final_that_the_release_held_is_left_to_the_order_system(tmp_path):
    """Its state does not tell a held final from a placed one, so a decision could place twice."""
    folder = unpack("replay", tmp_path)[0] / "folder"
    with Warehouse.embedded(folder) as warehouse:
        warehouse.migrate()
    held = "SELECT store_id, item_id, delivery_date FROM order_exceptions WHERE final AND cases > 0"
    store, item, day = max(ask(folder, held), key=lambda order: order[2])
    page = client(folder, write=True)
    form = form_on(page.get("/order", params={"store": store, "item": item, "delivery": day}))
    said = words(page.post("/enter", data=form | APPROVE | {"late": "on"}))
    assert "Refused. Shelfcast has no open order for that day. Look it up in the order" in said


def test_a_second_count_corrects_the_first_and_both_are_kept_with_the_name(morning):
    page = client(morning, write=True)
    for quantity in ("90", "9.5"):
        form = form_on(page.get("/order?store=s&item=SLIP"), "count")
        assert form["shown"] == ("90" if quantity == "9.5" else "0")
        form |= {"action": "count", "quantity": quantity, "user": "Bo", "sure": "yes"}
        _, answer = (page.post("/enter", data=form) for _ in range(2))
    assert "On hand 9.5" in words(answer) and "on hold" not in words(answer).partition("As of")[0]
    entered = map(json.loads, (morning / "state/entered.jsonl").read_text().splitlines())
    assert [(one["user"], one["quantity"]) for one in entered] == [("Bo", 90), ("Bo", 9.5)]


@pytest.mark.parametrize(
    ("changes", "headers", "status", "expected"),
    [
        ({"token": "guess"}, {}, 403, "did not come from this page"),
        ({}, {"Origin": "http://localhost:9999"}, 403, "did not come from this page"),
        ({}, {"Sec-Fetch-Site": "same-site"}, 403, "did not come from this page"),
        ({}, {"X-Forwarded-For": "10.1.0.9"}, 403, "another machine"),
        ({}, {"Host": "192.0.2.7:8460"}, 403, "another machine"),
        ({}, BARE_PROXY, 403, "another machine"),
        ({"action": "count", "quantity": "200", "shown": "20"}, {}, 200, "records have 20"),
        ({"cases": "2.5"}, {}, 400, "cases:"),
        ({"cases": ""}, {}, 400, "cases:"),
        ({"action": "count", "quantity": "-1"}, {}, 400, "cannot be negative"),
        ({"item": "NEW"}, {}, 400, "has no item"),
        ({"note": "x" * 40_000}, {}, 400, "at most"),
        ({"cases": "999"}, {}, 200, "Is this right? Buttermilk in store s: 999 cases"),
        ({"user": " "}, {}, 200, "Who is entering this?"),
    ],
)
def test_what_is_not_entered(untouched_morning, changes, headers, status, expected):
    page = client(untouched_morning, write=True)
    answer = page.post("/enter", data=form_on(page.get(FINAL)) | APPROVE | changes, headers=headers)
    assert answer.status_code == status and expected in words(answer)
    assert not (untouched_morning / "state/entered.jsonl").exists()


@pytest.mark.parametrize(
    "choice",
    [
        {"host": "0.0.0.0"},
        {"names": ["orders.example"]},
        {"host": "10.1.0.5", "user_header": "X-User"},
        {"user_header": "X-User", "proxies": ["0.0.0.0/0"]},
        {"user_header": "X-User", "proxies": ["proxy"]},
    ],
)
def test_writing_for_others_needs_a_named_proxy(choice):
    with pytest.raises(ShelfcastError, match="--trusted-proxy"):
        Access.of(write=True, **choice)


def test_only_the_proxy_names_the_user(morning):
    proxy, user = client(morning, "10.1.0.2", **PROXIED), {"X-User": "Zoë".encode()}
    form = form_on(proxy.get(FINAL, headers=user)) | APPROVE | {"back": "//elsewhere.example/"}
    assert proxy.post("/enter", data=form).status_code == 403

    stranger = client(morning, "10.2.0.2", **PROXIED)
    stranger.cookies = proxy.cookies
    claims = user | {"X-Forwarded-For": "10.1.0.2"}
    assert 'method="post"' not in stranger.get(FINAL, headers=claims).text
    assert stranger.post("/enter", data=form, headers=claims).status_code == 403

    answer = proxy.post("/enter", data=form, headers=user)
    assert "by Zoë" in words(answer) and answer.url.host == "localhost"
