"""Any file is refused with a message or becomes events that a feed would accept."""

import tempfile
from datetime import date, datetime, timedelta
from pathlib import Path

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from shelfcast.models.offline.history.events import history_events
from shelfcast.models.offline.history.folder import read_history
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.events import EVENT_TYPES

FILES = {
    "sales": "date,store_id,item_id,units,price,promo_type,display_capacity,announced_at\n"
    "2024-03-01,1,a,3,1.5,discount,20,2024-02-01 10:00\n2024-03-02,1,a,0,2,,,\n",
    "lines": "ts,store_id,item_id,quantity,basket_id,amount\n2024-03-03T10:00:00Z,1,a,1,7,2.5\n",
    "items": "item_id,name,order_days,order_cutoff,min_cases\na,Milk,mon thu,14:00,1\n",
    "stores": "store_id,time_zone,country\n1,Europe/Paris,FR\n",
    "calendar": "date,holiday,closed\n2024-03-02,Carnival,no\n",
    "stockouts": "store_id,item_id,start,end\n1,a,2024-03-01 10:00,2024-03-02\n",
}
CONTRACTS = {kind: TypeAdapter(contract) for kind, contract in EVENT_TYPES.items()}
SCRAPS = [b"", b'"', b",", b";", b"\n", b"\r", b"\0", b"\xff", b"e999", b"-", b"9" * 40, b"x" * 600]
CELLS = [
    "",
    "-0",
    "1e30",
    "inf",
    "2099-12-31 23:59-12",
    "0001-01-01",
    "1/2/3",
    "$",
    "()",
    "٣",
    "[]",
]
COLUMNS = [
    pl.Series([None]),
    pl.Series([True]),
    pl.Series([2**63 - 1]),
    pl.Series([float("inf")]),
    pl.Series([b"\xff"]),
    pl.Series([[1]]),
    pl.Series([{"a": 1}]),
    pl.Series([timedelta(1)]),
    pl.Series([date(9999, 1, 1)]),
    pl.Series([2**31 - 1], dtype=pl.Int32).cast(pl.Date),
    pl.Series([datetime(2024, 3, 1)]).dt.replace_time_zone("Asia/Kathmandu"),
    pl.Series([datetime(2024, 3, 1, 14)]).dt.time(),
    pl.Series(["1.5"]).cast(pl.Decimal(9, 2)),
    pl.Series(["a"], dtype=pl.Categorical),
]
fuzz = settings(derandomize=True, deadline=None, max_examples=50)
tables = st.sampled_from(sorted(FILES))


def refused_or_valid(table, file_name, write):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if table not in ("sales", "lines"):
            (folder / "sales.csv").write_text(FILES["sales"])
        write(folder / file_name)
        try:
            history = read_history(folder)
        except ShelfcastError as error:
            assert name in str(error)
            return
    for batch in history_events(history):
        for kind, message in batch.json_lines().select("type", "json").rows():
            CONTRACTS[kind].validate_json(message)


@fuzz
@given(
    tables,
    st.lists(
        st.tuples(st.integers(0, 160), st.integers(0, 9), st.sampled_from(SCRAPS)), max_size=3
    ),
)
def test_damaged_bytes(table, edits):
    data = FILES[table].encode()
    for place, length, scrap in edits:
        place %= len(data) + 1
        data = data[:place] + scrap + data[place + length :]
    refused_or_valid(table, f"{table}.csv", lambda path: path.write_bytes(data))


@fuzz
@given(tables, st.integers(0, 7), st.sampled_from(CELLS) | st.text(max_size=8))
def test_any_text_in_any_cell(table, column, text):
    frame = pl.read_csv(FILES[table].encode(), infer_schema=False)
    frame[0, column % frame.width] = text
    refused_or_valid(table, f"{table}.csv", frame.write_csv)


@fuzz
@given(tables, st.integers(0, 7), st.integers(0, len(COLUMNS) - 1))
def test_any_parquet_type_in_any_column(table, column, which):
    frame = pl.read_csv(FILES[table].encode(), infer_schema=False).head(1)
    frame = frame.with_columns(COLUMNS[which].alias(frame.columns[column % frame.width]))
    refused_or_valid(table, f"{table}.parquet", frame.write_parquet)
