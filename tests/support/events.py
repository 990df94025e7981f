"""Events written by hand, and a shard to play them to."""

import json
from copy import copy
from datetime import datetime, timedelta
from functools import cache
from itertools import count

import numpy as np
import polars as pl

from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.log.parsing import parse
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard

START = datetime(2025, 3, 3)  # a Monday
NOW = 1_790_000_000_000  # September 2026
_numbers = count()


def at(day, hour=0.0):
    """A store-local time, `day` days after START."""
    return (START + timedelta(days=day, hours=hour)).isoformat()


def ms(day, hour=0.0):
    return int(np.datetime64(at(day, hour), "ms").astype(np.int64))


def event(kind, when, /, **fields):
    return {"type": kind, "event_id": f"e{next(_numbers)}", "occurred_at": when} | fields


def sale(when, store="s", **fields):
    """Upper-case keywords are items and their quantities."""
    lines = [
        {"item_id": name, "quantity": fields.pop(name)} for name in list(fields) if name.isupper()
    ]
    return event("sale", when, store_id=store, lines=lines) | fields


def trade(days, store="s", hours=range(8, 20), **quantities):
    """A receipt in each of `hours` on each of `days`."""
    return [sale(at(day, hour + 0.5), store, **quantities) for day in days for hour in hours]


def in_order(*feeds):
    return sorted((one for feed in feeds for one in feed), key=lambda one: one["occurred_at"])


def encoded(events):
    return [one if isinstance(one, bytes) else json.dumps(one).encode() for one in events]


def parsed(events):
    valid, letters = parse(encoded(events), "test", range(len(events)))
    assert letters["reason"].to_list() == []
    return valid


def write_events(path, events):
    path.write_bytes(b"\n".join(encoded(events)) + b"\n")
    return path


@cache
def starter():
    return Forecaster.load(None)


def stand_in(predict):
    """A model whose network is this function, and speaks alone until learning says otherwise."""
    model = copy(starter())
    model.name, model.voices = "stand-in", {}
    model.predict = lambda seen, recall=None: predict(seen)
    return model


class Shop:
    """One shard, fed by hand, with every output kept."""

    def __init__(self, *events, mode="history", model=False):
        self.shard = Shard(starter() if model else None)
        self.playback = Playback(self.shard, mode)
        self.outputs = {}
        self.feed(*events)

    def feed(self, *events):
        if events:
            self._keep({"dead_letters": self.playback.feed(parsed(events), NOW)})
        return self._keep(self.playback.drain())

    def advance(self, day, hour=0.0):
        self.playback.advance(ms(day, hour))
        return self.feed()

    def _keep(self, outputs):
        for table, frame in outputs.items():
            self.outputs.setdefault(table, []).append(frame)
        return self

    def table(self, name):
        return pl.concat(self.outputs[name]).to_dicts() if name in self.outputs else []

    def alerts(self):
        return [alert["kind"] for alert in self.table("alerts")]

    def daily_sales(self):
        rows = sorted(self.table("daily_sales"), key=lambda row: row["version"])
        return {
            (r["store_id"], r["item_id"], (r["day"] - START.date()).days): r["units"] for r in rows
        }

    def rows(self, *items, store="s"):
        world = self.shard.world
        stores = world.stores.ids.find(pl.Series([store] * len(items)))
        rows = world.rows.find_pairs(stores, world.catalog.ids.find(pl.Series(items)))
        assert (rows >= 0).all()
        return rows

    def observe(self, *items, store="s"):
        return observe(self.shard.world, self.rows(*items, store=store))

    def draft(self, item, store="s"):
        self.shard.redraft()
        return self.shard.recommend().filter(store_id=store, item_id=item).row(0, named=True)
