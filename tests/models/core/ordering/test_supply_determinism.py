"""Suppliers, schedules and ranges keep a shard a function of its log."""

import random
from dataclasses import replace

import numpy as np
import pytest

from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record
from tests.models.core.shard.test_determinism import outcome
from tests.support.events import NOW, at, event, parsed, sale
from tests.support.ordering import day, fixed_shard


def feed(pick):
    hour = 8
    for _ in range(70):
        hour += pick([0, 0, 0, 0, 6])
        when, soon = at(0, hour), hour // 24 + pick([0, 1, 2])
        scope, name = {"store_id": pick([None, "s", "t"])}, pick("ABCD")
        order_days = [
            {"order_day": d, "cutoff": pick(["09:00", "16:00"]), "lead_time_days": pick([1, 2])}
            for d in ("mon", "tue", "thu")
        ]
        moved = [{"delivery_date": day(soon), "moved_to": day(soon + 1)}]
        of_supplier = [
            {"schedule": order_days},
            {"exceptions": moved},
            {"min_cases": 40},
            {"max_cases": 9},
        ]
        of_item = [
            *[{"supplier_id": pick("vw")}] * 3,
            {"schedule": order_days},
            {"listed_from": day(soon)},
            {"unavailable_until": at(soon)},
            {"status": pick(["active", "delisted"]), "valid_from": at(soon)},
        ]
        yield pick(
            [
                sale(when, pick("st"), **{name: 1}),
                event("supplier", when, supplier_id=pick("vw"), **scope, **pick(of_supplier)),
                event("item", when, item_id=name, **scope, **pick(of_item)),
            ]
        )


@pytest.mark.parametrize("seed", range(3))
def test_batching_drafts_and_restarts_change_no_final(seed):
    chance = random.Random(seed)
    events = list(feed(chance.choice))
    plain, disturbed = (fixed_shard() for _ in range(2))
    outputs = []
    for record in Pacer("replay").pace(parsed(events), NOW)[0]:
        plain.apply(record)
        first, *others = record.events.split_at(np.arange(1, len(events)))
        for piece in [replace(record, events=first), *(Record(part) for part in others if part)]:
            disturbed.apply(piece)
            outputs.append(disturbed.drain())
            if chance.random() < 0.2:
                disturbed.recommend(2, 2)
            if chance.random() < 0.2:
                saved = {name: array.copy() for name, array in disturbed.export().items()}
                disturbed = fixed_shard()
                disturbed.restore(saved)
    expected, found = outcome(plain, [plain.drain()]), outcome(disturbed, outputs)
    assert [name for name in expected[0] if expected[0][name] != found[0][name]] == []
    assert expected[1] == found[1] and any(order["final"] for order in found[1])
