"""The executables in their own processes, on loopback, for the demo, tests and benchmarks."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

import pdfnet_ros
from pdfnet_ros.fastdds import profile_variable


def keep_ros_private() -> None:
    """Call before ROS starts: no packet then leaves the machine, or reaches another ROS user."""
    os.environ["ROS_DOMAIN_ID"] = str(random.SystemRandom().randrange(40, 100))
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    else:
        profile = Path(pdfnet_ros.__file__).with_name("fastdds.xml")
        os.environ[profile_variable()] = str(profile)


def executable(name: str) -> str:
    """Find an entry point, whether colcon or pip installed it."""
    prefixes = os.environ["AMENT_PREFIX_PATH"].split(":")
    folders = [f"{prefix}/lib/pdfnet_ros" for prefix in prefixes] + [f"{sys.prefix}/bin"]
    found = shutil.which(name, path=":".join(folders))
    if not found:
        raise FileNotFoundError(f"{name} is not installed; run `make setup` or `colcon build`")
    return found


def ros_arguments(namespace: str, remap: dict[str, str], **parameters: object) -> list[str]:
    arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
    for flag, pairs in (("-r", remap), ("-p", parameters)):
        for key, value in pairs.items():
            arguments += [flag, f"{key}:={value}"]
    return arguments


def parameter_file(path: Path, **nodes: dict[str, object]) -> list[str]:
    """Write a file of each named node's parameters, and return the arguments that load it."""
    sections = {f"/**/{node}": {"ros__parameters": own} for node, own in nodes.items() if own}
    path.write_text(json.dumps(sections, ensure_ascii=False), encoding="utf-8")
    return ["--ros-args", "--params-file", str(path)]


def wait_until(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.01)


class Process:
    """A child whose output is kept, and which ends with the `with` block."""

    def __init__(self, command: Sequence[object], env: dict[str, str] | None = None) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "output"
        with self._log.open("w") as log:
            self.child = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=env, cwd=self._folder.name
            )

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.stop()
        if failure:
            print(self.output, file=sys.stderr)
        self._folder.cleanup()

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self.child.poll() is None

    def memory_mb(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def stop(self) -> int:
        self.child.send_signal(signal.SIGINT)
        try:
            return self.child.wait(15)
        except subprocess.TimeoutExpired:
            self.child.kill()
            return self.child.wait()


class Probe(Node):
    """A node that stands in for the rest of a robot."""

    def collect(self, kind: type, topic: str, qos: Any = 100) -> list[Any]:
        """Return a list to which the topic's messages are added as they arrive."""
        messages: list[Any] = []
        self.create_subscription(kind, topic, lambda message: messages.append(message), qos)
        return messages

    def call(self, kind: Any, service: str, **fields: object) -> Any:
        client = self.create_client(kind, service)
        wait_until(client.service_is_ready)
        future = client.call_async(kind.Request(**fields))
        wait_until(future.done)
        return future.result()

    def discover(self, name: str, namespace: str) -> None:
        """Wait until the graph lists a node. Its services may answer before that."""
        wait_until(lambda: (name, namespace) in self.get_node_names_and_namespaces())

    def withdraw(self, publisher: Any) -> None:
        """Destroy a publisher on the executor's thread. From any other, that can end the thread."""
        wait_until(self.executor.create_task(self.destroy_publisher, publisher).done)


@contextmanager
def probe() -> Iterator[Probe]:
    """Yield a probe that spins in the background."""
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    node, executor = Probe("probe", context=context), SingleThreadedExecutor(context=context)
    executor.add_node(node)
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            executor.spin_once(0.05)

    thread = threading.Thread(target=spin, daemon=True)
    thread.start()
    try:
        yield node
    finally:
        done.set()
        thread.join()
        node.destroy_node()
        context.try_shutdown()
