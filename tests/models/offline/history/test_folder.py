from datetime import UTC, date, datetime

import polars as pl
import pytest

from shelfcast.models.offline.history.folder import read_history, write_history
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import TABLES, History

HEADER = "date,store_id,item_id,units,price,promo\n"
CLEAN = HEADER + "2024-03-01,007,0042,1250.5,1.99,false\n2024-03-28,007,Crème,-2,,true\n"
ROWS = [
    (date(2024, 3, 1), "007", "0042", 1250.5, 1.99, False),
    (date(2024, 3, 28), "007", "Crème", -2.0, None, True),
]


@pytest.fixture
def read(tmp_path):
    def read_files(sales=None, toml=None, **tables):
        files = {f"{name}.csv": text for name, text in {"sales": sales, **tables}.items()}
        for name, text in {**files, "columns.toml": toml}.items():
            if text is not None:
                (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_history(tmp_path)

    return read_files


def rows_of(history):
    return history.sales.select(HEADER.strip().split(",")).rows()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Sales export\n\nMarch, all stores\n" + CLEAN.replace("false\n", "false\n\n,,,,,\n  \n"),
        "sep=;\nDate;Store ID;Item-Id;UNITS;Price;Promo\n"
        "01.03.2024;007;0042;1.250,5;1,99 €;Nein\n28.03.2024;007;Crème;2-;n/a;WAHR\n",
        HEADER + '3/1/24,007,"=""0042""","1,250.50",$1.99,0\n3/28/24,007,Crème,(2),,1\n',
        HEADER + "1 March 2024,007,0042,1 250.5,1.99,no\n28-MAR-24,007,Crème,\u22122,,Yes\n",
        HEADER + "20240301,007,0042,1.2505e3,1.99,F\n2024/3/28 00:00:00,007,Crème,-2,NULL,T\n",
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(read, text):
    assert rows_of(read(text)) == ROWS


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2024-02-30,1,a,1,,", r"row 5, column 'date': '2024-02-30' is not a date"),
        ("1970-01-01,1,a,1,,", r"row 5, column 'date'.*from 1990"),
        ("2024-03-02 10:00,1,a,1,,", r"row 5, column 'date'.*time of day"),
        ("2024-03-02,1,a,,,", r"row 5, column 'units': an empty cell"),
        ("2024-03-02,1,a,lots,,", r"row 5, column 'units': 'lots' is not a number"),
        ("2024-03-02,1,a,1e999,,", r"row 5, column 'units'.*1,000,000"),
        ("2024-03-02,1,a,1,-1,", r"row 5, column 'price'.*from 0"),
        ("2024-03-02,1,a,1,,maybe", r"row 5, column 'promo': 'maybe'"),
        ("2024-03-02,1,4.01E+12,1,,", r"row 5, column 'item_id'.*spreadsheet"),
        (f"2024-03-02,1,{'x' * 129},1,,", r"row 5, column 'item_id'.*128"),
        ("2024-03-01,007,0042,1,,", r"row 5.*repeats the date, store_id, item_id of row 2"),
        ("2024-03-02,1,a,1,5,,", r"row 5 has 7 cells"),
        ('2024-03-02,1,a,1,,"true\n2024-03-03,1,a,1,,\n', r"row 5: a quote"),
    ],
)
def test_a_bad_row_is_named(read, row, message):
    with pytest.raises(ShelfcastError, match=rf"sales\.csv, {message}"):
        read(f"{CLEAN} \n{row}")


@pytest.mark.parametrize(
    ("text", "setting", "column", "value"),
    [
        (HEADER + "01/02/2024,1,a,1,,", 'date_order = "mdy"', "date", date(2024, 1, 2)),
        (HEADER + "28/03/24,1,a,1,,", 'date_order = "dmy"', "date", date(2024, 3, 28)),
        (HEADER + '2024-03-01,1,a,"1,234",,', 'decimal = ","', "units", 1.234),
        ("date;store_id;item_id;units\n2024-03-01;1;a;1.234", 'decimal = ","', "units", 1234),
        (CLEAN.encode("cp1252"), 'encoding = "cp1252"', "item_id", "Crème"),
        (CLEAN.encode("utf-16-le"), 'encoding = "utf-16-le"', "item_id", "Crème"),
    ],
)
def test_a_doubtful_file_is_refused_until_its_format_is_named(read, text, setting, column, value):
    with pytest.raises(ShelfcastError, match=setting.split()[0]):
        read(text)
    assert read(text, toml=f"[format]\n{setting}").sales[column][-1] == value


