"""What serves: a pure function of the store log, with no socket and no clock."""

import os

# onnxruntime reports to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
