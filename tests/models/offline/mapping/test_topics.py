import json

import pytest

from shelfcast.models.core.log.parsing import parse
from shelfcast.models.offline.mapping.samples import with_sample
from shelfcast.models.offline.mapping.topics import read_mapping
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.events import EVENT_TYPES
from tests.support.mapped import EXAMPLES, TILL_AND_PRICES, encoded, item, receipt

TILL = TILL_AND_PRICES.read_text()
PRICE = '[feeds.p]\ntype = "price"\n'
EVENT = {"event_id": "1", "occurred_at": "2024-05-06T10:00:00", "store_id": "s", "item_id": "a"}


def test_a_tills_receipts(topic, mapped):
    items = [
        item("77", 2, 250),
        item("77", 1, 125, "RETURN"),
        item("PFAND"),
        item(None, kind="COUPON"),
    ]
    labels = [item("2800042007501", 2), item("2300043012999"), item("2800042007501", 0.75)]
    events, reasons = mapped(
        topic(TILL),
        receipt(1, *items),
        receipt(2, item("77"), training=True),
        receipt(3, item("77"), status="ABORTED"),
        receipt(4, *labels),
        b"",
    )
    assert reasons == []
    assert [each["event_id"] for each in events] == ["1-2024-05-06-1", "1-2024-05-06-4"]
    assert [[tuple(line.values()) for line in each["lines"]] for each in events] == [
        [("77", 2, 2.5), ("77", -1, -1.25)],
        [("00042", 1.5, 1), ("00043", 1, 1, 12.99), ("00042", 0.75, 1)],
    ]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b'{"transaction": {"items": [1', "message: Invalid JSON"),
        (b"\xff", "message: Invalid JSON"),
        (b"[]", "message: Input should be an object"),
        (b" " * 300_000 + b"{}", "message: Longer than"),
        (receipt(2, item("7", "two")), "lines.quantity: Input is not a number"),
        (receipt(2, item("7", 1e9)), "lines.quantity: Input is refused"),
        (receipt(2, item("7" * 200)), "lines.item_id: Input is refused"),
        (receipt(2, item(None)), "lines.item_id: Input is empty in every line"),
        (receipt(2, *[item("7")] * 1001), "lines.each: Input has more than 1,000"),
        (receipt(2, at="06.05.24"), "occurred_at: Input is not a time"),
        (receipt(2, at="1970-01-02 00:00"), "occurred_at: Input should be between"),
        (receipt(2, status=None), "where: Input leaves the filter undecided"),
        (receipt(2, store=" "), "store_id: Input is empty"),
    ],
    ids=lambda each: each[:40] if isinstance(each, str) else "",
)
def test_a_bad_message_keeps_its_bytes_and_costs_no_other(topic, bad, reason):
    messages = encoded([receipt(1, item("7")), bad, receipt(3, item("7"))])
    result = topic(TILL).read(messages, "t", [10, 11, 12])
    assert result.events.tables["sale"].select("position", "raw").rows() == [
        (10, messages[0]),
        (12, messages[2]),
    ]
    ((position, payload, said),) = result.letters.select("position", "payload", "reason").rows()
    assert (position, payload) == (11, messages[1]) and said.startswith(reason)


def test_two_broken_messages_do_not_pass_for_two_whole_ones(topic, mapped):
    whole = json.dumps(receipt(1, item("7"))).encode()
    events, reasons = mapped(topic(TILL), whole[:-1] + b', "x": [[1', b"2]]}, " + whole)
    assert (events, len(reasons)) == ([], 2)


def test_native_events_come_through_an_empty_mapping_as_they_are(topic):
    day = {"date": "2024-05-07", "delivery_date": "2024-05-07", "start": "2024-05-07"}
    span = {"valid_from": "2024-05-07T00:00:00+02:00", "valid_to": 1716000000000}
    order_day = {"order_day": "sat", "cutoff": "11:00", "lead_time_days": 2}
    fields = EVENT | day | span | {
        **dict.fromkeys(("price", "capacity", "quantity", "cases", "factor", "case_size"), 2),
        "time_zone": "Europe/Oslo", "kind": "order", "holiday": "May Day", "on_ad": False,
        "supplier_id": 7, "schedule": [order_day], "order_days": ["mon"], "units": [1, 2.5],
        "action": "approve", "user": "ann", "lines": [{"item_id": 5, "quantity": "1.5"}],
    }  # fmt: skip
    for kind in EVENT_TYPES:
        native, letters = parse(encoded([fields]), "t", [0], (kind,))
        assert letters.is_empty()
        found = topic(f'[feeds.own]\ntype = "{kind}"').read(encoded([fields]), "t", [0]).events
        assert found.tables[kind].schema == native.tables[kind].schema
        assert found.tables[kind].rows() == native.tables[kind].rows()


