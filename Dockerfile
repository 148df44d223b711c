# Untried: no container engine was at hand. docs/install.md says how to run it.
FROM ros:jazzy-ros-base
SHELL ["/bin/bash", "-c"]
RUN apt-get update \
 && apt-get install -y --no-install-recommends python3-venv ros-jazzy-vision-msgs \
 && rm -rf /var/lib/apt/lists/*

WORKDIR /ros2_ws
COPY . src/tta_ros
RUN python3 -m venv --system-site-packages /opt/venv \
 && /opt/venv/bin/pip install --no-cache-dir ./src/tta_ros "numpy<2" \
 && source /opt/ros/jazzy/setup.bash \
 && /opt/venv/bin/python -m colcon build --packages-select tta_ros

ENV PATH=/opt/venv/bin:$PATH
ENTRYPOINT ["/bin/bash", "-c", "source /ros2_ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "tta_ros", "seg.launch.py"]
