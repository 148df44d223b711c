"""onnxruntime, which checks exported models and stands beside us in the benchmark."""

import os
from typing import Any


def library() -> Any:
    """Its official builds report to their makers, unless this is set before the import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime
