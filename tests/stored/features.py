"""Each feature's values on one stored observation. To add new ones: python -m tests.stored.features

That never rewrites what is stored. The first 80 features' values were computed by commit b1a1c8c.
"""

import json
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np

from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.observation import Observation, observe
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.features import Features
from shelfcast.models.core.forecasting.memory import KINDS, Recall
from shelfcast.models.core.forecasting.seasonal import seasonal
from shelfcast.models.core.forecasting.tree_inputs import TreeInputs
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain

# A simulated afternoon, with dates, holidays, weather and quiet hours varied by row.
OBSERVATION = Path(__file__).with_name("observation.npz")
GOLDEN = Path(__file__).with_name("features.json")
ROWS = 10
_CATALOG = np.array([np.nan, 0, 1, 2, 0, 1, 7, 1, 30, 0.5])


def _catalog(name):
    """Made-up values for any field, so that a new one needs nothing stored."""
    return np.roll(_CATALOG, zlib.crc32(name.encode()) % ROWS)


def _assembled(kind, arrays, prefix=""):
    found = {}
    for field in fields(kind):
        key = prefix + field.name
        members = {k[len(key) + 1 :]: v for k, v in arrays.items() if k.startswith(f"{key}.")}
        if is_dataclass(field.type):
            found[field.name] = _assembled(field.type, arrays, f"{key}.")
        else:
            found[field.name] = members or arrays.get(key)
    return kind(**found)


def stored_observation():
    """A field that was added since, and not yet stored, is None."""
    with np.load(OBSERVATION) as arrays:
        return _assembled(
            Observation, dict(arrays) | {"catalog": _catalog, "store": np.arange(ROWS)}
        )


def all_inputs():
    """The network's and the trees', of the stored observation, with a made-up
    memory that differs in every place."""

    def made_up(seed, width):
        return (np.arange(ROWS * width).reshape(ROWS, -1) * 0.618 + seed * 0.37) ** 2 % 1

    kinds = [5 + 60 * made_up(seed, KINDS) for seed in range(5)]
    years = [made_up(seed, HORIZON_DAYS) - 0.5 for seed in range(4)]
    to_holiday = np.floor(11 * made_up(9, HORIZON_DAYS)) - 3
    recall = Recall(*(np.float32(values.T) for values in (*kinds, *years, to_holiday)))
    brief = Briefing.of(stored_observation(), recall).packed()
    brief.on_ad[:], brief.is_open[:] = (made_up(seed, HORIZON_DAYS).T > 0.3 for seed in (10, 11))
    brief.past_on_ad[:] = made_up(12, 7).T > 0.5
    inputs = TreeInputs(brief, seasonal(brief))
    named = inputs.named | {"usual": inputs.usual}
    # The first and the last day stand for all.
    trees = {f"trees.{n}": v[None] if v.ndim == 1 else v[[0, -1]] for n, v in named.items()}
    return by_name(Features(stored_observation(), recall=recall)) | trees


def by_name(features):
    ends = np.cumsum(list(features.layout.values()))
    return dict(zip(features.layout, np.split(features.matrix, ends[:-1]), strict=True))


def golden():
    return json.loads(GOLDEN.read_text())


def _arrays(value, key=""):
    if isinstance(value, np.ndarray):
        yield key[1:], value
    elif is_dataclass(value) or isinstance(value, dict):
        for name, member in (value if isinstance(value, dict) else vars(value)).items():
            yield from _arrays(member, f"{key}.{name}")


def _simulated():
    history = simulate_chain(ChainSpec(3, 40, 80, 77, promo_share=0.25)).history()
    shard = Shard()
    ((_, rows),) = replay_to_stops(shard, history, [(day_number(history.last_day) - 15, 15)])
    return dict(_arrays(observe(shard.world, rows[:: len(rows) // ROWS][:ROWS])))


def add_missing():
    with np.load(OBSERVATION) as file:
        arrays = dict(file)
    if (simulated := _simulated()).keys() - arrays.keys() - {"store"}:
        np.savez_compressed(OBSERVATION, **simulated | arrays)
    values = golden()
    for name, found in all_inputs().items():
        values.setdefault(name, [[float(f"{x:.6g}") for x in line] for line in found])
    lines = (f'"{name}": {json.dumps(values[name], separators=(",", ":"))}' for name in values)
    GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    add_missing()
