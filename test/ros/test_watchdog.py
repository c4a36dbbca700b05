"""segment_node's limit on one frame, with an ONNX network on a stand-in for the GPU."""

import os
import sys
import time
from pathlib import Path

import ros_helpers  # noqa: F401  # isort: skip

from helpers import street
from onnx_gpu_stand_in import StandIn, write_network
from tools.harness import wait_until

LIMIT = 2
NODE = (
    "import sys; from pdfnet_ros import executables, segment_node\n"
    f"segment_node._STUCK_SECONDS = {LIMIT}\n"
    "sys.exit(executables.segment_node())"
)


def start(rig, gpu):
    gpu.install_in_children()
    path = os.pathsep.join(filter(None, [str(gpu.folder), os.environ.get("PYTHONPATH")]))
    return rig.start(
        command=[sys.executable, "-c", NODE],
        env=os.environ | {"PYTHONPATH": path, "XDG_CACHE_HOME": str(gpu.folder / "cache")},
        model=str(write_network(gpu.folder / "net.onnx")),
        device="cuda:1",
    )


def test_frames_are_answered_while_tensorrt_builds_and_a_hang_ends_the_process(rig, tmp_path):
    gpu = StandIn(tmp_path)
    gpu.set("slow build")
    with start(rig, gpu) as node:
        rig.ask(street())
        wait_until(lambda: gpu.calls("build"))
        for _ in range(2 * LIMIT):
            time.sleep(1)
            assert rig.ask(street())
        gpu.set("slow build", False)
        wait_until(lambda: rig.ask(street()) and "TensorRT now runs" in node.output)
        assert rig.diagnosis("")[1]["engine"] == "onnx (TensorRT)"
        gpu.set("hang")
        wait_until(lambda: rig.send(street()) and not node.running)
        assert node.child.returncode == 1 and f"no result for {LIMIT} s" in node.output


def test_stopping_the_node_ends_the_build(rig, tmp_path):
    gpu = StandIn(tmp_path)
    gpu.set("slow build")
    with start(rig, gpu) as node:
        rig.ask(street())
        wait_until(lambda: gpu.calls("build"))
        assert node.stop() == 0
    assert not Path(f"/proc/{gpu.calls('build')[0]['pid']}").exists()
