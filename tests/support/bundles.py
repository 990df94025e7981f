"""Variants of the starter bundle, made without training."""

import numpy as np
import onnx

from shelfcast.models.core.forecasting.bundle import NETWORK, Bundle


def scaled_starter(factor, **manifest):
    """The starter with every quantile multiplied by `factor`."""
    starter = Bundle.read(None)
    model = onnx.load_from_string(starter.files[NETWORK])
    graph, output = model.graph, model.graph.output[0].name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = ["unscaled" if name == output else name for name in names]
    graph.initializer.append(onnx.numpy_helper.from_array(np.float32(factor), "scaled_by"))
    graph.node.append(onnx.helper.make_node("Mul", ["unscaled", "scaled_by"], [output]))
    fields = starter.manifest.model_dump(exclude={"format", "sha256"})
    return Bundle.build(model.SerializeToString(), starter.weights(), **fields | manifest)
