"""Keeping a process and its children's ROS traffic on this machine, for the demo, benchmarks and tests."""

import os
from pathlib import Path

_PROFILE = Path(__file__).with_name("loopback.xml")


def isolate() -> None:
    """Call before rclpy starts."""
    os.environ.pop("ROS_DISCOVERY_SERVER", None)
    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ.pop("ROS_LOCALHOST_ONLY", None)
    os.environ.update(
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",  # or the profile's transports would be added to
        ROS_DOMAIN_ID=str(30 + os.getpid() % 70),  # apart from a robot's own nodes
        FASTDDS_DEFAULT_PROFILES_FILE=str(_PROFILE),
        FASTRTPS_DEFAULT_PROFILES_FILE=str(_PROFILE),
    )
