"""Checks that frames mean what ROS says they do, since positions would otherwise be wrong."""

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.rigid import move, pose_distance
from pdfnet_core.geometry.transforms import TransformTree, strip_slash

_UPRIGHT_FRAMES = ("base_link", "base_footprint")
_SAMPLE = 400
_SAME_METRES, _SAME_RADIANS = 0.005, 0.005
_OPTICAL = "give the images an optical frame, with z ahead and y down, and 'optical' in its name"


def has_own_frame(tree: TransformTree, header: Header, baseline: Array) -> bool:
    """Say whether a stereo pair's second camera has a TF frame, and not only P's last column."""
    if not baseline.any() or "right" in header.frame_id.lower():
        return True
    for frame in tree.mounted_with(header.frame_id):
        first_camera = tree.lookup(header.frame_id, frame, header.stamp_ns)
        is_parallel = first_camera[:3, :3].trace() > 2.99
        if (
            is_parallel
            and np.linalg.norm(first_camera[:3, 3] - baseline) < 0.1 * abs(baseline).max()
        ):
            return True
    return False


def check_optical(tree: TransformTree, header: Header) -> None:
    """Refuse a camera frame whose z points up from the vehicle."""
    frame = header.frame_id
    base = next((base for base in _UPRIGHT_FRAMES if tree.links(base, frame)), None)
    if base and "optical" not in frame and tree.lookup(base, frame, header.stamp_ns)[2, 2] > 0.7:
        raise PdfnetError(f"the images' frame '{frame}' has z up in {base}; {_OPTICAL}")


def check_cloud(frame: str, points: Array, to_camera: Array, seen: int) -> None:
    """Refuse a cloud that is out of view, or that shows the camera's frame to have z up.

    `points` is (3, N) in the lidar's frame, and `seen` counts those in view. A lidar's points
    spread along the ground, so the direction in which they spread least is up.
    """
    sample = move(to_camera, points[:, :: max(1, points.shape[1] // _SAMPLE)])
    sample = sample[:, np.isfinite(sample).all(0)]
    if sample.shape[1] < _SAMPLE / 4:
        return
    if not seen:
        raise PdfnetError(
            f"no point of the cloud is in view of '{frame}'; check the sensors' mounting, "
            "and that it is an optical frame, with z ahead"
        )
    *across, ahead = sample.std(1)
    if "optical" not in frame and 2 * ahead < min(across) and (sample[2] < 0).mean() > 0.1:
        raise PdfnetError(f"the images' frame '{frame}' has z up from the ground; {_OPTICAL}")


def check_registered(tree: TransformTree, image: Header, depth: Header) -> None:
    """Refuse a depth image that was taken from another place than the camera's."""
    ours, theirs = strip_slash(image.frame_id), strip_slash(depth.frame_id)
    if not (ours and theirs) or ours == theirs:
        return
    if tree.links(ours, theirs):
        metres, radians = pose_distance(tree.lookup(ours, theirs, image.stamp_ns), np.eye(4))
        if metres < _SAME_METRES and radians < _SAME_RADIANS:
            return
    raise PdfnetError(
        f"the depth image is in '{theirs}' and not registered to '{ours}'; "
        "give the depth that is aligned to the colour image, or the depth camera's cloud"
    )
