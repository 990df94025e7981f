"""Files as tills, ERP systems and spreadsheets write them."""

import zipfile
from datetime import date, datetime, time

import openpyxl
import polars as pl
import pytest

from shelfcast.models.offline.history import folder, text_file
from shelfcast.models.offline.history.events import history_events
from shelfcast.models.offline.history.folder import read_history, write_history
from shelfcast.schemas.errors import ShelfcastError

SALES = "date,store_id,item_id,units\n2024-03-01,1,a,2\n2024-03-02,1,a,3\n"
LINES = "ts,store_id,item_id,name,quantity\n"


@pytest.fixture
def read(tmp_path):
    def read_files(toml="", **tables):
        (tmp_path / "columns.toml").write_text(toml)
        for name, text in tables.items():
            (tmp_path / f"{name}.csv").write_bytes(
                text if isinstance(text, bytes) else text.encode()
            )
        return read_history(tmp_path)

    return read_files


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("last_column", [False, True])
@pytest.mark.parametrize("closed", [False, True])
def test_a_stray_quote_swallows_no_rows(read, last_column, closed):
    rows = [["ts", "store_id", "item_id", "name", "quantity"]]
    names = ["Tea", '"Finest ham', "Rye", 'Tin 9"' if closed else "Tin", "Oats"]
    rows += [["2024-03-01 10:00", "1", str(n), name, "1"] for n, name in enumerate(names)]
    text = "\n".join(",".join([*r[:3], r[4], r[3]] if last_column else r) for r in rows)
    with pytest.raises(ShelfcastError, match=r"row 3\b.*quote"):
        read(lines=text)


@pytest.mark.parametrize("piece", [1, 40, 10_000])
def test_pieces_cut_no_cell_and_share_their_spelling(read, monkeypatch, piece):
    monkeypatch.setattr(text_file, "PIECE_CHARACTERS", piece)
    text = (
        "date;store_id;item_id;note;units\r\n01/02/2024;1;a;;1.250\r\n\r\n"
        '02/02/2024;1;a;"two\r\n""short""\r\nlines";2\r\n'
        '13/02/2024;1;a;9" tin;0,5\r\nTotal;1.252,5\r\n'
    )
    assert read(sales=text).sales.select(pl.col("date").dt.ordinal_day(), "units").rows() == [
        (32, 1250),
        (33, 2),
        (44, 0.5),
    ]
    with pytest.raises(ShelfcastError, match=r"row 5.*repeats.*row 2"):
        read(sales=text.replace("13/02", "01/02"), toml='[sales]\ndate_order = "dmy"')


@pytest.mark.parametrize("last", ["Total,,,5", ",,Summe:,5", ",,,5", "Grand Total,5", "*,,,5\n,,,"])
def test_a_last_row_of_totals_is_left_out(read, last):
    assert read(sales=SALES + last).sales["units"].to_list() == [2, 3]


@pytest.mark.parametrize("rows", ["2024-03-02,1,Total,3", ",1,a,5", "Total,,,5\n2024-03-03,1,a,1"])
def test_other_sums_and_broken_rows_are_refused(read, rows):
    with pytest.raises(ShelfcastError, match="row 4"):
        read(sales=SALES + rows)


def test_an_item_named_total_stays(read):
    assert read(sales=SALES, items="name,item_id\nTotal,a").items["name"].to_list() == ["Total"]


def test_a_spreadsheets_numbers_for_dates(read):
    history = read(
        lines=LINES + "45352.75,1,a,,1\n45352.000694444,1,a,,1",
        sales=SALES.replace("2024-03-01", "45352"),
    )
    assert history.sales["date"][0] == date(2024, 3, 1)
    assert history.lines["ts"].to_list() == [datetime(2024, 3, 1, 18), datetime(2024, 3, 1, 0, 1)]


