"""Saving a running node's maps in the background, without replacing what it did not save itself."""

import itertools
import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import folder_lock
from pdfnet_core.mapping.map import Map
from pdfnet_core.outputs.live_review import LiveReview
from pdfnet_core.outputs.map_folder import MAP, NotOursError, load_map_and_files, save_map
from pdfnet_core.outputs.map_page import BRIEF_PAGE

_log = logging.getLogger(__name__)
_Version = tuple[int, int, int] | None


@dataclass
class _Home:
    """Where a map is saved."""

    chosen: Path | None
    """The folder that the user had chosen then."""
    folder: Path
    version: _Version = None
    """Of map.json, when it was last ours."""
    files: list[Path] | None = None
    content: Map | None = None
    said: set[str] = field(default_factory=set)
    review: LiveReview = field(default_factory=LiveReview)


class MapKeeper:
    """Each map has a number. One that was loaded has 0."""

    def __init__(self) -> None:
        self._homes: dict[int, _Home] = {}
        self._spares: dict[int, _Home] = {}
        """In the working folder, for the maps that the chosen folder would not take."""
        self._thread = ThreadPoolExecutor(1)

    def load(self, folder: Path) -> Map:
        with folder_lock(folder):
            content, files = load_map_and_files(folder)
            self._homes[0] = _Home(folder, folder, _version(folder), files, content)
        return content

    def save_changes(self, maps: Mapping[int, Map], chosen: Path | None) -> "Future[None]":
        """A map that cannot go where it should goes into a new folder."""
        return self._thread.submit(self._save_changes, maps, chosen)

    def save(self, maps: Mapping[int, Map], chosen: Path | None) -> "Future[Path]":
        """Save the last map on request, changed or not. It replaces one that was cleared."""
        return self._thread.submit(self._save_last, maps, chosen)

    @property
    def has_reviews(self) -> bool:
        return any(home.review.landmarks for home in list(self._homes.values()))

    def review_of(self, number: int) -> LiveReview:
        """Return the verdicts that saving has found in a map's folder."""
        return home.review if (home := self._homes.get(number)) else LiveReview()

    def close(self) -> None:
        self._thread.shutdown()

    def _save_changes(self, maps: Mapping[int, Map], chosen: Path | None) -> None:
        """Every map is tried before the first failure is raised."""
        failures = []
        for number, content in maps.items():
            home = self._homes.get(number)
            if content.is_empty or (home and home.content is content):
                continue
            try:
                self._save_somewhere(self._homes, number, content, chosen)
            except (PdfnetError, OSError) as error:
                failures.append(error)
                if chosen:
                    self._save_spare(number, content)
        if failures:
            raise failures[0]

    def _save_spare(self, number: int, content: Map) -> None:
        spare = self._spares.get(number)
        if not (spare and spare.content is content):
            # The failure that is reported is the chosen folder's.
            with suppress(PdfnetError, OSError):
                self._save_somewhere(self._spares, number, content, None)

    def _save_last(self, maps: Mapping[int, Map], chosen: Path | None) -> Path:
        *others, number = maps
        try:
            self._save_changes({own: maps[own] for own in others}, chosen)
        finally:
            self._save_on_request(number, maps, chosen)
        return self._homes[number].folder / MAP

    def _save_on_request(self, number: int, maps: Mapping[int, Map], chosen: Path | None) -> None:
        owners = [own for own, home in self._homes.items() if home.folder == chosen]
        for own in owners:
            if own not in maps:
                self._homes[number] = self._homes.pop(own)
        home = self._homes.get(number)
        if chosen and not (owners or (home and home.chosen == chosen)):
            self._write(home := _Home(chosen, chosen), maps[number])
            self._homes[number] = home
        else:
            self._save_somewhere(self._homes, number, maps[number], chosen)

    def _save_somewhere(
        self, homes: dict[int, _Home], number: int, content: Map, chosen: Path | None
    ) -> None:
        home = homes.get(number)
        if not home or home.chosen != chosen:
            home = _Home(chosen, chosen or _new_folder(Path.cwd()))
        try:
            self._write(home, content)
        except NotOursError as error:
            home = _Home(chosen, _new_folder(chosen or Path.cwd()))
            _log.warning("%s; this one is saved in %s", error.cause, home.folder)
            self._write(home, content)
        finally:
            if home.version:
                homes[number] = home
            elif home.folder != chosen:
                with suppress(OSError):
                    home.folder.rmdir()

    def _write(self, home: _Home, content: Map) -> None:
        home.folder.mkdir(parents=True, exist_ok=True)
        with folder_lock(home.folder):
            if _version(home.folder) not in (None, home.version) and not _take_review(home):
                whose = "has been saved by another program" if home.version else "is another map"
                raise NotOursError(f"{home.folder / MAP} {whose}", "set another map_folder")
            earlier, home.files, is_first = home.files, None, home.content is None
            try:
                reviewed = home.review.applied_to(content)
                home.files = save_map(home.folder, reviewed, earlier, (), home.said, BRIEF_PAGE)
                home.content = content
            except MemoryError:
                raise PdfnetError(f"no memory is left to write {home.folder}; free some") from None
            finally:
                home.version = _version(home.folder)
        if is_first:
            _log.info("the map is saved in %s", home.folder)


def _take_review(home: _Home) -> bool:
    """Say whether the folder's map is ours but for a review, and if so keep its verdicts."""
    if not home.content:
        return False
    try:
        on_disk, files = load_map_and_files(home.folder)
    except PdfnetError:
        return False
    if review := home.review.updated(home.content, on_disk):
        home.review, home.files = review, files
    return bool(review)


def _version(folder: Path) -> _Version:
    try:
        status = (folder / MAP).stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _new_folder(parent: Path) -> Path:
    dated = time.strftime("pdfnet_map_%Y-%m-%d_%H-%M-%S")
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := parent / (f"{dated}_{number}" if number > 1 else dated)).mkdir()
            break
    return folder
