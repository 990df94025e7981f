from datetime import date, datetime

import openpyxl

from shelfcast.models.offline.history.layout import read_layout
from shelfcast.schemas.history import History
from shelfcast.streams.bootstrap.opening import opening_stock


def test_counts_and_orders_in_their_own_shapes(tmp_path):
    (tmp_path / "columns.toml").write_text(
        'never_ordered = ["BAG"]\n[format]\ndecimal = ","\n'
        '[orders]\nstore_id = { value = "1" }\ndelivery_date = "Due"\n'
    )
    (tmp_path / "counts.csv").write_text("store_id,item_id,quantity\n1,a,1.250\n1,BAG,900\n")
    book = openpyxl.Workbook()
    book.active.append(["item_id", "Due", "quantity"])
    book.active.append(["a", date(2024, 5, 7), 2.125])
    book.save(tmp_path / "orders.xlsx")
    files = tmp_path / "counts.csv", tmp_path / "orders.xlsx"
    rows = opening_stock(*files, History().stores, datetime(2024, 5, 6), read_layout(tmp_path))
    assert rows.select("kind", "quantity", "delivery_date").rows() == [
        ("count", 1.25, None),
        ("order", 2.125, date(2024, 5, 7)),
    ]
