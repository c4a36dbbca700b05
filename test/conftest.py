import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Last, so that `colcon test` tests the installed package: the sources lack the compiled kernels.
ROOT = Path(__file__).resolve().parent.parent
sys.path[:] = [p for p in sys.path if Path(p).resolve() != ROOT] + [str(ROOT / "test"), str(ROOT)]

from tools.sim.render import write_drive

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# launch_testing's plugin imports every module itself, and one that skips would end the collection.
if int(pytest.__version__.partition(".")[0]) >= 7:

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(module_path, parent):
        if module_path.name != "test_launch.py":
            return pytest.Module.from_parent(parent, path=module_path)
else:

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(path, parent):
        if path.basename != "test_launch.py":
            return pytest.Module.from_parent(parent, fspath=path)


@pytest.fixture(autouse=True, scope="session")
def logs_reach_caplog():
    """Importing ROS's launch turns propagation off for every logger made afterwards."""
    for module in ROOT.glob("pdfnet_core/**/*.py"):
        parts = module.relative_to(ROOT).with_suffix("").parts
        logging.getLogger(".".join(parts).removesuffix(".__init__")).propagate = True


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    """Other people's data, which the repository may not hold."""
    places = [os.environ.get("PDFNET_DATA"), ROOT / "data", ROOT.parent / "shared/data"]
    for place in filter(None, places):
        if (Path(place) / "kitti_clip").is_dir():
            return Path(place).resolve()
    pytest.skip("needs the KITTI and CamVid samples; set PDFNET_DATA")


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drive") / "a street"
    write_drive(folder, 6)
    return folder


@pytest.fixture(scope="session")
def kitti_bag(data, tmp_path_factory):
    pytest.importorskip("kitti2mcap")

    bag = tmp_path_factory.mktemp("bag") / "drive.mcap"
    options = ["--date", "2011_09_26", "--drive", "0002", "--frames", "10"]
    command = [Path(sys.executable).with_name("kitti2mcap"), *options]
    subprocess.run([*command, "--kitti-dir", data / "kitti_raw", "--output", bag], check=True)
    return bag


@pytest.fixture
def rig():
    from ros_helpers import open_rig

    with open_rig() as opened:
        yield opened


@pytest.fixture
def encoder(outside_the_checkout, monkeypatch):
    """A DINOv2 with random weights, and narrow enough to be quick."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from pdfnet_core.models.encoder import DEFAULT_ENCODER, Encoder

    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 1}
    transformers.Dinov2Model(transformers.Dinov2Config(**shape)).save_pretrained("my encoder")
    monkeypatch.setenv("PDFNET_ENCODER", "my encoder")
    return Encoder(DEFAULT_ENCODER, torch.device("cpu"))
