"""Metadata lives here, not in pyproject.toml: colcon cannot build a package with a [project] table."""

from glob import glob

from setuptools import find_packages, setup

ONNX = ["onnx", "onnxruntime", "onnxscript"]
OPENVINO = ['openvino>=2026.4; platform_machine == "x86_64"']

setup(
    name="tta_ros",
    version="0.3.0",
    description="ROS 2 semantic segmentation that adapts to fog, night, rain and glare while it runs",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["tta_ros", "tta_ros.*"]),
    package_data={"tta_ros": ["py.typed", "models/starter/*", "teacher/shipped/*", "ros/*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/tta_ros"]),
        ("lib/tta_ros", ["scripts/segmentation"]),  # as data: pip ignores install_scripts
        ("share/tta_ros", ["package.xml"]),
        ("share/tta_ros/launch", glob("launch/*.launch.py")),
        ("share/tta_ros/config", glob("config/*")),
    ],
    install_requires=[
        "av>=14.1",
        'backports.zstd; python_version < "3.14"',
        "click>=8",
        "huggingface_hub",
        "lz4",
        "matplotlib>=3.6",
        "numpy>=1.21",
        "opencv-python-headless>=4.5",
        "pillow>=10",
        "rosbags>=0.11",
        "safetensors>=0.4",
        "segmentation-models-pytorch>=0.5",
        "tabulate",
        "torch>=2.4",
        "torchvision",
        "tqdm",
        "transformers>=4.45",
    ],
    extras_require={
        # A third party's build of ROS 2, for machines that have none.
        "ros": [
            "ros-rclpy[fastrtps]==9.1.2",
            "ros-diagnostic-msgs",
            "ros-lifecycle-msgs",
            "ros-sensor-msgs",
            "ros-std-msgs",
            "ros-std-srvs",
        ],
        "onnx": ONNX,
        "openvino": OPENVINO,
        "dev": [
            "build",
            "colcon-ros",
            "hypothesis",
            "mypy",
            "numba",
            "pytest",
            "pytest-xdist",
            "ruff",
            "scikit-image",
            "wheel",
            *ONNX,
            *OPENVINO,
        ],
    },
    entry_points={"console_scripts": ["tta-ros = tta_ros.__main__:main"]},
    zip_safe=False,
)
