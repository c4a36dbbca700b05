"""The `pdfnet` command's arguments. The work is in `commands`, imported only when needed."""

import argparse
import dataclasses
import importlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pdfnet_core import __version__
from pdfnet_core.detection.settings import DetectionSettings
from pdfnet_core.engines import ENGINES, PRECISIONS
from pdfnet_core.errors import run_command
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.mapping.mapper import MapSettings

_MODEL_HELP = "a shipped model's name, or a model file"
_COVERS_HELP = "YAML: which of the data's classes covers which of the model's"


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    module, function = options.run.split(".")
    module = f"pdfnet_core.commands.{module}"
    return run_command(lambda: getattr(importlib.import_module(module), function)(options))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("pdfnet", description="Semantic segmentation with PDFNet.")
    parser.add_argument("--version", action="version", version=f"pdfnet {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: str, summary: str) -> Any:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        return subparser.add_argument

    _segment_arguments(command("segment", "segment.segment", "label a recording or images"))
    add = command("review", "review.review", "apply the verdicts that a map's map.html has saved")
    add("folder", type=Path, metavar="DIR", help="the folder that holds map.json")
    add("file", type=Path, nargs="?", metavar="FILE", help="without it, only the page is renewed")
    _evaluate_arguments(command("evaluate", "evaluate.evaluate", "score a model on labelled data"))
    _adapt_arguments(command("adapt", "adapt.adapt", "make a model for your site and classes"))
    for name, kind, summary in (
        ("train", "RECIPE", "train a model or a reader, or resume its run"),
        ("study", "STUDY", "train and score a grid of models, subset sizes and seeds"),
    ):
        add = command(name, f"train.{name}", summary)
        add("file", type=Path, metavar=kind, help="a YAML file, or a shipped one's name")
        add("overrides", nargs="*", metavar="KEY=VALUE", help="replaces the file's value")

    add = command("import", "models.import_model", "convert a checkpoint of the paper's authors")
    add("checkpoint", type=Path)
    _output_arguments(add, "M.safetensors")
    add = command("export", "models.export_model", "write a model as ONNX")
    add("model", help=_MODEL_HELP)
    _output_arguments(add, "M.onnx")
    add("--precision", choices=["fp32", "fp16"], default="fp32", help="default: fp32")
    add = command("models", "models.list_models", "list models with their scores and terms")
    add("models", nargs="*", metavar="MODEL", help="default: the shipped ones")

    add = command("bench", "bench.bench", "time a model, or each stage on a recording")
    add("input", type=Path, nargs="?", help="as for segment; without it, only the network is timed")
    add("--frames", type=_positive, help="default: 300 of a recording, or else 50")
    add("--size", type=_size, metavar="WxH", help="without a recording (default: 1242x375)")
    _recording_arguments(add)
    return parser


def _segment_arguments(add: Any) -> None:
    kinds = "a bag, KITTI raw drive, video, image or folder of images"
    add("inputs", type=Path, nargs="+", metavar="input", help=f"{kinds}; several get a folder each")
    _output_arguments(add, "DIR")
    add("--jobs", type=_positive, metavar="N", help="process N recordings at once (default: 1)")
    add("--cluster", type=_address, metavar="ADDRESS", help="process them on this Dask cluster")
    _recording_arguments(add)


def _recording_arguments(add: Any) -> None:
    defaults = DetectionSettings()
    add("--topic", help="the bag's image topic, if it has several")
    add("--cloud", "--depth", metavar="TOPIC", help="the bag's cloud or depth image topic")
    add("--camera-info", metavar="TOPIC", help="the bag's CameraInfo topic")
    add("--odometry", metavar="TOPIC", help="the bag's topic of the vehicle's poses")
    add("--pose-frame", metavar="FRAME", help="the frame whose poses that topic holds")
    _segmenter_arguments(add)
    add("--classes", nargs="*", default=defaults.classes, metavar="NAME", help="what to detect")
    add("--min-chance", type=float, default=defaults.min_chance, help="default: %(default)s")
    add("--min-area", type=int, default=defaults.min_area, help="in the input's pixels")
    add("--min-score", type=float, default=defaults.min_score, help="the least mean confidence")
    add("--ignore", dest="ignore_mask", default="", metavar="MASK.png", help="where to detect none")
    add("--reader", default=defaults.reader, metavar="FILE", help="your own reader of signs")
    add("--no-track", action="store_true", help="for images that are no sequence")
    add("--no-3d", action="store_true", help="ignore the input's lidar")
    add("--no-bag", action="store_true", help="write no MCAP bag")
    add("--every", type=_positive, default=1, metavar="N", help="take every Nth frame, untracked")
    add("--save-frames", action="store_true", help="write frames and draft masks to train on")
    add("--pick", type=_positive, metavar="N", help="save only the N most varied and uncertain")
    add("--draft-with", metavar="MODEL", help="draft the saved masks with this, such as teacher")
    add("--draft-for", choices=["cvat", "labelme"], help="write the drafts for that tool too")
    _settings_arguments(add, LocateSettings)
    _settings_arguments(add, MapSettings)
    add("--from-map", type=Path, metavar="DIR", help="find the drive's place in that map")
    add("--no-map", action="store_true", help="write no map")


def _adapt_arguments(add: Any) -> None:
    add("labelled", type=Path, help="a data folder, or a labelling tool's export, zipped or not")
    recordings = {"type": Path, "nargs": "+", "action": "extend", "default": [], "metavar": "INPUT"}
    add("--unlabelled", **recordings, help="bags, videos or folders of the same site")
    add("--out", required=True, type=Path, metavar="DIR")
    add("--minutes", type=float, default=30, help="for the whole job (default: %(default)s)")
    add("--model", help="the model to start from (default: default)")
    add("--from-scratch", action="store_true", help="use none of our non-commercial weights")
    add("--unpainted", choices=["background", "unlabelled"], help="what such pixels mean")
    add("--covers", type=Path, metavar="FILE", help=_COVERS_HELP)
    add("--topic", help="the bags' image topic, if they have several")
    add("--threads", type=_positive, help="default: OMP_NUM_THREADS, or else one for each core")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")


def _settings_arguments(add: Any, kind: Any) -> None:
    """Give each field of a node's settings a flag."""
    for field in dataclasses.fields(kind):
        flag, default = "--" + field.name.replace("_", "-"), field.default
        forms: dict[type, Any] = {
            bool: {"action": "store_true"},
            tuple: {"nargs": "*", "metavar": "NAME"},
        }
        form = forms.get(type(default), {"type": type(default)})
        shown = " Default: %(default)s" if default else ""
        add(flag, **form, default=default, help=field.metadata["meaning"] + shown)


def _evaluate_arguments(add: Any) -> None:
    _segmenter_arguments(add)
    add("--dataset", required=True, help="bdd, camvid, cityscapes, kitti or folder")
    add("--root", required=True, type=Path, metavar="DIR")
    add("--boxes", type=Path, metavar="FILE", help="COCO JSON; default: DIR/boxes.json, if there")
    add("--split", default="val", help="default: val")
    add("--size", type=_size, metavar="WxH", help="resize frames and masks first")
    add("--unpainted", choices=["auto", "background", "void"], default="auto", help="in an export")
    add("--covers", type=Path, metavar="FILE", help=_COVERS_HELP)
    add("--json", type=Path, metavar="FILE", help="write the scores here too")
    add("--pictures", type=Path, metavar="DIR", help="write plots and the worst errors")


def _segmenter_arguments(add: Any) -> None:
    add("--model", default="default", help=f"{_MODEL_HELP}, or any network as ONNX")
    add("--engine", default="auto", help=", ".join(ENGINES))
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--precision", default="auto", help=", ".join(PRECISIONS))
    add("--threads", type=_positive)
    add("--max-pixels", type=_positive, help="larger frames are scaled down")


def _output_arguments(add: Any, name: str) -> None:
    add("--out", required=True, type=Path, metavar=name)
    add("--overwrite", action="store_true", help="replace earlier output")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _address(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty; give one such as tcp://127.0.0.1:8786")
    return text


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"([1-9]\d{0,3})x([1-9]\d{0,3})", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 480x368, up to 9999x9999")
    return int(sides[1]), int(sides[2])