@pytest.mark.parametrize(
    ("rule", "given", "expected"),
    [
        ('format = "%d.%m.%Y %H:%M"', "07.05.2024 08:30", "2024-05-07T08:30:00"),
        ('format = "%Y%m%d", inclusive = true', 20240507, "2024-05-08T00:00:00"),
        ("inclusive = true", "2024-05-07T23:59:59-05:30", "2024-05-08T05:30:00Z"),
        ('unit = "seconds"', 1715070600, "2024-05-07T08:30:00Z"),
        ('unit = "microseconds", zone = "local"', 1715070600000000, "2024-05-07T08:30:00"),
        ('unit = "nanoseconds"', 1715070600000000000, "2024-05-07T08:30:00Z"),
        ('zone = "Europe/Berlin"', "2024-05-07 10:30", "2024-05-07T08:30:00Z"),
        ('zone = "Europe/Berlin"', "2024-03-31 02:30", "2024-03-31T01:30:00Z"),
        ("optional = true", 1715070600, None),
        ("optional = true", "24-05-07", None),
        ('format = "%d/%m/%Y"', "07/05/24", None),
        ('unit = "days"', 1e30, None),
    ],
)
def test_times(topic, mapped, rule, given, expected):
    toml = PRICE + f'valid_to = {{ from = "t[0].end", {rule} }}'
    events, reasons = mapped(topic(toml), EVENT | {"price": 1, "t": [{"end": given}]})
    assert [each["valid_to"] for each in events] == [expected] * (not reasons)
    assert bool(reasons) == (expected is None)


def test_one_message_gives_events_of_two_types_or_none(topic, mapped):
    toml = """
    [feeds.goods]
    topic = "notes"
    type = "inventory"
    each = "positions"
    event_id = "$.no"
    occurred_at = "$.at"
    store_id = { from = "$['to.shop']", pad = 4 }
    kind = { value = "delivery" }
    quantity = { sql = "cases * size" }
    [feeds.sizes]
    topic = "notes"
    type = "item"
    each = "positions"
    where = "size > 1"
    event_id = "$.no"
    occurred_at = "$.at"
    case_size = "size"
    """
    note = {"no": 9, "at": "2024-05-06", "to.shop": 12}
    rows = [{"item_id": "a", "cases": 2, "size": 6}, {"item_id": "b", "cases": 3, "size": 1}]
    broken = [rows[0], rows[1] | {"cases": None}]
    events, reasons = mapped(
        topic(toml), *(note | {"positions": each} for each in (rows, broken, rows[1]))
    )
    assert [
        (e["event_id"], e.get("store_id"), e.get("quantity", e.get("case_size"))) for e in events
    ] == [
        ("9-0", "0012", 12),
        ("9-1", "0012", 3),
        ("9-0", None, 6),
        ("9-0", "0012", 3),
    ]
    assert reasons == ["quantity: Input is empty, and a value is needed (own.toml, feeds.goods)"]


def test_a_long_list_does_not_multiply_its_message(topic):
    toml = PRICE + 'each = "rows"\nevent_id = "$.id"\n'
    rows = [EVENT | {"price": 1}]
    messages = encoded(
        [
            {"id": 1, "rows": rows * 3},
            {"id": 2, "rows": rows * 500},
            {"id": "x" * 9_000, "rows": rows},
        ]
    )
    result = topic(toml).read(messages, "t", range(3))
    assert result.events.tables["price"]["raw"].to_list() == [messages[0]] * 3 + [None] * 500
    assert result.letters["position"].to_list() == [2]


def test_a_date_that_is_sent_as_midnight_somewhere(topic, mapped):
    toml = '[feeds.c]\ntype = "calendar"\ndate = { from = "day", unit = "seconds"%s }'
    message = EVENT | {"day": 1715032800}
    assert "has a time of day" in mapped(topic(toml % ""), message)[1][0]
    assert mapped(topic(toml % ', zone = "Europe/Berlin"'), message)[0][0]["date"] == "2024-05-07"


