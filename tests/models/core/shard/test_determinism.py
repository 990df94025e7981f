"""A shard's state is a function of its log alone."""

from collections import Counter
from dataclasses import replace
from operator import itemgetter

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state.chunks import from_chunks, to_chunks
from shelfcast.models.core.state.columns import Per
from tests.support.events import NOW, Shop, at, event, in_order, parsed, sale, starter, trade

STORES, ITEMS = st.sampled_from("st"), st.sampled_from("ABC")
WEATHER = ("temperature", "precipitation")
# Lists whose order means nothing. In any other table, a row's place is part of the state.
FREE_ORDER = {
    *(f"{kind}_spans" for kind in ("price", "price_chain", "display", "display_chain")),
    "calendar",
    "order_book",
    "sales_ahead",
    "sales_aside",
    "quotas",
    "recipes",
    "bulk_purchases",
    "settling",
    "stock_journal",
}


@st.composite
def feeds(draw):
    """Four days of every kind of event, some late and some sent twice."""
    events, hour = [event("store", at(0), store_id="t", time_zone="Asia/Kolkata")], 8
    for _ in range(draw(st.integers(10, 50))):
        hour += draw(st.sampled_from([0, 0, 0, 0, 0.1, 9]))
        when = at(0, hour - draw(st.sampled_from([0, 0, 0, 1, 30])))
        about = {"store_id": draw(STORES), "item_id": draw(ITEMS)}
        wide = about | {"store_id": draw(st.none() | STORES)}
        number, span = draw(st.integers(0, 9)), {"valid_to": at(0, hour + draw(st.integers(1, 60)))}
        kinds = st.sampled_from(["count", "delivery", "waste", "stockout", "order", "usage"])
        day, flag = at(hour // 24 + draw(st.integers(-1, 2)))[:10], st.none() | st.booleans()
        flags = {name: draw(flag) for name in ("holiday", "closed", "no_delivery")}
        weather = {name: draw(st.sampled_from([None, number])) for name in WEATHER}
        deciding = {"action": "change", "user": "u", "revision": number % 2, "late": True}
        choices = [
            *[sale(when, about["store_id"], **{about["item_id"]: number - 1.5, "B": 1})] * 4,
            event("price", when, price=number, **wide),
            event("price", when, price=1, promo_type="discount", price_id="p", **wide, **span),
            event("display", when, capacity=number, **wide, **span),
            event(
                "inventory",
                when,
                kind=draw(kinds),
                quantity=number,
                delivery_date=at(2)[:10],
                **about,
            ),
            event("override", when, delivery_date=at(2)[:10], cases=number, **about),
            event("decision", when, delivery_date=day, cases=number, **deciding, **about),
            event(
                "item", when, case_size=number + 1, shelf_life_days=2, category=str(number), **wide
            ),
            event("item", when, item_id="C", sells_as="A", factor=2),
            event("item", when, item_id="R", ingredients=[{"item_id": "B", "factor": number + 1}]),
            sale(when, about["store_id"], R=1),
            event("calendar", when, store_id=wide["store_id"], date=day, **flags),
            event("weather", when, store_id=about["store_id"], date=day, **weather),
            draw(st.sampled_from(events)),
        ]
        events.append(draw(st.sampled_from(choices)))
    return events


def whole_rows(table):
    rows = [tuple(table[name][[n]].tobytes() for name in table.declared) for n in range(table.size)]
    return sorted(rows) if table.per == Per.ENTRY and table.stored_as in FREE_ORDER else rows


def outcome(shard, outputs):
    # Scoring writes the drafts, and more records mean a higher offset.
    state = {table.stored_as: whole_rows(table) for table in shard.state.tables}
    del state["drafts"], state["daily_forecasts"], state["header"]
    shard.redraft()
    finals = [frames["recommendations"] for frames in outputs if "recommendations" in frames]
    return state, pl.concat([*finals, shard.recommend()]).drop("version").to_dicts()


# Shrinking a failure here takes many minutes.
@settings(max_examples=25, phases=[Phase.generate])
@given(feeds(), st.randoms(use_true_random=True))
def test_batching_scoring_and_restarts_never_change_state(events, random):
    records, _ = Pacer("replay").pace(parsed(events), NOW)
    plain, disturbed, outputs = Shard(starter()), Shard(starter()), []
    for record in records:
        plain.apply(record)
        cuts = np.array(sorted(random.sample(range(len(events)), len(events) // 2)))
        first, *others = record.events.split_at(cuts)
        for piece in [replace(record, events=first), *(Record(part) for part in others if part)]:
            disturbed.apply(Record.from_bytes(piece.to_bytes()))
            outputs.append(disturbed.drain())
            if random.random() < 0.1:
                disturbed.recommend(random.randint(0, 3), random.randint(0, 3))
            if random.random() < 0.1:
                manifest, chunks = to_chunks(disturbed.export())
                disturbed = Shard(starter())
                disturbed.restore(from_chunks(manifest, chunks.__getitem__))
    expected, found = outcome(plain, [plain.drain()]), outcome(disturbed, outputs)
    assert [name for name in expected[0] if expected[0][name] != found[0][name]] == []
    assert expected[1] == found[1]


@settings(max_examples=10, phases=[Phase.generate])
@given(feeds(), st.randoms(use_true_random=True), st.sampled_from(["replay", "history"]))
def test_looking_ahead_never_changes_state_or_outputs(events, random, mode):
    """Among the receipts are late, repeated and mis-keyed ones, and new stores and items."""
    timed = [(one["occurred_at"], one) for one in events]
    for hour in sorted(random.choices(range(8, 60), k=100)):
        when = at(0, hour - random.choice([0] * 20 + [30, 800]))
        line = {random.choice("AB" * 20 + "CRXY"): random.choice([1] * 9 + [9000])}
        receipt = sale(when, random.choice("st" * 20 + "u"), **line)
        timed += [(at(0, hour + delay), receipt) for delay in range(random.choice([1] * 9 + [2]))]
    events = parsed([one for _, one in sorted(timed, key=itemgetter(0))])
    plain, ahead = Shard(starter()), Shard(starter())
    for record in Pacer(mode).pace(events, NOW)[0]:
        plain.apply(record)
    Playback(ahead, mode).feed(events, NOW)

    found, expected = ahead.drain(), plain.drain()
    assert outcome(ahead, [found]) == outcome(plain, [expected])
    assert {table: Counter(map(str, frame.rows())) for table, frame in found.items()} == {
        table: Counter(map(str, frame.rows())) for table, frame in expected.items()
    }


@settings(max_examples=25)
@given(feeds(), st.integers(1, 20))
def test_the_ledger_equals_a_plain_sum_of_the_receipts(events, batch):
    events = [one for one in events if not one.keys() & {"sells_as", "ingredients"}]
    shop, expected = Shop(), Counter()
    for start in range(0, len(events), batch):
        shop.feed(*events[start : start + batch])
    for receipt in {one["event_id"]: one for one in events if one["type"] == "sale"}.values():
        day = (np.datetime64(receipt["occurred_at"], "D") - np.datetime64(at(0), "D")).item().days
        for line in receipt["lines"]:
            expected[receipt["store_id"], line["item_id"], day] += line["quantity"]
    assert shop.daily_sales() == dict(expected)


def test_shards_with_a_pool_see_what_one_shard_would():
    stores = [f"s{number}" for number in range(6)]
    feed = in_order(
        *(trade(range(4), store, [9, 12], A=n + 1, B=1) for n, store in enumerate(stores))
    )
    feed += [sale(at(4, 9.5), store, A=3 * (n + 1)) for n, store in enumerate(stores)]
    whole, shards = Shop(*feed).advance(4, 10), [Shard(), Shard(), Shard()]
    playback = Playback(shards)
    playback.feed(parsed(feed))
    playback.advance(whole.shard.clock)

    assert sum(len(shard.world.rows) > 0 for shard in shards) > 1
    for shard in (shard for shard in shards if len(shard.world.rows)):
        store = shard.world.stores.ids.texts[0]
        found, expected = (
            observe(shard.world, np.array([0])).pooled,
            whole.observe("A", store=store).pooled,
        )
        assert found.stores[0, 0] == 5
        assert found.sold[0, 0] == 3 * (21 - int(store[1]) - 1)
        assert found.sold == pytest.approx(expected.sold)
        assert found.baseline == pytest.approx(expected.baseline, rel=0.05)
