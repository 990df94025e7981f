"""A PyTorch module as an ONNX model."""

import io
import warnings
from collections.abc import Iterable, Mapping

import onnx
import torch


def traced(
    module: torch.nn.Module,
    sample: Iterable[torch.Tensor],
    inputs: Mapping[str, int],
    outputs: Mapping[str, int],
) -> onnx.ModelProto:
    """Each input and output is named with its axis of rows, which may have any length."""
    packed = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but needs no further package and takes a second.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(sample),
            packed,  # type: ignore[arg-type]
            dynamo=False,
            # onnxruntime folds them itself, and the weights keep their names.
            do_constant_folding=False,
            opset_version=18,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {axis: "rows"} for name, axis in {**inputs, **outputs}.items()},
        )
    return onnx.load_from_string(packed.getvalue())
