"""Trains the daily models on midnight briefings, and writes them as one ONNX graph."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

import lightgbm
import numpy as np
import torch
from onnx import NodeProto, helper
from torch import Tensor, nn

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.forest import SPREAD_PER_ERROR
from shelfcast.models.core.forecasting.tree_inputs import RISING, TREE_DAYS, TreeInputs
from shelfcast.models.offline.training.daily_network import DailyNetwork, fit_daily_network
from shelfcast.models.offline.training.midnights import Midnights
from shelfcast.models.offline.training.tracing import traced

LEAST_MIDNIGHTS, LEAST_DAYS = 2_000, 28
# Trees are slow to serve, so they speak only of the near days, which decide most orders.
NEAR_DAYS = 3
_SHARE_BY_DAY = np.array([0.7, 0.6, 0.5])[:, None]
_LEAST_SEEN, _MOST_TIMES_GUESS = 0.7, 50
# These name a day, and are only memorised until their cycle has come round a few times.
_LEAST_DAYS_FOR = {"day_of_year": 450} | dict.fromkeys(
    ("day_of_month", "to_month_end", "store_1", "store_7"), 120
)
_SETTINGS = {
    "objective": "poisson",
    "poisson_max_delta_step": 0.1,
    "learning_rate": 0.1,
    "num_leaves": 48,
    "min_data_in_leaf": 60,
    "lambda_l2": 20,
    "feature_fraction": 0.22,
    # Thresholds drawn by lot cannot single out the few days of one promotion.
    "extra_trees": True,
    "monotone_constraints_method": "intermediate",
    "max_bin": 63,
    "use_missing": False,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
_TREES = 170
# The trees' share in the mean of the logs. The daily network has the rest.
OF_TREES = 0.4
_Values = TypeVar("_Values", Array, Tensor)


@dataclass(frozen=True)
class Boosted:
    inputs: list[str]
    trees: lightgbm.Booster
    network: DailyNetwork
    # What the spread is multiplied by, since new days are less like the old than those each other.
    widening: float

    def to_onnx(self) -> bytes:
        """From `inputs` to the logs `mean` and `error`, as `Forest` reads them."""
        sample = torch.zeros(2 * TREE_DAYS, len(self.inputs)), torch.zeros(2 * NEAR_DAYS, 1)
        names = {"inputs": 0, "trees": 0}, {"mean": 0, "error": 0, "near": 0}
        model = traced(_Together(self), sample, *names)
        # PyTorch knows no trees, so their lines went out of its graph and their result came in.
        graph = model.graph
        del graph.input[1], graph.output[2]
        place = next(n for n, node in enumerate(graph.node) if "near" in node.output)
        graph.node.insert(place + 1, _node(self.trees, "near", "trees"))
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
        content: bytes = model.SerializeToString()
        return content


class _Together(nn.Module):
    def __init__(self, models: Boosted) -> None:
        super().__init__()
        self.models, self.network = models, models.network

    def forward(self, lines: Tensor, trees: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        names, to_error = self.models.inputs, math.log(self.models.widening / SPREAD_PER_ERROR)
        near = lines.reshape(TREE_DAYS, -1)[:NEAR_DAYS].reshape(-1, len(names))
        guess = _first_guess(near[:, names.index("seasonal"), None])
        trees = (trees + guess.log()).reshape(NEAR_DAYS, -1)
        mean, spread = self.network.of_lines(lines, names).unbind()
        mean = torch.cat([OF_TREES * trees + (1 - OF_TREES) * mean[:NEAR_DAYS], mean[NEAR_DAYS:]])
        return mean.reshape(-1, 1), spread.reshape(-1, 1) + to_error, near


def _first_guess(seasonal: _Values) -> _Values:
    """Trees correct this. From a flat start they would be slow to reach a promotion's lift."""
    return (seasonal + 0.1) ** 0.6


def can_boost(midnights: Midnights, days: int) -> bool:
    """Whether `days` of history with these midnights are enough to learn from."""
    return (
        len(midnights) >= LEAST_MIDNIGHTS
        and days >= LEAST_DAYS
        and int(np.count_nonzero(midnights.sold[:3])) >= LEAST_MIDNIGHTS
    )


def daily_network(midnights: Midnights, days: int, seed: int) -> DailyNetwork:
    return fit_daily_network(midnights, _names(midnights.inputs, days), days, seed)


def _names(inputs: TreeInputs, days: int) -> list[str]:
    return [name for name in inputs.named if days >= _LEAST_DAYS_FOR.get(name, 0)]


def widening(days: int) -> float:
    """A short history has shown less than all that can happen."""
    return 1 + 0.15 * min(60 / days, 1)


def boost(midnights: Midnights, days: int, seed: int = 0) -> Boosted:
    names, trees = _names(midnights.inputs, days), _trees(midnights, days, seed)
    return Boosted(names, trees, daily_network(midnights, days, seed), 1.05 * widening(days))


def _trees(midnights: Midnights, days: int, seed: int) -> lightgbm.Booster:
    inputs = midnights.inputs
    sold, exposure = midnights.sold[:NEAR_DAYS], midnights.exposure[:NEAR_DAYS]
    names, drawn = _names(inputs, days), np.random.default_rng(seed).random(sold.shape)
    day, row = np.nonzero((exposure > _LEAST_SEEN) & (drawn < _SHARE_BY_DAY))
    guess = (inputs.usual * _first_guess(inputs.named["seasonal"]))[day, row] * exposure[day, row]
    weight = (midnights.weight / inputs.scale)[row] * guess
    data = lightgbm.Dataset(
        inputs.matrix(names, day, row),
        np.minimum(sold[day, row] / guess, _MOST_TIMES_GUESS),
        weight=weight / weight.mean(),
    )
    settings = {"seed": seed, "monotone_constraints": [int(name in RISING) for name in names]}
    count = int(np.clip(len(midnights) / 100, _TREES / 4, _TREES))
    return lightgbm.train(_SETTINGS | settings, data, count)


def _node(booster: lightgbm.Booster, lines: str, output: str) -> NodeProto:
    """The sum of the trees' leaves, which is a log."""
    nodes: list[list[Any]] = []
    leaves: list[tuple[int, int, float]] = []
    for tree, dumped in enumerate(booster.dump_model()["tree_info"]):
        queue = [dumped["tree_structure"]]
        for number, node in enumerate(queue):
            if "leaf_value" in node:
                nodes.append([tree, number, "LEAF", 0, 0.0, 0, 0])
                leaves.append((tree, number, float(node["leaf_value"])))
                continue
            # Inputs are single precision, so a threshold must not be rounded up to one.
            limit = np.float32(node["threshold"])
            if float(limit) > node["threshold"]:
                limit = np.nextafter(limit, np.float32("-inf"))
            split = ["BRANCH_LEQ", node["split_feature"], float(limit), len(queue), len(queue) + 1]
            nodes.append([tree, number, *split])
            queue += [node["left_child"], node["right_child"]]
    of_nodes = (
        "treeids",
        "nodeids",
        "modes",
        "featureids",
        "values",
        "truenodeids",
        "falsenodeids",
    )
    columns: dict[str, Any] = {"n_targets": 1, "target_ids": [0] * len(leaves)}
    for kind, names, table in (
        ("nodes", of_nodes, nodes),
        ("target", ("treeids", "nodeids", "weights"), leaves),
    ):
        columns |= {f"{kind}_{name}": [each[n] for each in table] for n, name in enumerate(names)}
    return helper.make_node(
        "TreeEnsembleRegressor", [lines], [output], domain="ai.onnx.ml", **columns
    )
