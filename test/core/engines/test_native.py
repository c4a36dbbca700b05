"""The C code by itself, over random shapes: under sanitizers, and built for Arm."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from helpers import ROOT, random_model, street
from pdfnet_core.engines.cpu import CpuEngine, pack

NATIVE = ROOT / "pdfnet_core/native"
CASES = int(os.environ.get("PDFNET_NATIVE_CASES", "8"))


def build(folder, compiler, flags, native=NATIVE):
    sources = [path for path in native.glob("*.c") if "binding" not in path.name]
    sources.append(ROOT / "test/core/engines/native_driver.c")
    common = [
        compiler,
        "-O1",
        "-std=gnu11",
        "-ffp-contract=fast",
        "-pthread",
        f"-I{NATIVE}",
        *flags,
    ]
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda source: subprocess.run([*common, "-c", source], cwd=folder, check=True),
                sources,
            )
        )
    subprocess.run([*common, *folder.glob("*.o"), "-lm", "-o", folder / "driver"], check=True)
    return folder / "driver"


def check(command, pixels):
    """Compare the driver's labels with the installed engine's; return its instruction sets."""
    rng = np.random.default_rng(1)
    for case in range(CASES):
        strided, depth, threads = case % 2, 3 * rng.integers(1, 5), rng.integers(1, 7)
        classes, width = int(2 ** rng.uniform(0, 8)), int(16 * 2 ** rng.uniform(0, 4.5))
        if case < 2:  # Wide enough to fuse the half-size stage, and to need several strips.
            depth, threads, width = 3, 2, 1290
        height = rng.integers(16, max(20, pixels // width))
        model = random_model(f"pdfnet{depth}{'-2s' * strided}", classes, seed=case)
        frame, weights = street(width, height), pack(model)
        shape = np.array([strided, depth, classes, threads, height, width, len(weights)], np.int32)
        given = shape.tobytes() + weights.tobytes() + frame.tobytes()
        done = subprocess.run(command, input=given, capture_output=True)
        assert done.returncode == 0, (shape, done.stderr.decode())
        for labels in np.frombuffer(done.stdout, np.uint8).reshape(-1, height, width):
            assert (labels == CpuEngine(model, 1)(frame)[0]).mean() >= 0.999, shape
    return done.stderr.decode().split()


@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_clean_under_sanitizers(tmp_path, sanitizer):
    # Unrolled, the instrumented code takes minutes to compile.
    flags = [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all", "-DUNROLL="]
    # TSan cannot map its shadow memory under some kernels' address randomisation.
    assert check(["setarch", "-R", build(tmp_path, "gcc", flags)], 6000)


def test_avx512s_vector_width_on_any_processor(tmp_path):
    native = shutil.copytree(NATIVE, tmp_path / "native")
    (native / "portable.c").write_text(
        '#define LANES 16\n#define TILE_ROWS 12\n#include "all_kernels.h"\n'
        'const Kernels portable_kernels = KERNELS("wide");\n'
    )
    flags = ["-DUNROLL=", "-Wno-psabi", "-fsanitize=address"]
    assert "wide" in check(["setarch", "-R", build(tmp_path, "gcc", flags, native)], 1500)


def test_neon_under_qemu(tmp_path):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        pytest.skip("needs the packages gcc-aarch64-linux-gnu and qemu-user")
    driver = build(tmp_path, "aarch64-linux-gnu-gcc", ["-static", "-O3"])
    assert check(["qemu-aarch64", driver], 1500) == ["neon"]
