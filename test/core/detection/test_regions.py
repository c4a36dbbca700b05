import cv2
import numpy as np
import pytest

from pdfnet_core.detection.regions import COLUMNS, ROWS, NeckCutter, Region, connected_regions


@pytest.mark.parametrize("share", [0, 0.1, 0.4, 0.6, 1])
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (97, 131)])
def test_regions_are_opencvs_components(shape, share):
    mask = (np.random.default_rng(0).random(shape[::-1]) < share).T
    count, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8, order="C"))
    regions = list(connected_regions(mask))
    assert len(regions) == count - 1
    for region in regions:
        window = numbers[region.top : region.bottom, region.left : region.right]
        (number,) = set(window[region.mask.view(bool)])
        assert [*region.box, region.area] == stats[number].tolist()
    sizes = [region.mask.size for region in regions]
    assert sizes == sorted(sizes, reverse=True)


def test_small_regions_and_those_past_the_budget_are_left_out():
    mask = np.zeros((20, 40), bool)
    mask[:5, :5] = mask[:4, 10:14] = mask[:3, 20:23] = True
    assert [region.area for region in connected_regions(mask, 16)] == [25, 16]
    assert [region.area for region in connected_regions(mask, 1, 40)] == [25]


@pytest.mark.parametrize("lines", [COLUMNS, ROWS])
def test_an_even_neck_is_cut_in_its_middle(lines):
    mask = np.ones((10, 26), np.uint8)
    mask[2:, 10:16] = 0
    cut = NeckCutter((lines,), 0.5, 6, 14, fills_holes=True)
    parts = cut(Region(0, 0, mask.T if lines == ROWS else mask))
    assert [part.area for part in parts] == [106, 106]
