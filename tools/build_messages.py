"""Build stand-ins for vision_msgs, tf2_msgs and livox_ros_driver2 into the venv. PyPI has none.

They hold only the messages that we use, and are the same types on the wire.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from pdfnet_core.messages.definitions import DEFINITIONS

_CMAKE = """cmake_minimum_required(VERSION 3.20)
project({package})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
rosidl_generate_interfaces({package} {files} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
"""
_MANIFEST = """<package format="3">
  <name>{package}</name>
  <version>0.0.0</version>
  <description>A stand-in for the tests and the demo of pdfnet_ros</description>
  <maintainer email="maintainers@pdfnet-ros.example">pdfnet_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""


def _correct_wheel_paths(prefix: Path) -> None:
    """The wheels' CMake files name folders of the machine that built them."""
    for path in prefix.glob("share/*/cmake/*.cmake"):
        text = path.read_text()
        fixed = re.sub(r"/opt/python/[^;\"]*/numpy/[^;\"]*", np.get_include(), text)
        fixed = re.sub(r"/opt/python/[^;\"]*/include/[^;\"]*", sysconfig.get_path("include"), fixed)
        if fixed != text:
            path.write_text(fixed)


def _build(package: str, source: Path, prefix: Path) -> None:
    (source / "msg").mkdir()
    files = {
        f"msg/{name.split('/')[-1]}.msg": fields
        for name, fields in DEFINITIONS.items()
        if name.startswith(package)
    }
    for name, fields in files.items():
        (source / name).write_text(fields)
    (source / "CMakeLists.txt").write_text(_CMAKE.format(package=package, files=" ".join(files)))
    (source / "package.xml").write_text(_MANIFEST.format(package=package))
    search = {"AMENT_PREFIX_PATH": str(prefix), "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    options = [f"-DCMAKE_{kind}={prefix}" for kind in ("PREFIX_PATH", "INSTALL_PREFIX")]
    options += [f"-DPython3_EXECUTABLE={sys.executable}", "-DBUILD_TESTING=OFF", "-Wno-dev"]
    jobs = str(len(os.sched_getaffinity(0)))
    for step in (
        ["-B", "build", *options],
        ["--build", "build", "-j", jobs],
        ["--install", "build"],
    ):
        done = subprocess.run(
            ["cmake", *step], cwd=source, env=os.environ | search, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(
                f"{done.stdout}{done.stderr}\nbuilding {package} failed; "
                "see docs/reference/install.md"
            )


def main() -> None:
    prefix = Path(sys.prefix)
    _correct_wheel_paths(prefix)
    for package in ("tf2_msgs", "vision_msgs", "livox_ros_driver2"):
        print(f"building {package}", flush=True)
        with tempfile.TemporaryDirectory() as source:
            _build(package, Path(source), prefix)


if __name__ == "__main__":
    main()
