"""`pdfnet import`, `pdfnet export` and `pdfnet models`."""

from argparse import Namespace
from typing import Any

from pdfnet_core.detection.reader_file import is_reader, read_reader
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import write_atomically
from pdfnet_core.model_file import (
    Model,
    read_model,
    read_model_or_teacher,
    shipped_models,
    write_model,
)


def import_model(options: Namespace) -> None:
    from pdfnet_core.models.authors import import_checkpoint

    _check_output(options)
    model = import_checkpoint(options.checkpoint)
    write_model(model, options.out)
    print(f"{options.out}: {model.architecture.name}, trained on {model.about['training_data'][0]}")


def export_model(options: Namespace) -> None:
    from pdfnet_core.engines.export import to_onnx

    _check_output(options)
    write_atomically(options.out, to_onnx(read_model(options.model), options.precision == "fp16"))
    print(options.out)


def list_models(options: Namespace) -> None:
    for name in options.models or [*shipped_models(), "reader"]:
        if is_reader(name):
            _describe_reader(name)
        else:
            _describe_model(name)


def _describe_model(name: str) -> None:
    model = read_model_or_teacher(name)
    parameters = sum(t.size for key, t in model.tensors.items() if ".running_" not in key)
    print(f"{name}: {model.network}, {parameters:,} parameters")
    print(f"  classes: {', '.join(model.classes.names)}")
    if isinstance(model, Model) and model.boxes:
        print(f"  boxes: {', '.join(model.boxes.classes)}")
    _print_credits(model.about)
    for data, scores in model.about.get("scores", {}).items():
        print(f"  {data}: {scores['miou']:.1f} mIoU")


def _describe_reader(name: str) -> None:
    reader = read_reader(name)
    parameters = sum(t.size for key, t in reader.tensors.items() if not key.startswith("memory."))
    print(f"{name}: a reader of signs and lights, {parameters:,} parameters")
    print(f"  kinds: {', '.join(reader.kinds)}")
    _print_credits(reader.about)


def _print_credits(about: dict[str, Any]) -> None:
    for key in ("training_data", "terms"):
        for line in about.get(key, []):
            print(f"  {key.replace('_', ' ')}: {line}")


def _check_output(options: Namespace) -> None:
    if options.out.exists() and not options.overwrite:
        raise PdfnetError(f"{options.out} exists; choose another --out, or add --overwrite")
