import pytest

from tests.support.events import Shop, at, event, in_order, trade


def uplift(factor, first, end, when=None, **scope):
    span = {"valid_from": at(first), "valid_to": at(end)}
    return event("uplift", when or at(20, 21), factor=factor, **span, **scope)


def shop(*events, model=False):
    items = [event("item", at(0), item_id=i, category=c) for i, c in ["Ab", "Bb", "Cc"]]
    sales = [trade(range(21), store, hours=[9, 12, 15, 18], A=3, B=3, C=3) for store in "st"]
    return Shop(*items, *in_order(*sales), model=model).feed(*events).advance(21)


def factors(shop, item, store="s"):
    found = shop.shard.world.uplifts.factors(shop.rows(item, store=store), 0, 4)
    return [1] * 4 if found is None else found[0].tolist()


def test_the_narrowest_scope_wins_and_uplifts_never_multiply():
    chain = shop(
        uplift(3, 22, 23, item_id="A", store_id="t"),
        uplift(2, 22, 24, category="b"),
        uplift(0.5, 23, 25, store_id="s"),
    )
    assert factors(chain, "A", "t") == [1, 3, 2, 1]
    assert factors(chain, "B") == [1, 2, 2, 0.5]
    assert factors(chain, "C", "t") == [1, 1, 1, 1]


def test_a_factor_of_one_withdraws_it_and_an_id_moves_it():
    chain = shop(uplift(2, 22, 24, category="b"), uplift(3, 22, 23, item_id="A", uplift_id="fair"))
    chain.feed(uplift(3, 24, 25, at(20, 22), item_id="A", uplift_id="fair"))
    assert factors(chain, "A") == [1, 2, 2, 3]
    assert factors(chain.feed(uplift(1, 22, 23, at(20, 23), category="b")), "A") == [1, 1, 2, 3]


def test_an_id_alone_withdraws_all_of_its_lines_and_no_others():
    fair = [uplift(3, 22, 23, item_id=name, uplift_id="fair") for name in "AC"]
    chain = shop(uplift(2, 23, 24, category="b"), fair[0])
    chain.feed(uplift(1, 22, 23, at(20, 22), uplift_id="fair"), fair[1])
    assert [factors(chain, name) for name in "AC"] == [[1, 1, 2, 1], [1, 1, 1, 1]]
    chain.feed(uplift(4, 22, 23, at(20, 23), item_id="C", uplift_id="fair"))
    assert factors(chain, "C") == [1, 4, 1, 1]


def test_a_category_that_no_item_has_raises_an_alert():
    assert shop(uplift(2, 22, 24, category="Berries")).alerts() == ["unknown_category"]


@pytest.mark.parametrize("scope", [{}, {"store_id": "s"}])
@pytest.mark.parametrize(
    "link", [{"sells_as": "A", "factor": 6}, {"ingredients": [{"item_id": "A", "factor": 2}]}]
)
def test_one_on_an_item_that_is_never_ordered_raises_an_alert(link, scope):
    chain = shop(event("item", at(20, 20), item_id="P", **link), uplift(2, 22, 23, item_id="B"))
    assert chain.feed(uplift(1, 23, 24, item_id="P", **scope)).alerts() == []
    assert chain.feed(uplift(5, 22, 24, item_id="P", **scope)).alerts() == ["ignored_uplift"]
    assert factors(chain, "A") == [1, 1, 1, 1]


@pytest.mark.parametrize(("sold", "tolerance"), [(6, 0.01), (3, 0.03)])
def test_it_is_not_learnt_whether_the_planner_was_right_or_wrong(sold, tolerance):
    chain = shop(uplift(2, 21, 28, category="b"))
    week = [trade(range(21, 28), s, hours=[9, 12, 15, 18], A=sold, B=sold, C=3) for s in "st"]
    seen = chain.feed(*in_order(*week)).advance(28).observe("A")
    assert seen.baseline[0] == pytest.approx(12, rel=tolerance)
    last = chain.table("closed_days")[-6]
    assert (last["item_id"], last["units"], last["uplift"]) == ("A", 4 * sold, 2)


def test_it_is_a_term_of_its_own_in_the_draft():
    plain, raised = shop(model=True).draft("A"), shop(uplift(2, 22, 23), model=True).draft("A")
    assert raised["cover_demand"] == pytest.approx(2 * plain["cover_demand"], rel=0.01)
    assert raised["from_uplift"] == pytest.approx(plain["cover_demand"], rel=0.01)
    assert (plain["from_uplift"], raised["correction"]) == (0, plain["correction"])