def test_lines_without_a_time_of_day(read):
    timed = "Day,Uhrzeit,store_id,item_id,quantity\n2024-03-01,17:05,1,a,2\n"
    with pytest.raises(ShelfcastError, match=r'ts = \["Day", "Uhrzeit"\]'):
        read('[lines]\nts = "Day"', lines=timed)
    assert read('[lines]\nts = ["Day", "Uhrzeit"]').lines["ts"][0] == datetime(2024, 3, 1, 17, 5)
    *_, batch = history_events(read(lines=LINES + "2024-03-01,1,a,,2\n" * 2))
    assert batch.tables["sale"].select("day_total", pl.col("lines").list.len()).rows() == [
        (True, 2)
    ]


def test_a_local_offset_needs_its_stores_zone(read):
    with pytest.raises(ShelfcastError, match="time_zone"):
        read(lines=LINES + "2024-03-01T20:00-08:00,1,a,,1")
    history = read(stores="store_id,time_zone\n1,America/Vancouver")
    assert history.lines["ts"][0] == datetime(2024, 3, 1, 20)


@pytest.mark.parametrize("section", ["format", "sales"])
def test_files_in_different_encodings(read, section):
    sales, items = SALES.replace(",a,", ",Müsli,").encode("cp1252"), "item_id\nMüsli"
    with pytest.raises(ShelfcastError, match=r"\[sales\] encoding"):
        read(sales=sales, items=items)
    history = read(f'[{section}]\nencoding = "cp1252"')
    assert history.sales["item_id"][0] == history.items["item_id"][0] == "Müsli"


def test_an_apostrophe_that_guards_a_cell(read):
    items = read(sales=SALES, items="item_id,name,case_size\n'007,'t Hoekje,'6\n's1','=)  ,").items
    assert items.select("item_id", "name", "case_size").rows() == [
        ("007", "'t Hoekje", 6),
        ("s1", "=)", None),
    ]


def test_rules_make_columns(read):
    toml = """
    never_ordered = ["BAG*"]
    barcodes = ["21IIIWWWW", "22IIIPPPP"]
    [sales]
    where = "Type <> 'staff'"
    date = { from = "Day", format = "%d%m%y" }
    store_id = { value = "shop" }
    item_id = "EAN"
    units = { sql = "CASE Type WHEN 'refund' THEN -Qty ELSE Qty END" }
    revenue = { from = "Cents", scale = 0.01 }
    promo = { from = "Type", map = { deal = true }, default = false }
    """
    rows = ["5;2,5;500;deal", "6;1;99;refund", "7;1;1;staff", "BAG2;1;10;sale"]
    rows += ["211230500;2;400;sale", "211230250;1;100;sale", "221230100;1;100;sale"]
    text = "Day;EAN;Qty;Cents;Type;unit_price\n" + "".join(f"010324;{row};4\n" for row in rows)
    sales = read(toml, sales=text).sales
    assert sales.select("date", "store_id").unique().rows() == [(date(2024, 3, 1), "shop")]
    assert sales.select("item_id", "units", "price", "promo").rows() == [
        ("5", 2.5, 2, True),
        ("6", -1, None, False),
        ("123", 1.5, 4, False),
    ]
    with pytest.raises(ShelfcastError, match=r"row 8.*unit_price"):
        read(toml, sales=text.replace("unit_price", "other"))


def test_lists_of_records_in_a_cell(read, tmp_path):
    items = (
        "item_id,schedule,ingredients,listed_to\n"
        "a,Saturday 11:00 2; mon 9:30 1,rye flour 0.5,31.12.9999\n"
        'b,[],"[{""item_id"": ""a"", ""factor"": 2}]",\nc,,,'
    )
    first = read(sales=SALES, items=items).items
    assert first["schedule"].list.len().to_list() == [2, 0, None]
    assert first["schedule"][0][0] == {"order_day": "sat", "cutoff": "11:00", "lead_time_days": 2}
    assert first["ingredients"][0][0] == {"item_id": "rye flour", "factor": 0.5}
    for file_format in ("csv", "parquet"):
        write_history(read_history(tmp_path), tmp_path / file_format, file_format)
        assert read_history(tmp_path / file_format).items.equals(first)
    with pytest.raises(ShelfcastError, match=r"row 2, column 'schedule'.*cutoff"):
        read(items=items.replace("9:30", "soon"))