def test_a_retailers_own_names(read):
    toml = '[sales]\nfile = "ventes.csv"\ndate = "Jour"\nunits = "Qté vendue"'
    text = CLEAN.replace("date", "JOUR").replace("units", "Qté vendue")
    assert rows_of(read(ventes=text, toml=toml)) == ROWS


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[sale]\nunits = "Qty"', r"\[sale\] is not one of"),
        ('[sales]\nQty = "units"', "has no column 'Qty'"),
        ('[sales]\nprice = "Prix"', "has no column 'Prix'"),
        ('[format]\nencoding = "klingon"', "format.encoding"),
        ("[sales", "not valid TOML"),
    ],
)
def test_a_wrong_columns_file_is_refused(read, toml, message):
    with pytest.raises(ShelfcastError, match=message):
        read(CLEAN, toml=toml)


def test_times_with_a_zone_move_to_the_stores_clock(read):
    times = ["2024-06-30T22:30:00Z", "2024-07-01 01:30+03:00", "2024-07-01 12:30:00.25 AM"]
    lines = "ts,store_id,item_id,quantity\n" + "".join(f"{ts},1,a,1\n" for ts in times)
    history = read(lines=lines, stores="store_id,time_zone\n1,Europe/Paris")
    half_past = datetime(2024, 7, 1, 0, 30)
    assert history.lines["ts"].to_list() == [half_past] * 2 + [
        half_past.replace(microsecond=250_000)
    ]


def test_the_catalog_has_the_bounds_of_its_events(read):
    items = 'item_id,order_days,case_size,Brand Name\na,"Mon, Thursday",6,Acme\n'
    row = read(CLEAN, items=items).items.row(0, named=True)
    assert (row["order_days"], row["case_size"], row["brand_name"]) == (["mon", "thu"], 6, "Acme")
    for column, value in [("lead_time_days", "1.5"), ("order_days", "never"), ("status", "gone")]:
        with pytest.raises(ShelfcastError, match=f"items.csv, row 2, column '{column}'"):
            read(items=f"item_id,{column}\na,{value}")
    with pytest.raises(ShelfcastError, match=r"stores\.csv, row 2.*IANA"):
        read(stores="store_id,time_zone\n1,Paris")


def test_parquet_of_other_types(tmp_path):
    pl.DataFrame(
        {
            "Date": [datetime(2024, 3, 1)],
            "store_id": [7],
            "item_id": [42.0],
            "units": pl.Series([0.1], dtype=pl.Float32),
            "price": [float("nan")],
            "promo": [1],
        }
    ).write_parquet(tmp_path / "Sales.parquet")
    assert rows_of(read_history(tmp_path)) == [(date(2024, 3, 1), "7", "42", 0.1, None, True)]


def test_weekly_history_is_refused_by_name(read, tmp_path):
    weeks = HEADER + "".join(f"2024-03-{day:02},1,a,5,,\n" for day in (1, 8, 15, 29))
    with pytest.raises(ShelfcastError, match=r"weekly.*plan"):
        read(weeks)
    assert read_history(tmp_path, allow_weekly=True).weekly


def test_a_table_that_would_be_passed_over_is_refused(read, tmp_path):
    (tmp_path / "items.xlsx").touch()
    with pytest.raises(ShelfcastError, match=r"items\.xlsx"):
        read(CLEAN)
    (tmp_path / "sales.parquet").touch()
    (tmp_path / "items.xlsx").unlink()
    with pytest.raises(ShelfcastError, match="both"):
        read()


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_what_is_written_reads_back(tmp_path, file_format):
    line = {"ts": datetime(2024, 10, 27, 2, 30), "store_id": "1", "item_id": "01", "quantity": 1.5}
    history = History(
        lines=pl.DataFrame([line | {"ts_utc": datetime(2024, 10, 27, 1, 30, tzinfo=UTC)}]),
        stores=pl.DataFrame({"store_id": ["1"], "time_zone": ["Europe/Paris"]}),
        items=pl.DataFrame(
            {"item_id": ["01"], "name": ['a "b",\nc'], "order_days": [["mon", "fri"]]}
        ),
    )
    write_history(history, tmp_path, file_format)
    again = read_history(tmp_path)
    for name in TABLES:
        assert getattr(again, name).rows() == getattr(history, name).rows()
