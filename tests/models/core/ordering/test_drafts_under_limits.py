"""What drafts show between two fits of a supplier's order, and what that costs."""

import random

import pytest

from tests.support.events import at, event, sale
from tests.support.ordering import Grocer, day, fixed_shard

ITEMS = "ABCDEFGH"
PARTS = ("cover_demand", "safety_stock", "presentation", "surplus", "rounding", "adjustment")
NOW = at(0, 8.01)


def count(name, units, when=NOW):
    return event("inventory", when, store_id="s", item_id=name, kind="count", quantity=units)


class Service:
    """Scores as the updater does: touched rows at once, and stale ones when it has time."""

    def __init__(self, limits, life=40, units=20):
        terms = {"supplier_id": "v", "case_size": 4, "unit_cost": 1, "shelf_life_days": life}
        self.shop = Grocer(
            event("supplier", at(0, 6), supplier_id="v", **limits),
            *(event("item", at(0, 6), item_id=name, **terms) for name in ITEMS),
            sale(at(0, 7), **dict.fromkeys(ITEMS, 1)),
            *(count(name, units + n, at(0, 8)) for n, name in enumerate(ITEMS)),
        )
        self.drafts = {}
        self.score(most_stale=100)

    def score(self, *events, most=100, most_stale=0):
        """Returns how many rows that took."""
        shard, scored = self.shop.feed(*events).shard, []
        shard.forecast = lambda rows: scored.extend(rows) or shard.scoring.forecast(rows)
        for draft in shard.recommend(most, most_stale).to_dicts():
            explained = sum(draft[part] for part in PARTS) - draft["usable_stock"]
            assert explained == pytest.approx(draft["units"], abs=1e-6)
            self.drafts[draft["item_id"]] = draft
        assert len(set(scored)) == len(scored)
        return len(scored)

    def sell(self, name, units=4):
        return self.score(sale(NOW, **{name: units}))

    @property
    def cases(self):
        return [self.drafts[name]["cases"] for name in ITEMS]

    def as_finals(self):
        shard, rows = self.shop.shard, self.shop.rows(*ITEMS)
        return shard.orders.finalize(rows, shard.scoring.forecast(rows), 0)["cases"].to_list()


@pytest.mark.parametrize(
    ("limits", "life", "low", "high"),
    [
        ({"min_cases": 40}, 40, 40, 99),
        ({"min_value": 160}, 40, 40, 99),
        ({"max_cases": 3}, 40, 3, 3),
        ({"min_cases": 400}, 3, 0, 0),
    ],
)
def test_a_sale_scores_one_row_within_the_limits_and_a_pause_settles_all(limits, life, low, high):
    service, pick = Service(limits, life, units=14), random.Random(0).choice
    for _ in range(12):
        assert service.sell(pick(ITEMS), 3) == 1
        assert low <= sum(service.cases) <= high
        assert any(draft["supplier_adjustment"] for draft in service.drafts.values())
    assert service.shop.shard.waiting() == (0, 0)
    service.shop.shard.settle()
    assert service.score(most_stale=1) == len(ITEMS)
    assert service.cases == service.as_finals()
    service.shop.shard.settle()
    assert service.shop.shard.waiting() == (0, 0)


def test_the_next_quarter_hour_settles_drafts_while_sales_go_on():
    service = Service({"min_cases": 24})
    service.sell("H", 27)
    assert sum(service.cases) > 24
    service.score(sale(at(0, 8.3), B=1), most_stale=100)
    assert service.cases == service.as_finals() and sum(service.cases) == 24


def test_an_order_well_within_its_limits_is_never_fitted_again():
    service = Service({"min_cases": 2, "max_cases": 100}, units=10)
    assert [service.sell(name) for name in ITEMS] == [1] * len(ITEMS)
    service.shop.shard.settle()
    assert service.score(most_stale=100) == 0


def test_an_order_that_leaves_its_limits_is_fitted_early_but_only_once():
    service = Service({"min_cases": 24})
    assert service.score(count("A", 99)) == 1 and sum(service.cases) < 24
    assert service.score(most_stale=100) == len(ITEMS) and sum(service.cases) == 24
    service.score(count("B", 99))
    assert service.score(most_stale=100) == 0
    service.shop.shard.settle()
    assert service.score(most_stale=100) == len(ITEMS) and sum(service.cases) == 24


def test_sales_that_take_an_order_past_its_maximum_have_it_cut():
    most = sum(Service({}, units=14).cases) + 1
    service = Service({"max_cases": most}, units=14)
    service.sell("H", 16)
    service.score(most_stale=100)
    assert sum(service.cases) == most


def test_each_override_stands_at_once_and_the_other_drafts_follow():
    service = Service({"min_cases": 24})
    for name, cases in {"A": 0, "B": 9, "C": 1}.items():
        about = {"store_id": "s", "item_id": name, "delivery_date": day(1)}
        service.score(event("override", NOW, cases=cases, **about))
        assert service.drafts[name]["cases"] == cases
        service.score(most_stale=100)
        assert sum(service.cases) == 24


def test_an_item_that_goes_to_another_supplier_is_made_up_for():
    service = Service({"min_cases": 24})
    service.score(event("item", NOW, item_id="A", supplier_id="w"))
    assert service.drafts["A"]["supplier_adjustment"] == 0
    service.shop.shard.settle()
    service.score(most_stale=100)
    assert sum(service.cases[1:]) == 24


def test_a_backlog_scores_an_account_once_however_small_the_slices():
    service = Service({"min_cases": 60})
    assert service.score(sale(NOW, **dict.fromkeys(ITEMS[:5], 9)), most=2) == len(ITEMS)
    service.shop.shard.settle()
    assert service.shop.shard.waiting() == (0, 0) and service.cases == service.as_finals()


def test_with_no_limit_on_the_work_drafts_are_always_settled():
    service = Service({"min_cases": 24})
    service.score(sale(NOW, H=27), most=None)
    assert service.cases == service.as_finals()


def test_drafts_keep_their_adjustment_over_a_restart():
    service = Service({"min_cases": 24})
    service.sell("G", 26)
    shop, before = service.shop, service.cases
    saved = {name: array.copy() for name, array in shop.shard.export().items()}
    shop.shard = shop.playback.shards[0] = fixed_shard()
    shop.shard.restore(saved)
    assert service.sell("H", 1) == 1 and service.cases == before
    assert service.drafts["H"]["supplier_adjustment"] > 0
    service.score(most_stale=100)
    assert service.cases == service.as_finals()
