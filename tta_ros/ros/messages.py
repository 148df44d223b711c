"""Arrays and figures as ROS messages."""

from collections.abc import Mapping

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from sensor_msgs.msg import Image
from std_msgs.msg import Header


def image_message(pixels: np.ndarray, header: Header) -> Image:
    """mono8 or rgb8, with no row padding."""
    height, width = pixels.shape[:2]
    encoding = "mono8" if pixels.ndim == 2 else "rgb8"
    message = Image(header=header, height=height, width=width, encoding=encoding, step=pixels.size // height)
    message.data.frombytes(pixels.ravel().data)  # assigning would check every byte in Python
    return message


def status_message(name: str, level: bytes, text: str, values: Mapping[str, object]) -> DiagnosticStatus:
    pairs = [KeyValue(key=key, value=f"{v:.4g}" if isinstance(v, float) else str(v)) for key, v in values.items()]
    return DiagnosticStatus(name=name, level=level, message=text, hardware_id="tta_ros", values=pairs)


def seconds(header: Header) -> float:
    return header.stamp.sec + header.stamp.nanosec / 1e9
