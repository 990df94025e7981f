import pytest

from tests.support.events import Shop, at, event, in_order, sale, trade


def recipe(item, when=None, store=None, **factors):
    ingredients = [{"item_id": name, "factor": factor} for name, factor in factors.items()]
    return event("item", when or at(0), store_id=store, item_id=item, ingredients=ingredients)


def stock(kind, when, item, quantity):
    return event("inventory", when, store_id="s", item_id=item, kind=kind, quantity=quantity)


def book(shop, item):
    return shop.shard.orders.inventory.position(shop.rows(item)).book[0]


def test_a_sale_uses_the_ingredients_of_recipes_within_recipes_and_of_packs():
    pack = event("item", at(0), item_id="P", sells_as="B", factor=6)
    shop = Shop(recipe("MENU", SANDWICH=2, P=1), recipe("SANDWICH", A=1, B=0.5), pack)
    shop.feed(sale(at(0, 9), MENU=1, SANDWICH=1, C=1))
    assert shop.daily_sales() == {("s", "A", 0): 3, ("s", "B", 0): 7.5, ("s", "C", 0): 1}


def test_the_latest_recipe_holds_whole_and_a_stores_own_wins():
    shop = Shop(recipe("R", at(0, 2), A=1), recipe("R", at(0, 1), B=1), recipe("R", store="t", C=2))
    shop.feed(recipe("R", store="u"), *(sale(at(0, 9), store, R=1) for store in "stu"))
    assert shop.daily_sales() == {("s", "A", 0): 1, ("t", "C", 0): 2, ("u", "R", 0): 1}


def test_a_made_item_is_never_ordered_and_its_waste_is_that_of_its_ingredients():
    counts = [stock("count", at(0, 7), item, 10) for item in "ABR"]
    shop = Shop(recipe("R", A=1, B=0.5), *counts, stock("waste", at(0, 20), "R", 4), model=True)
    assert (book(shop, "A"), book(shop, "B")) == (6, 8)
    assert shop.shard.recommend()["item_id"].to_list() == ["A", "B"]


def test_a_made_item_that_is_transferred_takes_its_ingredients_along():
    counts = [stock("count", at(0, 7), item, 10) for item in "AB"]
    shop = Shop(recipe("R", A=1, B=0.5), *counts, stock("transfer", at(0, 8), "R", -4))
    assert (book(shop, "A"), book(shop, "B")) == (6, 8)


@pytest.mark.parametrize(
    "recipes",
    [
        [recipe("R", S=1), recipe("S", R=1)],
        [recipe(name, **{f"{name}{n}": 1 for n in range(100)}) for name in ("R", "R0", "R1")],
    ],
)
def test_a_recipe_without_end_is_named(recipes):
    shop = Shop(*recipes, sale(at(0, 9), R=1), sale(at(0, 9), A=1))
    assert "recipe" in shop.table("dead_letters")[0]["reason"]
    assert shop.daily_sales() == {("s", "A", 0): 1}


def test_usage_is_demand_and_leaves_the_stock_but_is_no_sale():
    used = [stock("usage", at(day, 7), "A", 8) for day in range(15)]
    shop = Shop(*in_order(trade(range(14), A=1), used, [stock("count", at(13, 22), "A", 30)]))
    shop.advance(14, 8)
    assert shop.observe("A").baseline[0] == pytest.approx(20, rel=0.02)
    assert (book(shop, "A"), shop.daily_sales()["s", "A", 13]) == (22, 12)
    assert shop.table("store_health")[-1]["lines_today"] == 0
