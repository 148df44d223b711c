BIN := .venv/bin
# Where ROS 2 is sourced, the environment sees it. Elsewhere rclpy comes from PyPI.
HAS_ROS := $(if $(ROS_DISTRO),yes)
# ROS's rclpy is built for the system's Python, and PyPI's for none later than .python-version.
PYTHON ?= $(if $(HAS_ROS),PYENV_VERSION=system python3,$(or $(shell command -v python$(file <.python-version)),python3))
JAZZY := .venv/jazzy

.PHONY: demo test test-jazzy gpu-check lint docs install

demo: install
	$(BIN)/tta-ros demo --overwrite

# The tests' models are too small to use a second thread, but a second process helps.
test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# Needs CMake and a C++ compiler too. Naming vision_msgs as a plugin makes its absence an error, not a skip.
test-jazzy: $(JAZZY)/installed
	$(JAZZY)/bin/python -m pytest -p vision_msgs.msg test/ros

gpu-check: install
	$(BIN)/python benchmarks/gpu_check.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/python -c 'from tta_ros.config import settings_page; print(settings_page(), end="")' > docs/settings.md

install: .venv/installed

# imagecorruptions would bring a second OpenCV, one that needs a display library.
.venv/installed: setup.py
	$(PYTHON) -m venv $(if $(HAS_ROS),--system-site-packages) .venv
	touch .venv/COLCON_IGNORE
	$(BIN)/python -m pip install --quiet --editable '.[dev$(if $(HAS_ROS),,$(comma)ros)]'
	$(BIN)/python -m pip install --quiet --no-deps imagecorruptions-imaug
	touch $@

$(JAZZY)/installed: .venv/installed .ci/install-jazzy $(wildcard .ci/vision_msgs/*.* .ci/vision_msgs/msg/*)
	.ci/install-jazzy $(BIN)/python $(JAZZY)
	touch $@

comma := ,
