"""The map of a running node: loaded at the start, and saved in the background as it grows."""

import logging
import time
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pdfnet_core.errors import PdfnetError, explain
from pdfnet_core.geometry.transforms import strip_slash
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.outputs.map_folder import MAP
from pdfnet_core.outputs.map_keeper import MapKeeper
from pdfnet_core.settings import setting

if TYPE_CHECKING:
    from pdfnet_core.mapping.localization.localizer import Localizer

_log = logging.getLogger(__name__)
# A save is begun early, since `save_when_due` is called only once a second and writing takes time.
_TICK_SECONDS, _WRITING_SHARE = 1.0, 0.15


@dataclass(frozen=True)
class LiveMapSettings(MapSettings):
    map_folder: str = setting(
        "", "Where the map is saved. If it holds one, the node starts from it."
    )
    save_period: float = setting(30.0, "The most seconds of mapping that a crash may lose.", 2)
    localize: bool = setting(False, "Find the place in the map of map_folder, and publish it.")
    read_only: bool = setting(False, "With localize, leave the map as it is.")


class LiveMap:
    """Starts from the map in `map_folder`, if there is one."""

    mapper: Mapper
    localizer: "Localizer | None" = None

    def __init__(self, settings: LiveMapSettings) -> None:
        self._settings, self._keeper = settings, MapKeeper()
        folder, start = self._folder(), None
        if settings.read_only and not settings.localize:
            raise PdfnetError("read_only is for localising; set localize too, or unset read_only")
        if folder and (folder / MAP).exists():
            start = self._keeper.load(folder)
            if not settings.localize and strip_slash(settings.map_frame) not in ("", start.frame):
                raise PdfnetError(
                    f"{folder / MAP} is in the frame '{start.frame}', not '{settings.map_frame}'; "
                    "set map_frame to that, or choose another map_folder"
                )
        elif settings.localize:
            raise PdfnetError(
                f"localize needs a saved map, and {folder or 'map_folder'} has no {MAP}; "
                "set map_folder to the folder of one"
            )
        try:
            if settings.localize and start:
                from pdfnet_core.mapping.localization.mapper import LocalizingMapper

                localizing = LocalizingMapper(settings, start, is_read_only=settings.read_only)
                self.mapper, self.localizer = localizing, localizing.localizer
            else:
                self.mapper = Mapper(settings, start)
        except MemoryError:
            raise PdfnetError(f"the map in {folder} does not fit into memory; free some") from None
        self.unsaved = ""
        """Why the last periodic save failed, and the fix."""
        self._saving: Future[None] | None = None
        self._saved_at = time.monotonic()

    def change(self, settings: LiveMapSettings) -> None:
        self._settings = self.mapper.settings = settings

    def save_when_due(self) -> None:
        """Begin to save the changes if `save_period` is nearly over. Call this once a second."""
        if self._saving and not self._saving.done():
            return
        if self._saving:
            self.unsaved, self._saving = _failure(self._saving), None
            if self._keeper.has_reviews:
                review = self._keeper.review_of(list(self.mapper.maps())[-1])
                self.mapper.take_reviews(list(review.landmarks), review.reviews)
        period = self._settings.save_period * (1 - _WRITING_SHARE) - _TICK_SECONDS
        if time.monotonic() >= self._saved_at + period:
            self._saved_at, self._saving = time.monotonic(), self._save_changes()

    def save_on_request(self) -> "Future[Path]":
        """Begin to save the map, changed or not. The result is the path of its map.json."""
        if self._settings.read_only:
            raise PdfnetError("the map is read_only, so there is nothing to save")
        if not self.mapper.frame:
            raise PdfnetError("nothing is mapped yet; the node's diagnosis says why")
        return self._keeper.save(self.mapper.maps(), self._folder())

    def save_and_wait(self) -> None:
        """Save the changes now. A failure is logged."""
        if failure := _failure(self._save_changes()):
            _log.error("%s", failure)

    def close(self) -> None:
        self.save_and_wait()
        self._keeper.close()

    def _save_changes(self) -> "Future[None]":
        return self._keeper.save_changes(self.mapper.maps(), self._folder())

    def _folder(self) -> Path | None:
        chosen = self._settings.map_folder
        return Path(chosen).expanduser().resolve() if chosen else None


def _failure(saving: "Future[None]") -> str:
    try:
        saving.result()
    except (PdfnetError, OSError) as error:
        return f"the map is not saved: {explain(error)}"
    return ""