def test_a_value_that_breaks_an_sql_function_costs_only_its_message(topic, mapped):
    toml = PRICE + 'price_id = { sql = "SUBSTR(item_id, 1, n + 0)" }'
    events, reasons = mapped(topic(toml), *(EVENT | {"price": 1, "n": n} for n in (1, 1e300, 1)))
    assert (len(events), len(reasons)) == (2, 1)


def test_a_mistyped_path_names_the_file_the_key_and_a_sample(topic):
    (message,) = encoded([receipt(1, item("7"))])
    faults = (
        topic(TILL.replace('till_id = "till"', 'till_id = "tlil"')).read([message], "t", [0]).faults
    )
    said = with_sample(*faults.row(0)[1:], message)
    assert all(
        part in said for part in ("own.toml", "feeds.pos", "till_id", "transaction.till = 1")
    )


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (PRICE + 'prise = "p"', "feeds.p has no key 'prise'. The nearest is 'price'"),
        (
            PRICE + 'price = { form = "p" }',
            "feeds.p.price has no key 'form'. The nearest is 'format' or 'from'",
        ),
        (PRICE + 'price = { from = "p", value = 1 }', "feeds.p.price needs exactly one"),
        (PRICE + 'valid_to = { from = "t", unit = "day" }', "feeds.p.valid_to.unit = 'day'"),
        (PRICE + 'item_id = { from = "i", scale = 2 }', "feeds.p.item_id is no number"),
        (PRICE + 'item_id = "a..b"', "feeds.p.item_id = 'a..b' is not a path"),
        (PRICE + 'where = "kind"', "feeds.p.where = 'kind' is no condition"),
        (PRICE + "debezium = true", "needs price_id"),
        ('[feeds.p]\ntype = "prices"', "feeds.p.type = 'prices' is not one of"),
        ('barcodes = ["2IIPW"]\n' + PRICE, "barcodes.0"),
        (PRICE + "item_id = " + "[" * 9 + '"a"' + "]" * 9, "nested more than 8"),
        (PRICE + "#" * 300_000, "larger than"),
        ("a." * 5000 + "a = 1", "too many dots"),
        ("", "feeds is refused"),
    ],
    ids=lambda each: each[-30:],
)
def test_a_wrong_mapping_names_its_file_and_key(topic, toml, message):
    with pytest.raises(ShelfcastError, match=r"own\.toml") as error:
        topic(toml)
    assert message in str(error.value)


@pytest.mark.parametrize(
    "sql",
    [
        "a IN (SELECT a FROM read_csv('FILE'))",
        "a IN (SELECT a FROM \\\"read_csv\\\" ('FILE'))",
        "a IN (SELECT a FROM 'FILE')",
        "a IN (FROM 'FILE')",
        "a = 'x') OR (a = 'y'",
        "a = 'x'; SELECT 1",
        "SUM(a) > 1",
        "REPEAT(a, 999999999) = a",
        "(" * 6 + "a = 'x'" + ")" * 6,
        "a" + " IN (b, c)" * 30,
        "CASE " * 5 + "a" + (" WHEN b THEN c" * 9 + " END") * 5 + " = 'x'",
    ],
)
def test_sql_reads_nothing_but_its_own_row(topic, tmp_path, sql):
    (tmp_path / "a.csv").write_text("a\nx\n")
    with pytest.raises(ShelfcastError, match=r"feeds\.p\.where"):
        topic(PRICE + f'where = "{sql}"'.replace("FILE", str(tmp_path / "a.csv")))


def test_square_orders(mapped):
    square = read_mapping(EXAMPLES / "square-orders.toml")["square.orders"]
    order = {
        "id": "o1",
        "location_id": "L1",
        "state": "COMPLETED",
        "closed_at": "2024-05-06T10:00:00.123Z",
    }
    cheese = {
        "catalog_object_id": "V1",
        "quantity": "1.70000",
        "total_money": {"amount": 850, "currency": "USD"},
    }
    events, reasons = mapped(
        square,
        order | {"line_items": [cheese, {"quantity": "1", "item_type": "CUSTOM_AMOUNT"}]},
        {"id": "o2", "location_id": "L1", "state": "OPEN", "line_items": [cheese]},
        order | {"id": "o3", "returns": [{"source_order_id": "o1", "return_line_items": [cheese]}]},
    )
    assert reasons == []
    assert [(each["event_id"], each["lines"]) for each in events if each["lines"]] == [
        ("o1", [{"item_id": "V1", "quantity": 1.7, "amount": 8.5}]),
        ("o3-return-0", [{"item_id": "V1", "quantity": -1.7, "amount": -8.5}]),
    ]
