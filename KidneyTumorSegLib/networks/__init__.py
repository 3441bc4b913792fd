"""Network architectures, weights and runtimes. With `training`, the only importers of Keras."""

import os

# ONNX Runtime would send telemetry from the moment that it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
