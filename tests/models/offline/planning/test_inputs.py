"""Packs, empty shelves and rows for every store."""

from datetime import date, datetime, timedelta

import polars as pl
import pytest

from shelfcast.models.offline.planning.periods import past_promotions, read_periods
from shelfcast.models.offline.planning.planner import plan_promotions
from shelfcast.models.offline.planning.promotions import read_promotions
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History

FIRST = date(2024, 1, 1)


def sold(item, units, promoted=(), store="1", step=1):
    rows = [
        (FIRST + timedelta(day * step), store, item, float(count), day in promoted)
        for day, count in enumerate(units)
        if count is not None
    ]
    return pl.DataFrame(rows, ["date", "store_id", "item_id", "units", "promo"], orient="row")


def test_packs_count_as_their_item_unless_they_are_planned_themselves():
    sales = pl.concat([sold("can", [2, None]), sold("six", [1, 1]), sold("tray", [0, 1])])
    items = pl.DataFrame({"item_id": ["six", "tray"], "sells_as": ["can", "six"], "factor": [6, 4]})
    history = History(sales, items=items)
    assert read_periods(history).select("item_id", "units").rows() == [("can", 8), ("can", 30)]
    apart = read_periods(history, ["six"]).group_by("item_id").agg(pl.sum("units"))
    assert dict(apart.rows()) == {"can": 2, "six": 6}


