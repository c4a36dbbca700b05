"""What the box branch adds to the `cpu` engine's time, on a frame of KITTI's size."""

import argparse
from functools import partial

from benchmarks.timing import medians, without_boxes
from pdfnet_core.engines.cpu import open_cpu_engine
from pdfnet_core.model_file import read_model
from tools.sim.street import Street

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    model, frame = read_model(options.model), Street(0).view(0).rgb
    engines = {
        name: open_cpu_engine(own, options.threads, options.precision)
        for name, own in (("labels", without_boxes(model)), ("both", model))
    }
    times = medians({name: partial(engine, frame) for name, engine in engines.items()}, 30)
    print(
        f"{engines['both'].description}: {times['labels']:.1f} ms without boxes, "
        f"{times['both']:.1f} ms with them, {times['both'] / times['labels'] - 1:.1%} more"
    )
