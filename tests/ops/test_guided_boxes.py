import cv2
import numpy as np
import pytest
import torch

from focus_plugin.ops import guided_boxes as boxes


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize('size', [(224, 224), (37, 90), (90, 11)])
@pytest.mark.parametrize('percentile', [90, 50, 99])
def test_region_and_box_match_numpy_and_opencv(size, percentile):
    coarse = torch.randn(6, 7, 5, generator=seeded())
    maps = boxes.upsample(coarse, size)
    regions = boxes.salient_regions(maps, percentile)
    for small, heat, region, box in zip(
        coarse.numpy(), maps.numpy(), regions, boxes.bounding_boxes(regions), strict=True
    ):
        np.testing.assert_allclose(heat, cv2.resize(small, size[::-1]), atol=1e-4)
        expected = heat > np.percentile(heat.astype(float), percentile)
        # The percentile may lie on a plateau at the peak.
        expected |= np.isclose(heat, heat.max(), rtol=1e-5, atol=0)
        np.testing.assert_array_equal(region, expected)
        x, y, width, height = cv2.boundingRect(expected.astype(np.uint8))
        assert box.tolist() == [[x, y, x + width, y + height]]


@pytest.mark.parametrize('per_component', [False, True])
def test_flat_and_broken_maps_mask_nothing_and_spare_their_neighbours(per_component):
    coarse = torch.rand(7, 7, 7, generator=seeded())
    coarse[0], coarse[1], coarse[2], coarse[3] = 0, 0.37, -1234.567, torch.nan
    coarse[4, 3, 3], coarse[5, 3, 3] = torch.nan, torch.inf
    regions = boxes.salient_regions(boxes.upsample(coarse, (61, 83)), 90)
    masks = boxes.random_masks(regions, seeded(), per_component)
    assert masks.flatten(1).any(1).tolist() == [False] * 6 + [True]


@pytest.mark.parametrize('side', [1, 8, 30])
def test_a_painted_square_is_the_region_whatever_its_share(side):
    heat = torch.zeros(1, 40, 40)
    heat[0, 5 : 5 + side, 7 : 7 + side] = 1
    assert torch.equal(boxes.salient_regions(heat, 90), heat > 0)


def test_centres_and_sides_are_uniform_within_the_box():
    box = torch.tensor([10, 20, 16, 24]).expand(12000, 1, 4)
    left, top, right, bottom = boxes.sample_rectangles(box, seeded())[:, 0].T
    for values, allowed in [
        (right - left, range(1, 7)),
        (bottom - top, range(1, 5)),
        ((left + right) // 2, range(10, 16)),
        ((top + bottom) // 2, range(20, 24)),
    ]:
        seen, counts = values.unique(return_counts=True)
        assert seen.tolist() == list(allowed)
        np.testing.assert_allclose(counts / 12000, 1 / len(allowed), atol=0.02)


def test_painting_clips_at_the_border():
    expected = torch.zeros(1, 6, 9, dtype=torch.bool)
    expected[0, :2, :3] = expected[0, 4:, 7:] = True
    rectangles = torch.tensor([[[-2, -1, 3, 2], [7, 4, 12, 9], [5, 3, 5, 3]]])
    assert torch.equal(boxes.paint(rectangles, 6, 9), expected)


def test_components_match_opencv():
    regions = torch.rand(3, 20, 30, generator=seeded()) > 0.85
    for region, found in zip(regions, boxes.component_boxes(regions).tolist(), strict=True):
        stats = cv2.connectedComponentsWithStats(region.byte().numpy())[2][1:]
        expected = sorted([x, y, x + w, y + h] for x, y, w, h, _ in stats.tolist())
        assert sorted(box for box in found if any(box)) == expected
