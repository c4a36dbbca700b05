"""`pdfnet review`: apply the verdicts that map.html has saved."""

from argparse import Namespace
from collections import Counter

from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import folder_lock
from pdfnet_core.outputs.map_folder import MAP, PAGE, further_maps, load_map_and_files, save_map
from pdfnet_core.outputs.verdicts import apply_verdicts, read_verdicts


def review(options: Namespace) -> None:
    folder = options.folder
    if not (folder / MAP).is_file():
        raise PdfnetError(f"{folder} has no {MAP}; give the map's folder first, then the verdicts")
    # A running map_node takes the same lock to save.
    with folder_lock(folder):
        content, files = load_map_and_files(folder)
        verdicts = read_verdicts(options.file, content) if options.file else []
        content, changed = apply_verdicts(content, verdicts)
        save_map(folder, content, files, [own.name for own in further_maps(folder)])
    if options.file:
        counts = Counter(own.review or "unreviewed again" for own in changed)
        summary = ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))
        print(summary or "no verdict changes the map")
    print(f"{len(content.landmarks)} landmarks: {folder / PAGE}")
