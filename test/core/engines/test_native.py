"""The C code by itself, over random shapes: under sanitizers, and built for Arm."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from helpers import ROOT, random_model, street
from pdfnet_core.engines.cpu import BITS, PRECISIONS, CpuEngine, packed
from pdfnet_core.native import _native

NATIVE = ROOT / "pdfnet_core/native"
# The first six have each precision with and without strides. Raise it after changing the kernels.
CASES = int(os.environ.get("PDFNET_NATIVE_CASES", "6"))

# Optimised or unrolled, the instrumented code takes minutes to compile.
QUICK = ["-O0", "-DUNROLL=", "-fno-sanitize-recover=all"]
ADDRESSES = [*QUICK, "-fPIC", "-fsanitize=address,undefined"]


@pytest.fixture(autouse=True)
def weights_that_suit_every_instruction_set(monkeypatch):
    if "avx2" in _native.instruction_sets():
        monkeypatch.setenv("PDFNET_CPU_KERNELS", "avx2")


def build(folder, compiler, flags, native=NATIVE):
    sources = [path for path in native.glob("*.c") if "binding" not in path.name]
    sources.append(ROOT / "test/core/engines/native_driver.c")
    common = [compiler, "-std=gnu11", "-ffp-contract=fast", "-pthread", f"-I{NATIVE}", *flags]
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda source: subprocess.run([*common, "-c", source], cwd=folder, check=True),
                sources,
            )
        )
    subprocess.run([*common, *folder.glob("*.o"), "-lm", "-o", folder / "driver"], check=True)
    return folder / "driver"


@pytest.fixture(scope="module")
def instrumented(tmp_path_factory):
    return build(tmp_path_factory.mktemp("instrumented"), "gcc", ADDRESSES)


def check(command, pixels, has_int16=True):
    """Compare the driver's labels with the installed engine's; return its instruction sets."""
    rng = np.random.default_rng(1)
    for case in range(CASES):
        strided, depth, threads = case % 2, 3 * rng.integers(1, 5), rng.integers(1, 7)
        classes, width = int(2 ** rng.uniform(0, 8)), int(16 * 2 ** rng.uniform(0, 4.5))
        if case < 2:  # Wide enough to fuse the half-size stage, and to need several strips.
            depth, threads, width = 3, 2, 1290
        height = rng.integers(16, max(20, pixels // width))
        boxes = ("a", "b") if case % 4 < 3 else ()
        model = random_model(f"pdfnet{depth}{'-2s' * strided}", classes, case, boxes)
        precision = ("fp32", "int8", "int16")[case % 3]
        if not has_int16 or precision not in PRECISIONS[_native.instruction_sets()[0]]:
            precision = "fp32"
        frame, weights, bits = street(width, height), packed(model, precision), BITS[precision]
        shape = np.int32(
            [bits, strided, depth, classes, model.box_planes, threads, height, width, len(weights)]
        )
        given = shape.tobytes() + weights.tobytes() + frame.tobytes()
        done = subprocess.run(command, input=given, capture_output=True)
        assert done.returncode == 0, (shape, done.stderr.decode())
        for labels in np.frombuffer(done.stdout, np.uint8).reshape(-1, height, width):
            engine = CpuEngine(model, 1, precision)
            assert (labels == engine(frame)[0]).mean() >= 0.999, shape
    return done.stderr.decode().split()


def test_clean_under_the_address_sanitizer(instrumented):
    assert check(["setarch", "-R", instrumented], 6000)


def test_clean_under_the_thread_sanitizer(tmp_path):
    # TSan cannot map its shadow memory under some kernels' address randomisation.
    assert check(
        ["setarch", "-R", build(tmp_path, "gcc", [*QUICK, "-O1", "-fsanitize=thread"])], 6000
    )


def test_avx512s_vector_width_on_any_processor(tmp_path):
    native = shutil.copytree(NATIVE, tmp_path / "native")
    (native / "portable.c").write_text(
        '#define LANES 16\n#define TILE_ROWS 12\n#include "all_kernels.h"\n'
        'const Kernels portable_kernels = KERNELS("wide");\n'
    )
    for own in native.glob("avx*.c"):
        own.unlink()
    dispatch = (NATIVE / "dispatch.c").read_text().replace("__x86_64__", "NO_PROCESSOR")
    if has_int16 := "avx2" in _native.instruction_sets():
        shutil.copy(ROOT / "test/core/engines/wide_int16.c", native)
        dispatch = dispatch.replace(
            "return NULL", "Pass wide_int16_encode; return wide_int16_encode"
        )
        plain = (NATIVE / "fixed.h").read_text()
        for name, product in (
            ("DOT_ADD", "ON_SHORTS(add_epi32, sum, ON_SHORTS(madd_epi16, a, b))"),
            ("BYTE_DOT_ADD", "(vec)wide_dpbusd((integers)sum, (integers)a, (integers)b)"),
        ):
            plain = re.sub(rf"__asm__\({name}[^;]*", f"sum = {product}", plain)
        (native / "fixed.h").write_text(plain)
    (native / "dispatch.c").write_text(dispatch)
    driver = build(tmp_path, "gcc", [*QUICK, "-Wno-psabi", "-fsanitize=address"], native)
    assert "wide" in check(["setarch", "-R", driver], 1500, has_int16)


def test_neon_under_qemu(tmp_path):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        pytest.skip("needs the packages gcc-aarch64-linux-gnu and qemu-user")
    driver = build(tmp_path, "aarch64-linux-gnu-gcc", ["-static", "-O3"])
    assert check(["qemu-aarch64", driver], 1500, has_int16=False) == ["neon"]


def test_training_and_regions_are_clean_under_sanitizers(tmp_path, instrumented):
    """Python itself is not instrumented, so the sanitizer's library is loaded before it."""
    pytest.importorskip("torch")
    package = shutil.copytree(
        ROOT / "pdfnet_core",
        tmp_path / "pdfnet_core",
        ignore=shutil.ignore_patterns("*.so", "weights"),
    )
    kernels = [own for own in instrumented.parent.glob("*.o") if "driver" not in own.name]
    inputs = [f"-I{sysconfig.get_path('include')}", *NATIVE.glob("*binding.c"), *kernels]
    subprocess.run(
        ["gcc", *ADDRESSES, "-shared", *inputs, "-o", package / "native/_native.so"], check=True
    )
    libraries = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    env = {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONPATH": str(tmp_path),
    }
    script = ROOT / "test/core/engines/binding_checks.py"
    done = subprocess.run(
        ["setarch", "-R", sys.executable, script],
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and done.stdout.startswith(str(package)), done.stderr[-3000:]
