"""Every quality of service that we use."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

STREAM = QoSProfile(depth=2)  # reliable, which serves RViz and best-effort readers alike
EVENTS = QoSProfile(depth=20)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def camera(reliable: bool) -> QoSProfile:
    """Deeper than one frame, so that frames are dropped by us, and counted."""
    return QoSProfile(depth=5, reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT)
