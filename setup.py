"""The metadata stays here, not in pyproject.toml, for the setuptools of ROS Humble."""

from glob import glob
from xml.etree import ElementTree

from setuptools import Extension, find_packages, setup

PACKAGE = "pdfnet_ros"

native = Extension(
    "pdfnet_core.native._native",
    sources=sorted(glob("pdfnet_core/native/*.c")),
    depends=sorted(glob("pdfnet_core/native/*.h")),
    extra_compile_args=["-O3", "-g0", "-std=gnu11", "-ffp-contract=fast", "-fno-wrapv", "-pthread"],
    extra_link_args=["-pthread"],
    libraries=["m"],
)

setup(
    name=PACKAGE,
    version=ElementTree.parse("package.xml").findtext("version"),
    description="Semantic segmentation and pole, sign and light detection for ROS 2, with PDFNet",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["pdfnet_core*", "pdfnet_ros*"]),
    package_data={
        "pdfnet_core": ["weights/*.safetensors", "*/*.json", "*/*.jpg", "py.typed", "*/*.pyi"],
        "pdfnet_core.outputs": ["page/*"],
        PACKAGE: ["*.xml"],
    },
    ext_modules=[native],
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", glob("launch/*.launch.py")),
        (f"share/{PACKAGE}/config", [*glob("config/*.*"), "pdfnet_ros/fastdds.xml"]),
        (f"share/{PACKAGE}/config/recipes", glob("config/recipes/*.yaml")),
        (f"share/{PACKAGE}/config/studies", glob("config/studies/*.yaml")),
    ],
    # OpenCV is an extra because ROS brings its own, under no name that pip knows.
    install_requires=["numpy", "pillow>=9", "PyYAML", "scipy", "tqdm"],
    extras_require={
        "standalone": ["opencv-python-headless", "rosbags>=0.11.9"],
        "train": ["torch>=2.4", "matplotlib", "pycocotools", "safetensors", "tensorboard"],
        "teacher": ["torch>=2.4", "transformers>=4.54"],
        "baselines": ["segmentation-models-pytorch>=0.4"],
        "odometry": ["kiss-icp>=1.3"],
        "onnx": ["onnxruntime>=1.21"],
        "cluster": ["distributed"],
        "export": ["torch>=2.5", "onnx"],
        "test": ["pytest"],
    },
    entry_points={
        "console_scripts": [
            "pdfnet = pdfnet_core.cli:main",
            "segment_node = pdfnet_ros.executables:segment_node",
            "locate_node = pdfnet_ros.executables:locate_node",
            "map_node = pdfnet_ros.executables:map_node",
            "locate_and_map = pdfnet_ros.executables:locate_and_map",
            "play = pdfnet_ros.executables:play",
        ]
    },
    zip_safe=False,
)
