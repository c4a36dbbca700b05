"""The metadata stays here, not in pyproject.toml, for the setuptools of ROS Humble."""

from glob import glob

from setuptools import Extension, find_packages, setup

PACKAGE = "pdfnet_ros"

native = Extension(
    "pdfnet_core._native",
    sources=sorted(glob("pdfnet_core/native/*.c")),
    depends=sorted(glob("pdfnet_core/native/*.h")),
    extra_compile_args=["-O3", "-g0", "-std=gnu11", "-ffp-contract=fast", "-pthread"],
    extra_link_args=["-pthread"],
)

setup(
    name=PACKAGE,
    version="0.1.0",
    description="Semantic segmentation and pole, sign and light detection for ROS 2, with PDFNet",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["pdfnet_core*", "pdfnet_ros*"]),
    package_data={"pdfnet_core": ["weights/*.safetensors", "py.typed", "*.pyi"]},
    ext_modules=[native],
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", glob("launch/*.launch.py")),
        (f"share/{PACKAGE}/config", glob("config/*.*")),
    ],
    # OpenCV is an extra because ROS brings its own, under no name that pip knows.
    install_requires=["numpy", "PyYAML"],
    extras_require={
        "standalone": ["opencv-python-headless", "scipy", "tqdm", "rosbags"],
        "train": ["torch>=2.1", "safetensors", "tqdm"],
        "test": ["pytest"],
    },
    entry_points={
        "console_scripts": [
            "pdfnet = pdfnet_core.cli:main",
            "segment_node = pdfnet_ros.segment_node:main",
            "play = pdfnet_ros.play:main",
        ]
    },
    zip_safe=False,
)
