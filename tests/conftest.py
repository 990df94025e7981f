import os

from hypothesis import settings

# Some tests import onnxruntime or MLflow before Shelfcast has turned their telemetry off.
os.environ.update(ORT_DISABLE_TELEMETRY="1", MLFLOW_DISABLE_TELEMETRY="true")

pytest_plugins = ["tests.support.kafka"]

settings.register_profile("shelfcast", derandomize=True, deadline=None, database=None)
settings.load_profile("shelfcast")


def pytest_collection_modifyitems(items):
    """The chaos tests mostly wait, so they start first and the others fill the processors."""
    items.sort(key=lambda item: not item.get_closest_marker("chaos"))


def pytest_sessionstart(session):
    """Every process then loads the same compiled loops. Some tests compare two processes' floats to
    the last bit, and workers that start together would each compile their own."""
    if not hasattr(session.config, "workerinput") and session.config.getoption("numprocesses", 0):
        import shelfcast.models.core.log.scanner
        import shelfcast.models.core.shard.shard  # noqa: F401
        from shelfcast.models.core.kernels import compile_kernels

        compile_kernels()
