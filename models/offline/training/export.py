"""A trained model as a bundle, and a bundle as a model to train further."""

from collections.abc import Collection, Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import torch

from shelfcast.models.core.forecasting.bundle import NETWORK, Bundle
from shelfcast.models.core.forecasting.forecast import LEVELS
from shelfcast.models.offline.training.boosting import Boosted
from shelfcast.models.offline.training.examples import Examples
from shelfcast.models.offline.training.fitting import Model
from shelfcast.models.offline.training.groups import GROUPS, IDS
from shelfcast.models.offline.training.network import Network, Outputs
from shelfcast.models.offline.training.tracing import traced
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
    voices: Weights = WITHOUT_TREES,
    intraday: bytes | None = None,
) -> Bundle:
    network = model.prepared().pruned()
    ids = torch.zeros(3, dtype=torch.int64)
    sample = (torch.zeros(sum(network.layout.values()), 3), ids, ids.clone())
    axes = {"features": 1, "item": 0, "store": 0}, dict.fromkeys(Outputs._fields, 2)
    return Bundle.build(
        traced(network, sample, *axes).SerializeToString(),
        {name: values.numpy() for name, values in network.state_dict().items()},
        intraday=intraday,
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


def completed(
    bundle: Bundle,
    training: Mapping[str, Any],
    metrics: Mapping[str, float],
    trees: Boosted | None,
    intraday: bytes | None,
) -> Bundle:
    """The same network, which is slow to export, with what was learnt after it."""
    manifest = bundle.manifest.model_dump(exclude={"format", "sha256"})
    manifest.update(training=training, metrics=metrics, tree_inputs=trees.inputs if trees else [])
    forest = trees.to_onnx() if trees else None
    return Bundle.build(bundle.files[NETWORK], bundle.weights(), forest, intraday, **manifest)


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "unknown"
