"""numba's cache on disk follows only a kernel's own file."""

import ast
from pathlib import Path

import numpy as np
import pytest

from shelfcast.models.core import kernels
from shelfcast.models.core.state.loops import masked_median, narrowed, widened

ROOT = Path(kernels.__file__).resolve().parents[2]
FILES = [f for top in ("models", "streams") for f in sorted((ROOT / top).rglob("*.py"))]


def test_no_kernel_uses_what_another_file_defines():
    compiled, strays = 0, []
    for file in FILES:
        body = ast.parse(file.read_text()).body
        imported = {
            name.asname or name.name
            for node in body
            if isinstance(node, ast.ImportFrom) and node.module.startswith("shelfcast")
            if not node.module.endswith(".clock")
            for name in node.names
        }
        for function in (node for node in body if isinstance(node, ast.FunctionDef)):
            if {ast.unparse(each) for each in function.decorator_list} & {"kernel", "step"}:
                compiled += 1
                nodes = (node for statement in function.body for node in ast.walk(statement))
                used = {node.id for node in nodes if isinstance(node, ast.Name)}
                strays += [(file.name, function.name, name) for name in used & imported]
    assert compiled > 10
    assert strays == []


@pytest.mark.parametrize("seed", range(5))
def test_the_loops_give_what_numpy_gives(seed):
    rng = np.random.default_rng(seed)
    values = (rng.integers(0, 9, (50, 42)) * 10.0 ** rng.integers(-9, 4, (50, 1))).astype("f4")
    mask, rows = rng.random(values.shape) < rng.random((50, 1)) ** 3, rng.permutation(50)[:9]
    medians = [np.median(own[m]) if m.any() else 0 for own, m in zip(values - 3, mask, strict=True)]
    assert masked_median(values - 3, mask).tolist() == medians
    assert (narrowed(values) == values.astype(np.float16)).all()
    assert (widened(narrowed(values), rows) == values.astype(np.float16)[rows]).all()
