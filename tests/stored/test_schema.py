"""What is stored does not depend on the code's names, and has room to grow."""

import json
from collections import Counter
from typing import get_args

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from shelfcast.models.core.clock import HISTORY_DAYS
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state import codes, migrations
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.stored import export_tables, restore_tables
from shelfcast.schemas import events, formats
from shelfcast.schemas.errors import ShelfcastError
from tests.stored.schema import SNAPSHOT, describe
from tests.support.events import Shop, at, event, parsed, sale


def saved_shop():
    count = event("inventory", at(0, 7), store_id="s", item_id="A", kind="count", quantity=100)
    item = event("item", at(0), item_id="A", case_size=6)
    shop = Shop(item, count, sale(at(0, 9), A=36, B=1))
    return {name: array.copy() for name, array in shop.shard.export().items()}


def restored(arrays):
    shop = Shop()
    shop.shard.restore(arrays)
    return shop


def test_the_schema_is_the_committed_one():
    """An addition needs only `python -m tests.stored.schema`. All else needs a migration too."""
    assert describe() == json.loads(SNAPSHOT.read_text())


def test_no_two_arrays_share_a_stored_name():
    tables = Shard().state.tables
    declared = sum(len(c.fields) or 1 for table in tables for c in table.declared.values())
    assert len({table.stored_as for table in tables}) == len(tables)
    assert len(export_tables(tables)) == declared + 1


def test_every_earlier_format_has_a_migration():
    assert sorted(migrations.MIGRATIONS) == list(range(1, formats.STATE.version))


@pytest.mark.parametrize(
    ("words", "numbers"),
    [
        (events.PromoType, codes.Promotion),
        (events.ItemStatus, codes.ItemStatus),
        (events.Weekday, codes.WeekdayBit),
    ],
)
def test_every_word_of_a_contract_has_a_code(words, numbers):
    assert set(get_args(words)) <= set(codes.by_name(numbers))


def test_renaming_and_reordering_in_the_code_changes_nothing():
    class Before(Columns):
        moved = Column("moved", np.int64)
        terms = Column("terms", np.float64, fill=np.nan, fields=("cost", "size"))

    class After(Columns):
        since_count = Column("moved", np.int64)
        values = Column("terms", np.float64, fill=np.nan, fields=("size", "new", "cost"))

    before, after = Before("stock"), After("stock")
    before.append(moved=[-36], terms=[[2.5, 6]])
    restore_tables([after], export_tables([before]))
    assert after.since_count.tolist() == [-36]
    np.testing.assert_equal(after.values, [[6, np.nan, 2.5]])


@pytest.mark.parametrize("per", [Per.STORE_ITEM, Per.STORE, Per.ITEM])
def test_a_table_that_the_checkpoint_lacks_opens_with_all_its_rows_and_grows(per):
    table = next(t.stored_as for t in Shard().state.tables if t.per == per)
    shop = restored({k: v for k, v in saved_shop().items() if not k.startswith(f"{table}.")})
    for _ in range(2):
        sizes = shop.shard.world.sizes()
        assert all(len(t) == sizes[t.per] for t in shop.shard.state.tables if t.per in sizes)
        shop.feed(sale(at(0, 10), "t", C=1))


def test_a_catalog_field_that_the_checkpoint_lacks_is_unstated():
    shop = restored({k: v for k, v in saved_shop().items() if not k.endswith(".department")})
    world, rows = shop.shard.world, shop.rows("A")
    assert np.isnan(world.catalog_field("department", rows))
    assert world.catalog_field("case_size", rows) == 6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"stock.shrunk": np.zeros(2)}, "unknown field stock.shrunk.*Upgrade"),
        ({"header.format": np.array([99])}, "format 99.*Upgrade"),
        ({"stock.moved": np.zeros((2, 3), np.int64)}, "holds stock.moved as"),
        ({"stock.moved": np.zeros(2, np.float32)}, "holds stock.moved as"),
    ],
)
def test_what_this_release_would_lose_is_refused(change, cause):
    with pytest.raises(ShelfcastError, match=cause):
        restored(saved_shop() | change)


def test_migrations_run_in_order_and_the_new_format_is_written(monkeypatch):
    arrays, now = saved_shop(), formats.STATE.version
    arrays["stock.old"] = arrays.pop("stock.moved")

    def rename(old, new):
        return lambda saved: {new if key == old else key: v for key, v in saved.items()}

    monkeypatch.setattr(formats, "STATE", formats.Format("The saved state", now + 2))
    monkeypatch.setitem(migrations.MIGRATIONS, now + 1, rename("stock.newer", "stock.moved"))
    monkeypatch.setitem(migrations.MIGRATIONS, now, rename("stock.old", "stock.newer"))
    shop = restored(arrays)
    assert shop.shard.orders.inventory.position(shop.rows("A")).book == 64
    assert shop.shard.export()["header.format"] == now + 2


def test_format_4s_display_history_keeps_the_rows_that_had_a_display():
    arrays = saved_shop() | {"header.format": np.array([4])}
    del arrays["display_history.key"]
    units = arrays["display_history.units"] = np.zeros((2, HISTORY_DAYS), np.float16)
    units[1, [1, 30]] = 12, 40
    displays = restored(arrays).shard.world.displays
    assert len(displays.history) == 1
    np.testing.assert_equal(displays.past(np.arange(2)), units)


def logged(tables):
    return Record.from_bytes(Record(Events(tables)).to_bytes()).events.tables


def test_a_logged_event_that_lacks_newer_fields_reads_as_if_they_were_absent():
    tables = parsed([event("item", at(0), item_id="A", case_size=6), sale(at(0, 9), A=2)]).tables
    short_lines = pl.col("lines").list.eval(
        pl.struct(pl.element().struct.field("item_id", "quantity"))
    )
    old = {
        "item": tables["item"].drop("unit_cost", "order_days"),
        "sale": tables["sale"].drop("till_id").with_columns(short_lines),
    }
    for kind, frame in logged(old).items():
        assert_frame_equal(frame, tables[kind])


def test_a_logged_field_or_type_of_a_newer_release_is_refused():
    sales = parsed([sale(at(0, 9), A=2)]).tables["sale"]
    longer_lines = pl.col("lines").list.eval(pl.element().struct.with_fields(tax=1))
    for tables, cause in [
        ({"sale": sales.with_columns(tip=1)}, "sale field tip"),
        ({"sale": sales.with_columns(longer_lines)}, "sale field lines.tax"),
        ({"refund": sales}, "type refund"),
    ]:
        with pytest.raises(ShelfcastError, match=f"unknown {cause}.*Upgrade"):
            logged(tables)


def test_every_part_of_the_state_gets_every_hook(monkeypatch):
    calls, hooks = Counter(), ("restored", "rows_added", "learn_day", "age_rows", "forget_old")
    shop = Shop()
    for hook in hooks:
        monkeypatch.setattr(shop.shard.orders, hook, lambda *_, h=hook: calls.update([h]))
    shop.shard.restore(saved_shop())
    shop.feed(sale(at(0, 10), C=1)).advance(1)
    assert calls == dict.fromkeys(hooks, 1)
