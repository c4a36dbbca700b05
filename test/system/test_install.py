"""The package as users install it, run outside the checkout."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ros_helpers import pixels, stamps  # isort: skip

from sensor_msgs.msg import Image

from helpers import ROOT, pdfnet, read_labels, street
from pdfnet_core import Segmenter
from tools.harness import wait_until

ABSENT = ["torch", "safetensors", "rosbags", "matplotlib", "cv_bridge", "onnx"]
DETECTING = """import sys, cv2
from pdfnet_core import Detector
print(len(Detector()(cv2.cvtColor(cv2.imread(sys.argv[1]), cv2.COLOR_BGR2RGB)).detections))
"""


def hiding(packages):
    """Return code that makes them missing. A None in `sys.modules` would trip SciPy up."""
    return f"""import sys
class Hiding:
    def find_spec(name, *_):
        if name in {list(packages)}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)
sys.meta_path.insert(0, Hiding)
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_source(target):
    if "COLCON_PREFIX_PATH" in os.environ or "COLCON" in os.environ:
        pytest.skip("colcon has already installed the package under test")
    skipped = shutil.ignore_patterns(
        ".*", "*.so", "*.egg-info", "__pycache__", "build", "data", "out", "runs"
    )
    return shutil.copytree(ROOT, target, ignore=skipped)


@pytest.fixture(scope="module")
def building(tmp_path_factory):
    """The environment of a build."""
    words = sys.executable, Path(__file__).with_name("caching_gcc.py"), tmp_path_factory.mktemp("o")
    return os.environ | {"CC": shlex.join(map(str, words))}


@pytest.fixture(scope="module", params=[[], ["--symlink-install"]], ids=["copied", "symlinked"])
def workspace(request, tmp_path_factory, building):
    pytest.importorskip("colcon_core")
    folder = tmp_path_factory.mktemp("workspace")
    copy_source(folder / "src/pdfnet_ros")
    run(sys.executable, "-m", "colcon", "build", *request.param, cwd=folder, env=building)
    return folder


def python_path(workspace):
    # Not local_setup.bash, which fails where the interpreter's path holds a space.
    script = '. install/pdfnet_ros/share/pdfnet_ros/package.bash; echo -n "$PYTHONPATH"'
    path = run("bash", "-c", script, cwd=workspace)
    assert path.startswith(str(workspace))
    return path


def without_extras(folder, installed, *more):
    """Return an environment that sees the installed copy, and none of the optional packages."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(
        hiding([*ABSENT, *more])
        + "sys.meta_path[:] = [f for f in sys.meta_path if 'editable' not in repr(f)]\n"
    )
    return os.environ | {"PYTHONPATH": f"{folder}:{installed}"}


def test_the_tests_load_without_the_optional_packages():
    """One import that fails would end all of `colcon test`."""
    script = hiding(ABSENT) + "import pytest; "
    run(sys.executable, "-c", script + "sys.exit(pytest.main())", "--collect-only", ROOT / "test")


def test_the_colcon_installed_node_needs_only_rosdeps_packages(rig, workspace, drive):
    env, prefix = (
        without_extras(workspace / "site", python_path(workspace), "tqdm"),
        workspace / "install/pdfnet_ros",
    )
    where = run(
        sys.executable,
        "-c",
        "import pdfnet_core.native._native as n; print(n.__file__)",
        env=env,
        cwd="/",
    )
    assert where.startswith(str(workspace))
    assert (prefix / "share/pdfnet_ros/launch/../config/segment.yaml").exists()
    with rig.start(command=[sys.executable, prefix / "lib/pdfnet_ros/segment_node"], env=env):
        assert np.array_equal(pixels(rig.ask(street())), Segmenter()(street()).labels)
        with rig.start(
            "play",
            drive,
            "--loop",
            command=[sys.executable, prefix / "lib/pdfnet_ros/play"],
            env=env,
        ):
            wait_until(lambda: rig.labels[-1].width == 1242)


def test_a_kitti_bag_plays_into_the_installed_node_and_cv_bridge_reads_it(
    rig, workspace, kitti_bag
):
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    overlays, programs = (
        rig.collect(Image, "overlay"),
        workspace / "install/pdfnet_ros/lib/pdfnet_ros",
    )
    env = os.environ | {"PYTHONPATH": python_path(workspace)}
    with (
        rig.start(command=[sys.executable, programs / "segment_node"], env=env),
        rig.start(
            "play", kitti_bag, "--loop", command=[sys.executable, programs / "play"], env=env
        ),
    ):
        wait_until(lambda: overlays and rig.labels)
    assert stamps(rig.labels)[0] // 10**9 in (1317042164, 1317042165)
    assert np.array_equal(bridge.imgmsg_to_cv2(rig.labels[0], "mono8"), pixels(rig.labels[0]))
    assert np.array_equal(bridge.imgmsg_to_cv2(overlays[0], "bgr8"), pixels(overlays[0])[..., ::-1])


def test_the_opencv_that_pip_gives_maps_a_drive(drive, tmp_path):
    """The other tests have OpenCV 4, as ROS does."""
    newest = ROOT / ".venv/opencv5"
    if not newest.is_dir():
        pytest.skip("`make setup` installs OpenCV 5")
    env = os.environ | {"PYTHONPATH": str(newest)}
    assert run(sys.executable, "-c", "import cv2; print(cv2.__version__)", env=env) >= "5"
    run(
        Path(sys.executable).with_name("pdfnet"), "segment", drive, "--out", tmp_path / "5", env=env
    )
    assert pdfnet("segment", drive, "--out", tmp_path / "4") == 0
    old, new = (json.loads((tmp_path / out / "map.json").read_text()) for out in "45")
    assert len(new["landmarks"]) == len(old["landmarks"]) > 0


def test_pip_installs_from_an_sdist_through_a_wheel_and_from_git(drive, tmp_path, building):
    pytest.importorskip("build.env")
    source, frame = copy_source(tmp_path / "source"), next(drive.rglob("image_02/data/*.png"))
    run(
        sys.executable,
        "-m",
        "build",
        "--no-isolation",
        "--outdir",
        tmp_path / "dist",
        source,
        cwd="/",
        env=building,
    )
    run("git", "init", "-q", cwd=source)
    run("git", "add", ".", cwd=source)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "-qm.",
        cwd=source,
    )
    for name, origin in {
        "wheel": next(tmp_path.glob("dist/*.whl")),
        "git": f"git+{source.as_uri()}",
    }.items():
        target = tmp_path / name
        run(
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-index",
            "--no-build-isolation",
            "--target",
            target,
            origin,
            env=building,
        )
        env = without_extras(tmp_path / f"site-{name}", target)
        run(target / "bin/pdfnet", "segment", drive, "--out", target / "results", env=env, cwd="/")
        assert len(read_labels(target / "results")) == 6
        version = run(target / "bin/pdfnet", "--version", env=env, cwd="/").split()[-1]
        assert (target / f"pdfnet_ros-{version}.dist-info").is_dir()
        assert int(run(sys.executable, "-c", DETECTING, frame, env=env, cwd="/")) > 0
