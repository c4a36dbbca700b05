"""A safe path to a file, for libraries that misread special characters in its name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

# OpenCV crashes on bytes that are not UTF-8, and rosbags gives SQLite an unescaped URI.
_MISREAD = re.compile("[#?%\ud800-\udfff]")


@contextmanager
def plain_path(path: Path) -> Iterator[Path]:
    """Yield an absolute path to the file, through a temporary link where that is needed."""
    if not _MISREAD.search(str(path.absolute())):
        yield path.absolute()
        return
    with TemporaryDirectory() as folder:
        link = Path(folder, _MISREAD.sub("_", path.name))
        link.symlink_to(path.absolute())
        yield link
