"""A task for bootstrap's workers, which cannot import a test's own module."""

import os


def run(code, progress):
    progress(0.5)
    exec(code, {"os": os})
