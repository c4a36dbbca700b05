"""The error that users see, and its handling at a command's top level."""

import csv
import difflib
import errno
import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from pdfnet_core.signals import Terminated, unwinding_on_sigterm

_PIP_NAMES = {"PIL": "pillow", "backports": "backports.zstd", "lz4": "rosbags"}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# What a parser raises for bad syntax, and what our code raises for the wrong structure.
_BAD_SYNTAX = (ValueError, SyntaxError, RecursionError, csv.Error, OSError)
_BAD_STRUCTURE = (LookupError, TypeError, AttributeError, OverflowError)


class PdfnetError(Exception):
    """An error that the user can fix. Its message is one line: what failed, why, and the fix."""


def suggest(name: object, choices: Iterable[str]) -> str:
    """Return the fix for a misspelt name: the nearest choice, or else all of them."""
    options = list(choices)
    nearest = difflib.get_close_matches(str(name), options, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(options)}"


def one_line(error: BaseException | str) -> str:
    """Return a library's message in a form that fits inside ours."""
    return " ".join(str(error).split())


@contextmanager
def parsing(file: object, verdict: str, fix: str) -> Iterator[None]:
    """Name the file in any error of the block. A parser's own reads "FILE VERDICT (cause); FIX"."""
    try:
        yield
    except PdfnetError as error:
        raise PdfnetError(f"{file}: {error}") from error
    except _BAD_SYNTAX + _BAD_STRUCTURE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)[:200]
        raise PdfnetError(f"{file} {verdict} ({cause}); {fix}") from error


def missing_package(error: ModuleNotFoundError) -> PdfnetError:
    """Return an error that names the interpreter, which under colcon may not be the user's."""
    package = (error.name or "").partition(".")[0]
    package = _PIP_NAMES.get(package, package)
    if package == "rclpy" or package.endswith("_msgs"):
        return PdfnetError(
            f"{sys.executable} lacks the ROS package {package}; source ROS's setup.bash, "
            "and run `rosdep install` in the workspace"
        )
    return PdfnetError(
        f"this needs the Python package {package}, which {sys.executable} lacks; "
        f"run `{sys.executable} -m pip install {package}`, or build in a venv that has it "
        "(docs/reference/install.md)"
    )


def explain(error: Exception) -> str:
    """Return the error's message, with the fix if the disk is full."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return (
            f"cannot write {error.filename or 'the output'}: {error.strerror}; "
            "free some space, or write to another disk"
        )
    return str(error)


def run_command(command: Callable[[], None]) -> int:
    """Run a command, turn what the user can fix into one line, and return the exit status.

    SIGTERM unwinds it as Ctrl-C does, so `with` and `finally` close its files.
    """
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pdfnet_core").setLevel(logging.INFO)
    try:
        with unwinding_on_sigterm():
            command()
    except ModuleNotFoundError as error:
        print(f"error: {missing_package(error)}", file=sys.stderr)
    except (PdfnetError, OSError) as error:
        print(f"error: {explain(error)}", file=sys.stderr)
    except Terminated:
        return 143
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    return 1