def test_a_workbook(read, tmp_path):
    rows = [["Receipts"], [], ["Date", "Time", "store_id", "item_id", "quantity"]]
    rows += [
        [date(2024, 3, 1), time(9, 5), 7, 42, 1.125],
        [date(2024, 3, 1), "10:00", 7, 4001234567891, "2,5"],
    ]
    book = workbook(
        tmp_path / "lines.xlsx", Notes=[["By Ann"]], March=[*rows, ["Total", None, None, None, 3.6]]
    )
    book["March"]["D4"].number_format = "0000"
    book.save(tmp_path / "lines.xlsx")
    toml = '[lines]\ndecimal = ","\nts = ["Date", "Time"]\n'
    assert read(toml).lines.select(pl.col("ts").dt.hour(), "item_id", "quantity").rows() == [
        (9, "0042", 1.125),
        (10, "4001234567891", 2.5),
    ]
    with pytest.raises(ShelfcastError, match="decimal mark"):
        read(toml.replace('decimal = ","', ""))
    workbook(tmp_path / "lines.xlsx", March=rows, April=[*rows[:4], [*rows[4][:4], "#DIV/0!"]])
    with pytest.raises(ShelfcastError, match="March, April"):
        read(toml)
    with pytest.raises(ShelfcastError, match=r"row 5.*#DIV/0!"):
        read(toml + 'sheet = "April"')


def test_a_country_by_any_of_its_names(read):
    names = ["de", "United Kingdom", "FRA", "de-by", "uk", ""]
    stores = "store_id,country\n" + "".join(f"{n},{name}\n" for n, name in enumerate(names))
    found = read(sales=SALES, stores=stores).stores["country"]
    assert found.to_list() == ["DE", "GB", "FR", "DE-BY", "GB", None]
    for name in ("Frankreich", "DE-XX"):
        with pytest.raises(ShelfcastError, match="row 2, column 'country'"):
            read(stores=f"store_id,country\n1,{name}")


def test_a_workbook_that_is_broken_or_unpacks_too_far(tmp_path, monkeypatch):
    path = tmp_path / "sales.xlsx"
    workbook(path, Sheet=[line.split(",") for line in SALES.splitlines()])
    with zipfile.ZipFile(path) as whole:
        parts = {name: whole.read(name) for name in whole.namelist()}
    with zipfile.ZipFile(path, "w") as cut_short:
        for name, data in parts.items():
            cut_short.writestr(name, data[:-150] if "worksheets/" in name else data)
    with pytest.raises(ShelfcastError, match="not a readable workbook"):
        read_history(tmp_path)
    monkeypatch.setattr("shelfcast.models.offline.history.workbook.MAX_HELD_BYTES", 1_000)
    with pytest.raises(ShelfcastError, match="too large"):
        read_history(tmp_path)


def test_quotes_after_a_space_are_no_part_of_an_id(read):
    assert read(sales=SALES, items='name, item_id\n"x", "a"\n').items["item_id"].to_list() == ["a"]


def test_invisible_marks_are_no_part_of_an_id(read):
    sales = read(sales=SALES + "2024-03-03,\u202a1\u202c,a\u200b,2\n").sales
    assert sales["store_id", "item_id"].unique().rows() == [("1", "a")]


@pytest.mark.parametrize("word", ["NULL", "\\N", "NA", "#N/A", "-"])
def test_a_word_for_no_value_names_no_supplier_and_no_other_item(read, word):
    items = read(sales=SALES, items=f"item_id,sells_as,supplier_id\na,{word},{word}\n").items
    assert items["sells_as", "supplier_id"].rows() == [(None, None)]


@pytest.mark.parametrize(
    ("item", "why"),
    [
        ("NULL", "a value is needed"),
        ("#REF!", "spreadsheet's error"),
        ("CrÃ¨me", "another encoding"),
        ("a Total", "count twice"),
        ("Total for a", "count twice"),
    ],
)
def test_what_an_export_left_in_place_of_an_id_is_refused(read, item, why):
    with pytest.raises(ShelfcastError, match=f"row 4.*{why}"):
        read(sales=SALES + f"2024-03-02,1,{item},5\n")


