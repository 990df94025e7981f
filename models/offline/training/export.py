"""A trained model as a bundle, and a bundle as a model to train further."""

import io
import warnings
from collections.abc import Collection, Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import torch

from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.models.core.forecasting.forecast import LEVELS
from shelfcast.models.offline.training.boosting import Boosted
from shelfcast.models.offline.training.examples import Examples
from shelfcast.models.offline.training.fitting import Model
from shelfcast.models.offline.training.groups import GROUPS, IDS
from shelfcast.models.offline.training.network import Network, Outputs
from shelfcast.models.offline.training.weighing import WITHOUT_TREES, Weights

# Ids with the most sales get an embedding; this keeps a bundle to a few megabytes.
MAX_IDS = 30_000


def new_model(
    examples: Examples, groups: Collection[str], start: Bundle | None, seed: int = 0
) -> Model:
    """With the weights of `start`, if any, but none of its ids."""
    tables = []
    for keys in (examples.item_key, examples.store_key):
        distinct, which = np.unique(keys, return_inverse=True)
        busiest = np.argsort(-np.bincount(which, examples.weight), kind="stable")
        tables.append(np.sort(distinct[busiest[: MAX_IDS * (IDS in groups)]]))
    torch.manual_seed(seed)
    network = Network(examples.layout, *map(len, tables))
    if start:
        weights = {key: torch.from_numpy(values) for key, values in start.weights().items()}
        network.start_from(weights, start.manifest.features)
    return Model(network, frozenset(groups), *tables)


def to_bundle(
    model: Model,
    training: Mapping[str, Any],
    metrics: Mapping[str, float],
    trees: Boosted | None = None,
    voices: Weights = WITHOUT_TREES,
) -> Bundle:
    network = model.prepared().pruned()
    ids = torch.zeros(3, dtype=torch.int64)
    sample = (torch.zeros(sum(network.layout.values()), 3), ids, ids.clone())
    packed = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but needs no further package and takes a second.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            sample,
            packed,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=18,
            input_names=["features", "item", "store"],
            output_names=list(Outputs._fields),
            dynamic_axes={"features": {1: "rows"}, "item": {0: "rows"}, "store": {0: "rows"}}
            | {name: {2: "rows"} for name in Outputs._fields},
        )
    return Bundle.build(
        packed.getvalue(),
        {name: values.numpy() for name, values in network.state_dict().items()},
        trees.to_onnx() if trees else None,
        tree_inputs=trees.inputs if trees else [],
        voices=voices,
        features=network.layout,
        groups={name: name in model.groups for name in GROUPS},
        levels=LEVELS.tolist(),
        item_keys=model.item_keys.tolist(),
        store_keys=model.store_keys.tolist(),
        training=training,
        metrics=metrics,
        versions={name: _version(name) for name in ("shelfcast", "torch", "lightgbm", "onnx")},
    )


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "unknown"
