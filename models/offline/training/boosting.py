"""Trains the daily models on midnight briefings, and writes them as one ONNX graph."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from onnx import NodeProto, TensorProto, helper

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.tree_inputs import RISING, TREE_DAYS, TreeInputs
from shelfcast.models.offline.training.daily_network import DailyNetwork, fit_daily_network
from shelfcast.models.offline.training.midnights import VOLUME_POWER, Midnights

LEAST_MIDNIGHTS, LEAST_DAYS = 2_000, 28
# Near days decide most orders, so more of them are learnt from.
_SHARE_BY_DAY = np.array([0.7, 0.6, 0.5, 0.2, 0.15, 0.15, 0.15])[:, None]
_MOST_FOR_ERRORS = 30_000
_LEAST_SEEN, _MOST_TIMES_USUAL = 0.7, 50
# These name a day, and are only memorised until their cycle has come round a few times.
_LEAST_DAYS_FOR = {"day_of_year": 450} | dict.fromkeys(
    ("day_of_month", "to_month_end", "store_1", "store_7"), 120
)
_SETTINGS = {
    "objective": "poisson",
    "poisson_max_delta_step": 0.1,
    "learning_rate": 0.08,
    "num_leaves": 48,
    "min_data_in_leaf": 60,
    "lambda_l2": 20,
    "feature_fraction": 0.22,
    "max_bin": 63,
    "use_missing": False,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
_TREES, _ERROR_TREES = 220, 40


@dataclass(frozen=True)
class Boosted:
    inputs: list[str]
    mean: lightgbm.Booster
    error: lightgbm.Booster
    network: DailyNetwork
    # What the spread is multiplied by, since new days are less like the old than those each other.
    widening: float

    def to_onnx(self) -> bytes:
        """The trees and the daily network count alike, in logs."""
        graph = self.network.to_onnx(self.inputs)
        del graph.output[:]
        for name, booster, factor in (("mean", self.mean, 1), ("error", self.error, self.widening)):
            shift = helper.make_tensor(f"{name}_shift", TensorProto.FLOAT, [], [np.log(factor)])
            graph.initializer.append(shift)
            graph.node.append(_node(booster, f"trees_{name}"))
            both = [f"trees_{name}", f"network_{name}"]
            graph.node.append(helper.make_node("Mean", both, [f"both_{name}"]))
            graph.node.append(helper.make_node("Add", [f"both_{name}", shift.name], [name]))
            graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1]))
        versions = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
        content: bytes = helper.make_model(
            graph, opset_imports=versions, ir_version=8
        ).SerializeToString()
        return content


def can_boost(midnights: Midnights, days: int) -> bool:
    """Whether `days` of history with these midnights are enough to learn from."""
    return (
        len(midnights) >= LEAST_MIDNIGHTS
        and days >= LEAST_DAYS
        and int(np.count_nonzero(midnights.sold[:3])) >= LEAST_MIDNIGHTS
    )


def daily_network(midnights: Midnights, days: int, seed: int, effort: float = 1) -> DailyNetwork:
    return fit_daily_network(midnights, _names(midnights.inputs, days), seed, effort)


def _names(inputs: TreeInputs, days: int) -> list[str]:
    return [name for name in inputs.named if days >= _LEAST_DAYS_FOR.get(name, 0)]


def widening(days: int) -> float:
    """A short history has shown less than all that can happen."""
    return 1 + 0.15 * min(60 / days, 1)


def boost(midnights: Midnights, days: int, seed: int = 0) -> Boosted:
    count, brief, inputs = len(midnights), midnights.brief, midnights.inputs
    sold, exposure, chance = midnights.sold, midnights.exposure, midnights.chance
    names, rng = _names(inputs, days), np.random.default_rng(seed)
    per_unit = inputs.scale ** (VOLUME_POWER - 1) / chance

    def fitted(
        lines: Array, target: Array, weight: Array, trees: int, **settings: Any
    ) -> lightgbm.Booster:
        data = lightgbm.Dataset(lines, target, weight=weight / weight.mean())
        return lightgbm.train(_SETTINGS | settings | {"seed": seed}, data, trees)

    day, row = np.nonzero((exposure > _LEAST_SEEN) & (rng.random(sold.shape) < _SHARE_BY_DAY))
    usual = (inputs.usual * exposure)[day, row]
    mean = fitted(
        inputs.matrix(names, day, row),
        np.minimum(sold[day, row] / usual, _MOST_TIMES_USUAL),
        per_unit[row] * usual,
        int(np.clip(count / 100, _TREES / 4, _TREES)),
        monotone_constraints=[int(name in RISING) for name in names],
        monotone_constraints_method="intermediate",
    )

    some = rng.permutation(count)[:_MOST_FOR_ERRORS]
    day, place = np.indices((TREE_DAYS, len(some))).reshape(2, -1)
    lines = inputs.matrix(names, day, some[place])
    times = np.reshape(np.asarray(mean.predict(lines, num_threads=1)), (TREE_DAYS, -1))
    expected = (times * (inputs.usual * exposure)[:, some]).cumsum(axis=0).ravel() + 1e-6
    errors = np.abs(sold[:, some].cumsum(axis=0).ravel() / expected - 1)
    seen, due = (
        values[:TREE_DAYS, some].cumsum(axis=0).ravel() for values in (exposure, brief.is_open)
    )
    whole = (seen > 0.9 * due) & (seen > 0)
    # A spread that is blind to prices keeps every quantile rising as the price falls.
    lines[:, [name in RISING for name in names]] = 0
    weight = per_unit[some[place]] * expected / (day + 1) ** 2
    error = fitted(
        lines[whole],
        errors[whole].clip(1e-3, 10),
        weight[whole],
        _ERROR_TREES,
        num_leaves=24,
        learning_rate=0.15,
        feature_fraction=0.4,
    )
    return Boosted(names, mean, error, daily_network(midnights, days, seed), 1.05 * widening(days))


def _node(booster: lightgbm.Booster, output: str) -> NodeProto:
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
        "TreeEnsembleRegressor", ["inputs"], [output], domain="ai.onnx.ml", **columns
    )
