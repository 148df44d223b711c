"""Fast DDS profiles: one with room for large images, and one that also keeps all traffic on this machine."""

import os
from importlib.metadata import distributions
from pathlib import Path

LOOPBACK = Path(__file__).with_name("loopback.xml")
VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")


def for_large_images(profile: Path) -> dict[str, str]:
    """Environment for a launched process. A profile of the user's own stays."""
    if any(name in os.environ for name in (*VARIABLES, "ROS_DISCOVERY_SERVER")):
        return {}
    return _environment(profile)


def isolate() -> None:
    """For the demo, benchmarks and tests: this process and its children. Call it before rclpy starts."""
    for name in (*VARIABLES, "ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(name, None)
    os.environ.update(
        _environment(LOOPBACK),
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",  # or transports would be added to the profile's
        ROS_DOMAIN_ID=str(30 + os.getpid() % 70),  # apart from a robot's own nodes
    )


def _environment(profile: Path) -> dict[str, str]:
    """From Kilted on, the older variable draws a warning."""
    rclpy = next(iter(distributions(name="rclpy")), None)  # the first is the one that gets imported
    kilted = rclpy and int(rclpy.version.split(".")[0]) >= 9
    return dict.fromkeys(VARIABLES[:1] if kilted else VARIABLES, str(profile))
