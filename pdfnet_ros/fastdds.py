"""Choosing Fast DDS's settings, so that large frames get through. Call before ROS starts."""

import os
from contextlib import suppress
from pathlib import Path

_VARIABLES = _BEFORE_KILTED, _SINCE_KILTED = (
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
)
_WORKING_FOLDER_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
_SOCKET_LIMIT = Path("/proc/sys/net/core/rmem_max")
_ROOMY_SOCKET_BYTES = 4 << 20


def use_our_profile() -> None:
    """Do nothing where the user has chosen the transports."""
    if (
        any(os.environ.get(name) for name in (*_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"))
        or any(map(os.path.exists, _WORKING_FOLDER_FILES))
        # Humble confines traffic by choosing the transports, which our profile would undo.
        or os.environ.get("ROS_LOCALHOST_ONLY") == "1"
    ):
        return
    name = "fastdds_udp.xml" if _sockets_hold_a_frame() else "fastdds.xml"
    os.environ[profile_variable()] = str(Path(__file__).with_name(name))


def loss_fix() -> str:
    """Return what to do about best-effort frames that go missing."""
    profile = Path(__file__).with_name("fastdds.xml")
    fix = f"make the publisher reliable, or start it with {profile_variable()}={profile}"
    if not _sockets_hold_a_frame():
        fix += ", or run `sudo sysctl net.core.rmem_max=16777216` and restart this node"
    return fix


def profile_variable() -> str:
    """Return the variable that names a profile. Fast DDS 2 knows only the old; 3 warns of it."""
    return _SINCE_KILTED if os.environ.get("ROS_DISTRO", "") >= "kilted" else _BEFORE_KILTED


def _sockets_hold_a_frame() -> bool:
    with suppress(OSError):
        return int(_SOCKET_LIMIT.read_text()) >= _ROOMY_SOCKET_BYTES
    return False
