"""Which files in a result folder are ours, so that `--overwrite` removes no others.

The lines of `detections.jsonl` are the record: each names a frame before its label image is made.
"""

import json
from pathlib import Path

import yaml

from pdfnet_core import data_folder
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import partial_path
from pdfnet_core.outputs.drafts import FOR_TOOLS
from pdfnet_core.outputs.job_record import JobRecord, remove_record, write_record
from pdfnet_core.outputs.map_folder import BESIDE, CROPS, MAP, further_maps, map_files
from pdfnet_core.outputs.trajectory import TRAJECTORY, is_our_trajectory

LABELS, VIDEO, LINES, BAG = "labels", "overlay.mp4", "detections.jsonl", "bag"
OVERLAYS = "overlays"
NAMESPACE = "/pdfnet/"
_LINE_START = b'{"frame": "'
_LINE_KEYS = {"frame", "stamp_ns", "frame_id", "detections"}


def claim_folder(
    folder: Path,
    source: Path,
    overwrite: bool,
    save_frames: bool,
    bag: bool = True,
    maps: bool = False,
    record: JobRecord | None = None,
) -> None:
    """Make room for new results. If that is refused, nothing has been removed.

    A job gives the `record` that marks the folder as begun.
    """
    for name in (*data_folder.PARTS, *FOR_TOOLS) if save_frames else ():
        # Never replaced, since the masks may hold hours of corrections.
        if (folder / name).exists():
            raise PdfnetError(f"{folder / name} exists; choose another --out, or move it away")
    names = LABELS, VIDEO, LINES, BAG, *[MAP] * maps
    earlier = [folder / name for name in names if (folder / name).exists()]
    if earlier and not overwrite:
        raise PdfnetError(f"{earlier[0]} exists; choose another --out, or add --overwrite")
    ours, needed = _our_files(folder), [folder / VIDEO, folder / LINES]
    further = [path.parent for path in ours if path.name == MAP and path.parent != folder]
    replaced = {*earlier, *{path.parent for path in ours} - {folder}}
    if any(source.resolve().is_relative_to(path.resolve()) for path in replaced):
        raise PdfnetError(f"the results would replace the input {source}; choose another --out")
    if maps:
        needed += [folder / name for name in (MAP, TRAJECTORY, *BESIDE)]
    if bag and (folder / BAG).exists():
        needed += (folder / BAG).iterdir() if (folder / BAG).is_dir() else [folder / BAG]
    for path in needed:
        if path.exists() and path not in ours:
            raise not_ours(path)
    # First, so that a half-emptied folder never counts as finished.
    if record:
        write_record(folder, record)
    else:
        remove_record(folder)
    for path in ours:
        path.unlink(missing_ok=True)
    for part in (folder / BAG, *(own / CROPS for own in further), *further):
        if part.is_dir() and not any(part.iterdir()):
            part.rmdir()


def not_ours(path: Path) -> PdfnetError:
    return PdfnetError(
        f"{path} is not known as a result of pdfnet segment, so it is kept; "
        "move it away, or choose another --out"
    )


def _our_files(folder: Path) -> list[Path]:
    """List our files, with `detections.jsonl` last so that a stopped removal can be repeated."""
    names = _recorded_pictures(folder / LINES)
    if names is None:
        return []
    pictures = [folder / name for name in names if name.count("/") == 1]
    bag = ("bag.mcap", "metadata.yaml.tmp", "metadata.yaml") if _is_our_bag(folder / BAG) else ()
    maps = *further_maps(folder), folder
    return [
        *filter(is_our_trajectory, (own / TRAJECTORY for own in maps)),
        *(path for own in maps for path in map_files(own)),
        *pictures,
        *map(partial_path, pictures[-2:]),
        *(folder / BAG / name for name in bag),
        folder / VIDEO,
        folder / LINES,
    ]


def _recorded_pictures(path: Path) -> list[str] | None:
    """Return the pictures that `detections.jsonl` names, or None if we did not write it."""
    if not path.is_file():
        return None
    names: list[str] = []
    with path.open("rb") as file:
        for line in filter(bytes.strip, file):
            try:
                record = json.loads(line)
            except ValueError:
                # A kill or a full disk may have cut the last line.
                is_cut = not line.endswith(b"\n") and _LINE_START.startswith(line[:11])
                return names if is_cut else None
            if not (isinstance(record, dict) and record.keys() >= _LINE_KEYS):
                return None
            kinds = [LABELS, OVERLAYS] if "overlay" in record else [LABELS]
            names += [f"{kind}/{record['frame']}.png" for kind in kinds]
    return names


def _is_our_bag(folder: Path) -> bool:
    try:
        about = yaml.safe_load((folder / "metadata.yaml").read_bytes())
        about = about["rosbag2_bagfile_information"]
        topics = [entry["topic_metadata"]["name"] for entry in about["topics_with_message_count"]]
        is_named_so = about["relative_file_paths"] == ["bag.mcap"]
        return is_named_so and all(topic.startswith(NAMESPACE) for topic in topics)
    except FileNotFoundError:
        return (folder / "metadata.yaml.tmp").exists() or _is_unfinished(folder / "bag.mcap")
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return False


def _is_unfinished(path: Path) -> bool:
    """Say whether this is an MCAP file as our writer leaves it when it is killed."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(64)
        file.seek(max(0, path.stat().st_size - 8))
        # A finished MCAP file ends with the magic bytes that it starts with.
        return not head or (b"rosbags" in head and file.read() != head[:8])
