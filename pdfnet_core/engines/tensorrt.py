"""Moving an ONNX network from ONNX Runtime's CUDA provider to TensorRT, once its engine is built.

Building takes minutes, and cannot be interrupted. So a child process, which runs this module,
builds the engine into the user's cache while CUDA labels the frames.
"""

import fcntl
import hashlib
import json
import logging
import os
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.engines.onnx_session import CUDA, TENSORRT, gpu_session
from pdfnet_core.errors import one_line

_log = logging.getLogger(__name__)
# Enough to load a cached engine, and well within segment_node's limit on one frame.
_LOADING_SECONDS = 20
_LEAST_AGREEMENT, _TOLERANCE = 0.97, 0.05


class Build(NamedTuple):
    """What decides a TensorRT engine. The child gets it as JSON."""

    path: str
    gpu: int
    threads: int
    input_name: str
    shape: list[int]
    lengths: dict[str, int]
    """The lengths of the input's named axes."""
    cache: str

    def open(self) -> Any:
        """Return the session. This builds the engine unless the cache has it."""
        profile = f"{self.input_name}:{'x'.join(map(str, self.shape))}"
        options = {
            "device_id": self.gpu,
            "trt_engine_cache_enable": True,
            "trt_engine_cache_path": self.cache,
            **{f"trt_profile_{bound}_shapes": profile for bound in ("min", "opt", "max")},
        }
        providers: dict[str, Any] = {TENSORRT: options, CUDA: {"device_id": self.gpu}}
        # Where TensorRT takes a graph in parts, the profile alone leaves their inputs' sizes open.
        return gpu_session(Path(self.path), self.threads, providers, self.lengths)

    def cached_engines(self) -> list[Path]:
        return list(Path(self.cache).glob("*.engine"))


class TensorRt:
    """Runs inputs of the first one's shape on TensorRT once it is ready, and the rest on `cuda`."""

    def __init__(self, path: Path, cuda: Any, gpu: int, threads: int) -> None:
        self._path, self._cuda, self._gpu, self._threads = path.resolve(), cuda, gpu, threads
        self._shape: tuple[int, ...] | None = None
        self._builder: _Builder | None = None
        self._session: Any = None

    @property
    def is_running(self) -> bool:
        return self._session is not None

    def run(self, outputs: list[str], inputs: dict[str, Array]) -> Any:
        """Do what a session's `run` does, for a network with one input."""
        (image,) = inputs.values()
        try:
            if self._shape is None:
                self._shape = image.shape
                self._builder = _Builder(self._describe(image.shape))
            if image.shape == self._shape:
                if self._builder and self._builder.is_done():
                    self._session, self._builder = self._builder.build.open(), None
                    _check_agreement(*(s.run(outputs, inputs) for s in (self._session, self._cuda)))
                    _log.info("TensorRT now runs %s", self._path.name)
                if self._session:
                    return self._session.run(outputs, inputs)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            self._session = self._builder = None
            _log.warning(
                "TensorRT is not used, so %s runs on CUDA (cuda:%d): %s",
                *(self._path.name, self._gpu, one_line(error)[:400]),
            )
        return self._cuda.run(outputs, inputs)

    def _describe(self, shape: tuple[int, ...]) -> Build:
        (stated,) = self._cuda.get_inputs()
        axes = zip(stated.shape, shape, strict=False)
        lengths = {axis: length for axis, length in axes if isinstance(axis, str)}
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
        name = f"{_checksum(self._path)}-{'x'.join(map(str, shape))}-gpu{self._gpu}"
        cache = str(root / "pdfnet/tensorrt" / name)
        return Build(
            str(self._path), self._gpu, self._threads, stated.name, list(shape), lengths, cache
        )


class _Builder:
    """The child process. It is ended when this object goes, or at the latest when Python does."""

    def __init__(self, build: Build) -> None:
        self.build = build
        Path(build.cache).mkdir(parents=True, exist_ok=True)
        is_cached = bool(build.cached_engines())
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            [sys.executable, "-m", __name__, json.dumps(build)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            cwd=build.cache,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            # Ctrl-C must not reach it, or that would count as a failed build.
            start_new_session=True,
        )
        weakref.finalize(self, _end, self._child, self._errors)
        if is_cached:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_LOADING_SECONDS)
        if self._child.returncode is None:
            _log.info("CUDA runs the network while TensorRT builds its engine in %s", build.cache)

    def is_done(self) -> bool:
        """Say whether the engine is in the cache, and raise if it never will be."""
        if status := self._child.poll():
            # A file that was cut short would otherwise fail at every start.
            for engine in self.build.cached_engines():
                engine.unlink(missing_ok=True)
            self._errors.seek(0)
            lines = self._errors.read().decode(errors="replace").strip().splitlines()
            raise RuntimeError(f"its builder ended with status {status}. {''.join(lines[-1:])}")
        return status == 0


def _end(child: "subprocess.Popen[bytes]", errors: IO[bytes]) -> None:
    child.kill()
    child.wait()
    errors.close()


def _checksum(path: Path) -> str:
    """Identify the weights, which ONNX Runtime leaves out when it names a cached engine."""
    content = path.read_bytes()
    digest = hashlib.sha256(content)
    # An exporter may put the weights into a file beside the graph, which then names that file.
    for other in sorted(path.parent.iterdir()):
        if other != path and os.fsencode(other.name) in content and other.is_file():
            digest.update(other.read_bytes())
    return digest.hexdigest()[:16]


def _check_agreement(results: list[Array], expected: list[Array]) -> None:
    for ours, theirs in zip(results, expected, strict=True):
        share = np.isclose(ours, theirs, _TOLERANCE, _TOLERANCE).mean()
        if share < _LEAST_AGREEMENT:
            raise RuntimeError(f"only {share:.1%} of its output agrees with CUDA's")


def _build(build: Build) -> None:
    with Path(build.cache, "lock").open("w") as lock:
        # Of several processes that start together, one builds and the others load its engine.
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            build.open()
        except Exception as error:
            sys.exit(one_line(error))


if __name__ == "__main__":
    _build(Build(*json.loads(sys.argv[1])))