def test_ids_may_resemble_totals_and_empty_values(read):
    sales = read(sales=SALES + "2024-03-02,NA,Paste Total,5\n2024-03-02,SÃO,Total 0%,5\n").sales
    assert sales.height == 4


def test_a_last_row_of_totals_may_say_more(read):
    assert read(sales=SALES + "Total (2 rows),,,5\n").sales["units"].sum() == 5


def test_utf16_is_known_by_its_mark_whatever_the_other_files_are(read):
    history = read('[format]\nencoding = "cp1252"', sales=SALES.encode("utf-16"))
    assert history.sales["units"].sum() == 5


@pytest.mark.parametrize(
    "cells",
    [
        "20250310,091500",
        "10.03.2025,0915",
        "45726,0.385416667",
        "2025-03-10 00:00:00.000,09:15",
        "2025-03-10,1899-12-30 09:15:00",
    ],
)
def test_dates_and_times_join_as_databases_write_them(read, cells):
    lines = f"d,t,store_id,item_id,quantity\n{cells},1,a,2\n"
    history = read('[lines]\nts = ["d", "t"]', lines=lines)
    assert history.lines["ts"].to_list() == [datetime(2025, 3, 10, 9, 15)]


def test_a_time_column_is_known_by_its_cells(read):
    with pytest.raises(ShelfcastError, match="'Godzina' seems to hold"):
        read(lines="ts,Godzina,store_id,item_id,quantity\n2025-03-10,09:15,1,a,2\n")


def test_dates_written_as_midnight_in_utc_stay_on_their_day(read):
    rows = "".join(f"2025-03-{day}T00:00:00Z,1,a,x,2\n" for day in (10, 11))
    lines = read(lines=LINES + rows, stores="store_id,time_zone\n1,America/Chicago\n").lines
    assert lines.select(pl.col("ts").dt.day(), "day_total").rows() == [(10, True), (11, True)]


def test_an_offset_that_a_format_reads_needs_the_stores_zone_too(read):
    toml = '[lines]\nts = { from = "ts", format = "%d/%m/%Y %H:%M %z" }'
    lines = LINES + "10/03/2025 18:40 -0700,1,a,x,2\n"
    with pytest.raises(ShelfcastError, match="no time zone"):
        read(toml, lines=lines)
    history = read(toml, lines=lines, stores="store_id,time_zone\n1,America/Los_Angeles\n")
    assert history.lines["ts"].to_list() == [datetime(2025, 3, 10, 18, 40)]


def test_a_sheet_that_lacks_an_optional_column_is_not_passed_over(tmp_path):
    header = ["date", "store_id", "item_id", "units"]
    march = [[*header, "price"], [date(2025, 3, 1), "1", "a", 1, 2]]
    workbook(tmp_path / "sales.xlsx", Mar=march, Apr=[header, [date(2025, 4, 1), "1", "a", 1]])
    with pytest.raises(ShelfcastError, match="sheets Mar, Apr"):
        read_history(tmp_path)


@pytest.mark.parametrize("last", ["K\u00f6ln", "Ko\u0308ln"])
def test_two_forms_of_an_accent_are_one_id_and_one_form_stays(read, tmp_path, monkeypatch, last):
    sales = SALES.replace(",1,", ",Ko\u0308ln,") + f"2024-03-03,{last},a,4\n"
    history = read(sales=sales, stores="store_id\nKo\u0308ln\n")
    assert {*history.sales["store_id"], *history.stores["store_id"]} == {last}
    monkeypatch.setattr(folder, "PART_ROWS", 0)
    monkeypatch.setattr(text_file, "PIECE_CHARACTERS", 1)
    with folder.open_history(tmp_path) as parts:
        rows = [row for part in parts for row in part.sales["store_id", "units"].rows()]
    assert sorted(rows) == [(last, 2), (last, 3), (last, 4)]