def test_a_listed_pack_counts_for_its_item_in_the_promotions_that_it_has_no_part_in(tmp_path):
    promoted = [day for day in range(420) if day // 7 % 4 == 1]
    units = [30 if day in promoted else 10 for day in range(420)]
    items = pl.DataFrame({"item_id": ["six"], "sells_as": ["can"], "factor": [6]})
    history = History(pl.concat(sold(i, units, promoted) for i in ("can", "six")), items=items)
    april, may = "2025-04-07,2025-04-14,1", "2025-05-05,2025-05-12,1"
    text = f"item_id,start,end,price\nsix,{april}\ncan,{may}\ncan,{april}"
    (tmp_path / "list.csv").write_text(text)
    rows, _ = read_promotions(tmp_path / "list.csv", tmp_path, history)
    found = plan_promotions(history, rows, 28).quantities["p50"].to_list()
    assert found == pytest.approx([210, 7 * 210, 210], rel=0.1)


def recipe(item, store=None, **parts):
    lines = [{"item_id": name, "factor": float(factor)} for name, factor in parts.items()]
    return {"item_id": item, "store_id": store, "ingredients": lines}


def pack(item, single, factor):
    return {"item_id": item, "sells_as": single, "factor": factor}


def units_of(history, planned=(), store="1"):
    periods = read_periods(history, planned).filter(store_id=store)
    return dict(periods.group_by("item_id").agg(pl.sum("units")).rows())


def test_recipes_count_for_their_ingredients_through_packs_and_other_recipes():
    items = [
        recipe("sandwich", roll=1, ham=0.5),
        recipe("sandwich", store="2"),
        recipe("platter", four=2, sandwich=3),
        recipe("loop", loop=1, ham=1),
        pack("four", "roll", 4),
        pack("pair", "sandwich", 2),
    ]
    counts = {"sandwich": 5, "pair": 2, "platter": 1, "roll": 7, "loop": 1}
    sales = pl.concat(sold(item, [n], store=store) for item, n in counts.items() for store in "12")
    history = History(sales, items=pl.DataFrame(items))
    made = {"sandwich": 9, "platter": 1, "loop": 1}
    assert units_of(history) == made | {"roll": 7 + 9 + 8 + 3, "ham": 6}
    assert units_of(history, store="2") == made | {"sandwich": 12, "roll": 7 + 8}
    # Nobody orders a recipe, so its own row takes nothing from its ingredients.
    assert units_of(history, ["sandwich", "pair"]).items() >= {"roll": 27, "ham": 6}.items()
    assert units_of(history, ["four"]).items() >= {"roll": 19, "four": 2}.items()


def test_an_ingredients_markdown_stays_out_and_its_own_offers_say_when_it_is_promoted():
    own = sold("roll", [1, 1, 1, None], [0]).with_columns(
        promo_type=pl.Series([None, "markdown", None])
    )
    sales = pl.concat([own, sold("sandwich", [5] * 4, [2, 3])], how="diagonal")
    periods = read_periods(History(sales, items=pl.DataFrame([recipe("sandwich", roll=1)])))
    found = periods.filter(item_id="roll").select("units", "promoted").rows()
    assert found == [(6, True), (6, False), (5, False)]


def test_an_ingredient_that_sells_only_through_a_recipe_is_planned_with_its_lift(tmp_path):
    promoted = [day for day in range(420) if day // 7 % 4 == 1]
    units = [30 if day in promoted else 10 for day in range(420)]
    items = pl.DataFrame([recipe("sandwich", roll=2)])
    history = History(sold("sandwich", units, promoted), items=items)
    april = "2025-04-07,2025-04-14,1"
    (tmp_path / "list.csv").write_text(f"item_id,start,end,price\nroll,{april}\nsandwich,{april}")
    rows, _ = read_promotions(tmp_path / "list.csv", tmp_path, history)
    found = plan_promotions(history, rows, 28).quantities["p50"].to_list()
    assert found == pytest.approx([420, 210], rel=0.1)


@pytest.mark.parametrize("end", [datetime(2024, 1, 7), None])
@pytest.mark.parametrize("empty_day", [0, None])
def test_a_promotion_that_sold_out_teaches_its_demand(end, empty_day):
    units = [10, 10, 10, 40, 20, empty_day, 40, 10]
    sales = pl.concat([sold("a", units, range(3, 7)), sold("other", [1] * 8)])
    out = {"store_id": "1", "item_id": "a", "start": datetime(2024, 1, 5, 14), "end": end}
    periods = read_periods(History(sales, stockouts=pl.DataFrame([out, out])))
    assert past_promotions(periods, 14, 1)["units"].to_list() == [160]
    assert periods.filter(item_id="a", promoted=False)["units"].to_list() == [10] * 4


def test_an_empty_shelf_in_weekly_history():
    out = {
        "store_id": "1",
        "item_id": "a",
        "start": datetime(2024, 1, 15),
        "end": datetime(2024, 1, 18),
    }
    history = History(
        sold("a", [70, 70, 40, 70], step=7), stockouts=pl.DataFrame([out]), weekly=True
    )
    assert read_periods(history)["units"].to_list() == pytest.approx([70] * 4)


def test_rows_for_every_store(tmp_path):
    open_stores = [sold("a", [1] * 70, store=store) for store in "12"]
    history = History(pl.concat([*open_stores, sold("a", [1], store="closed")]))

    def stores_and_prices(text):
        (tmp_path / "list.csv").write_text(text)
        rows, _ = read_promotions(tmp_path / "list.csv", tmp_path, history)
        return rows.select("store_id", "price").rows()

    header, week = "item_id,start,end,price", "a,2024-06-03,2024-06-10"
    assert stores_and_prices(f"{header}\n{week},2") == [("1", 2), ("2", 2)]
    for word in ("", "*", "All"):
        text = f"{header},store_id\n{week},2,{word}\n{week},3,1"
        assert stores_and_prices(text) == [("2", 2), ("1", 3)]
    with pytest.raises(ShelfcastError, match=r"no column 'store_id'.*branch"):
        stores_and_prices(f"{header},Branch\n{week},2,1")


def test_a_stores_own_rows_win_on_the_days_that_they_cover(tmp_path):
    history = History(pl.concat(sold("a", [1] * 70, store=store) for store in "12"))
    listed = [("*", 3, 17), ("1", 12, 14), ("1", 1, 5), ("1", 14, 15), ("2", 17, 20)]
    lines = (f"{store},a,2024-06-{start:02},2024-06-{end:02},1" for store, start, end in listed)
    (tmp_path / "list.csv").write_text("\n".join(["store_id,item_id,start,end,price", *lines]))
    rows, _ = read_promotions(tmp_path / "list.csv", tmp_path, history)
    found = rows.select("store_id", pl.col("start", "end").dt.day()).rows()
    assert found == [("1", 5, 12), ("1", 15, 17), ("2", 3, 17), *listed[1:]]


def test_own_rows_that_overlap_are_refused_without_blaming_the_row_for_every_store(tmp_path):
    listed = [("*", 1, 30), ("1", 5, 20), ("1", 7, 10)]
    lines = (f"{store},a,2024-06-{start:02},2024-06-{end:02},1" for store, start, end in listed)
    (tmp_path / "list.csv").write_text("\n".join(["store_id,item_id,start,end,price", *lines]))
    with pytest.raises(ShelfcastError, match=r"2024-06-07.*lies within another"):
        read_promotions(tmp_path / "list.csv", tmp_path, History(sold("a", [1] * 70, store="1")))
