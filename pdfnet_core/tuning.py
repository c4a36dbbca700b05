"""Settings for a whole process that works through frames."""

import ctypes

import cv2

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _KEPT_BYTES = -1, -3, 32 << 20


def tune_for_frames() -> None:
    # OpenCV's work is light, and its pool would compete with the engine's threads.
    cv2.setNumThreads(0)
    # glibc would give each frame's megabytes back, and fresh pages cost as much as using them.
    for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        ctypes.CDLL(None).mallopt(option, _KEPT_BYTES)
