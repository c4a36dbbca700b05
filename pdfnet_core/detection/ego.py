"""Where a frame shows the camera's own vehicle, such as its bonnet and dashboard."""

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.box_maps import EGO, PRIOR
from pdfnet_core.classes import VOID
from pdfnet_core.engines.segmentation import Segmentation


def without_ego(found: Segmentation) -> Pixels:
    """Return the labels, void on the ego vehicle. It must reach the frame's lower edge."""
    if not found.box_maps:
        return found.labels
    is_ego = found.box_maps.planes[EGO] + PRIOR > 0
    if not is_ego[-1].any():
        return found.labels
    regions = cv2.connectedComponents(is_ego.view(np.uint8))[1]
    cells = np.isin(regions, regions[-1, is_ego[-1]]).view(np.uint8) * np.uint8(VOID)
    void = cv2.resize(cells, found.labels.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return cv2.max(found.labels, void)
