"""Stopping a command at seeded moments. PDFNET_STOPS sets how many, for each way of stopping."""

import multiprocessing
import os
import resource
import signal
import time

import numpy as np
import pytest

MOMENTS = int(os.environ.get("PDFNET_STOPS", "1"))
in_every_way = pytest.mark.parametrize("stop", ["SIGTERM", "SIGKILL", "full disk"])


def stopped(arguments, stop, moment, begun, seconds, setup=""):
    """Stop it within `seconds` of the file `begun` appearing. Return its exit status.

    It goes through a fork server, since importing torch takes longer than the run.
    """
    rng = np.random.default_rng([len(stop), moment])
    room = int(10 ** rng.uniform(2, 5.5)) if stop == "full disk" else resource.RLIM_INFINITY
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [
            "pdfnet_core.adapt.stages",
            "torch._dynamo",
            "transformers.models.dinov2.modeling_dinov2",
        ]
    )
    code = f"""import os, resource, pdfnet_core.cli
{setup}
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
raise SystemExit(pdfnet_core.cli.main({list(map(str, arguments))}))"""
    (process := context.Process(target=exec, args=[code, {}])).start()
    if stop != "full disk":
        while process.is_alive() and not begun.exists():
            time.sleep(0.002)
        time.sleep(rng.uniform(0, seconds))
        process.terminate() if stop == "SIGTERM" else process.kill()
    process.join()
    assert process.exitcode in ((0, 1) if stop == "full disk" else (0, 143, -getattr(signal, stop)))
    return process.exitcode
