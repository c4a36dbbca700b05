"""Unpacking a zipped export."""

import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from pdfnet_core.errors import PdfnetError, one_line

_MAX_BYTES, _MAX_FILES = 16 << 30, 200_000


def unpack(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            size = sum(member.file_size for member in members)
            if size > _MAX_BYTES or len(members) > _MAX_FILES:
                raise PdfnetError(
                    f"{archive} holds over {_MAX_BYTES >> 30} GiB or {_MAX_FILES:,} files; "
                    "unpack it yourself, and give the folder"
                )
            if size > shutil.disk_usage(folder.parent).free:
                raise PdfnetError(f"{folder.parent} has no room to unpack {archive}; set TMPDIR")
            for member in members:
                name = PureWindowsPath(member.filename)
                if name.anchor or ".." in name.parts:
                    raise PdfnetError(
                        f"{archive} has {member.filename!r}, outside its folder; zip it again"
                    )
                member.filename = member.filename.replace("\\", "/")
            opened.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise PdfnetError(
            f"{archive} is no readable zip file ({one_line(error)}); export it again"
        ) from error
