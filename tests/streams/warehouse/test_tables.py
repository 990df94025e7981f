from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfcast.schemas.outputs import OUTPUT_TABLES
from tests.support.warehouse import NOON, TODAY, empty, frame_of, select, store


@pytest.mark.parametrize("table", OUTPUT_TABLES)
def test_every_output_comes_back_once_and_whole(warehouse, table):
    frame = frame_of(table, {})
    warehouse.insert(table, frame)
    warehouse.insert(table, frame)
    frame = frame.drop("version") if table == "daily_sales" else frame
    stored = warehouse.frame(f"SELECT {', '.join(frame.columns)} FROM {table}")
    assert stored.cast(frame.schema).to_dicts() == frame.to_dicts()


@settings(derandomize=True, max_examples=8, deadline=None)
@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 6)), min_size=1, max_size=5),
        min_size=1,
        max_size=4,
    )
)
def test_repeated_and_reordered_inserts_leave_the_highest_version(migrated, batches):
    empty(migrated)
    for batch in batches:
        rows = [{"item_id": item, "version": version, "units": -version} for item, version in batch]
        store(migrated, "daily_sales", *rows)
        store(migrated, "recommendations", *rows)
    published = sorted({pair for batch in batches for pair in batch})
    highest = sorted(dict(published).items())
    for name in ("daily_sales", "latest_recommendations"):
        assert select(migrated, f"SELECT item_id, -units FROM {name} ORDER BY 1") == highest
    assert (
        select(migrated, "SELECT item_id, version FROM recommendations ORDER BY 1, 2") == published
    )


def test_a_filter_does_not_bring_back_a_replaced_row(warehouse):
    warehouse.execute("SYSTEM STOP MERGES")
    earlier = NOON - timedelta(hours=1)
    store(warehouse, "recommendations", {"version": 2, "hold": False})
    store(warehouse, "recommendations", {"version": 1, "hold": True})
    store(warehouse, "items", {"name": "new"}, {"name": "old", "updated_at": earlier, "version": 9})
    store(warehouse, "overrides", {"cases": 1}, {"cases": 7, "occurred_at": earlier, "version": 9})
    assert select(warehouse, "SELECT * FROM latest_recommendations WHERE hold") == []
    assert select(warehouse, "SELECT * FROM items WHERE name = 'old'") == []
    assert select(warehouse, "SELECT * FROM overrides WHERE cases = 7") == []
    warehouse.execute("SYSTEM START MERGES")


def test_a_final_order_stays_when_the_next_draft_replaces_it(warehouse):
    final = {"order_id": "one", "version": 1, "final": True}
    draft = {"order_id": "two", "version": 2, "delivery_date": TODAY + timedelta(1)}
    store(warehouse, "recommendations", final, draft)
    store(warehouse, "recommendations", final)
    assert select(warehouse, "SELECT order_id FROM final_orders") == [("one",)]
    assert select(warehouse, "SELECT order_id FROM latest_recommendations") == [("two",)]


def test_one_insert_may_span_a_decade(warehouse):
    days = [date(year, month, 1) for year in range(1991, 2001) for month in range(1, 13)]
    store(warehouse, "daily_sales", *({"day": day, "units": 1} for day in days))
    assert select(warehouse, "SELECT sum(units) FROM daily_sales") == [(120,)]


def test_retention_spares_a_replay_of_old_data(warehouse):
    long_ago = datetime(1995, 1, 1, tzinfo=UTC)
    old = {"as_of": long_ago, "order_by": long_ago, "delivery_date": long_ago.date(), "final": True}
    store(warehouse, "recommendations", old)
    store(warehouse, "alerts", {"at": long_ago})
    for table in ("recommendations", "latest_recommendations", "final_orders", "alerts"):
        warehouse.execute(f"OPTIMIZE TABLE stored_{table} FINAL")
        assert select(warehouse, f"SELECT count() FROM {table}") == [(1,)]


def test_old_versions_expire_but_not_the_latest_or_a_final(warehouse):
    for table in ("recommendations", "latest_recommendations", "final_orders"):
        warehouse.execute(
            f"INSERT INTO stored_{table} (item_id, final, stored_at) "
            "SETTINGS insert_allow_materialized_columns = 1 VALUES ('a', true, '2020-01-01')"
        )
        warehouse.execute(f"OPTIMIZE TABLE stored_{table} FINAL")
        kept = table != "recommendations"
        assert select(warehouse, f"SELECT count() FROM {table}") == [(kept,)]


def test_a_payload_keeps_its_bytes(warehouse):
    store(warehouse, "dead_letters", {"payload": b"\xff\x00{'"})
    assert warehouse.query("SELECT payload FROM dead_letters", "RawBLOB") == b"\xff\x00{'"


def test_a_column_from_a_newer_writer_is_reported_and_the_rest_is_stored(warehouse, caplog):
    warehouse.insert("daily_sales", frame_of("daily_sales", {"units": 3}).with_columns(novel=1))
    assert select(warehouse, "SELECT units FROM daily_sales") == [(3,)]
    assert "daily_sales.novel" in caplog.text
