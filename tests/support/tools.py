"""Programs that only some tests need."""

import os
import shutil

import pytest


def tool(*names):
    """The first of these on PATH. Without one the test is skipped, but in CI it fails."""
    for name in names:
        if path := shutil.which(name):
            return path
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"this test needs {names[0]} on PATH")
