"""Trains the ensemble's trees on midnight briefings, and writes them as ONNX."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from onnx import NodeProto, TensorProto, helper

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.seasonal import seasonal
from shelfcast.models.core.forecasting.tree_inputs import RISING, TREE_DAYS, TreeInputs
from shelfcast.models.offline.training.examples import VOLUME_POWER, Midnights

LEAST_MIDNIGHTS, LEAST_DAYS = 2_000, 28
# With this many midnights the trees get half of their full weight.
_FEW_MIDNIGHTS, _FULL_WEIGHT = 4_000, 0.47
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
    "learning_rate": 0.06,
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
_TREES, _ERROR_TREES = 300, 40


@dataclass(frozen=True)
class Boosted:
    inputs: list[str]
    mean: lightgbm.Booster
    error: lightgbm.Booster
    # Its share of the ensemble before anything is learnt online.
    weight: float

    def to_onnx(self) -> bytes:
        boosters = {"mean": self.mean, "error": self.error}
        graph = helper.make_graph(
            [_node(booster, name) for name, booster in boosters.items()],
            "trees",
            [helper.make_tensor_value_info("inputs", TensorProto.FLOAT, [None, len(self.inputs)])],
            [helper.make_tensor_value_info(n, TensorProto.FLOAT, [None, 1]) for n in boosters],
        )
        versions = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
        content: bytes = helper.make_model(
            graph, opset_imports=versions, ir_version=8
        ).SerializeToString()
        return content


def boost(midnights: Midnights, days: int, seed: int = 0) -> Boosted | None:
    """None if `days` of history with these midnights are too little to learn from."""
    count = len(midnights)
    if count < LEAST_MIDNIGHTS or days < LEAST_DAYS:
        return None
    brief, sold, exposure, chance = midnights.gathered(TREE_DAYS)
    inputs, rng = TreeInputs(brief, seasonal(brief)), np.random.default_rng(seed)
    names = [name for name in inputs.named if days >= _LEAST_DAYS_FOR.get(name, 0)]
    per_unit = inputs.scale ** (VOLUME_POWER - 1) / chance

    def fitted(
        lines: Array, target: Array, weight: Array, trees: int, **settings: Any
    ) -> lightgbm.Booster:
        data = lightgbm.Dataset(lines, target, weight=weight / weight.mean())
        return lightgbm.train(_SETTINGS | settings | {"seed": seed}, data, trees)

    day, row = np.nonzero((exposure > _LEAST_SEEN) & (rng.random(sold.shape) < _SHARE_BY_DAY))
    if np.count_nonzero(sold[day, row]) < LEAST_MIDNIGHTS / 2:
        return None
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
    return Boosted(names, mean, error, _FULL_WEIGHT * count / (count + _FEW_MIDNIGHTS))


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
