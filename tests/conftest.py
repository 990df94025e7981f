import os

from hypothesis import settings

# Some tests import onnxruntime or MLflow before Shelfcast has turned their telemetry off.
os.environ.update(ORT_DISABLE_TELEMETRY="1", MLFLOW_DISABLE_TELEMETRY="true")

pytest_plugins = ["tests.support.kafka"]

settings.register_profile("shelfcast", derandomize=True, deadline=None, database=None)
settings.load_profile("shelfcast")
