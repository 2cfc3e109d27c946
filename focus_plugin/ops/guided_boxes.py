"""The box rule of Guided Random Mask (Hu et al. 2022), for a batch on any device.

A box is (left, top, right, bottom) in pixels, with right and bottom excluded.
"""

import math

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from ..errors import FocusError

# Interpolating a constant map leaves rounding noise below this fraction of its value.
FLAT_TOLERANCE = 1e-5


def check_settings(prob: float, percentile: float, rounds: int = 1) -> None:
    name = 'Guided Random Mask'
    if not 0 <= prob <= 1:
        raise FocusError(f'{name}: prob is {prob}. Give a value from 0 to 1.')
    if not 1 <= percentile < 100:
        raise FocusError(f'{name}: percentile is {percentile}. Give 1 to 99.9, such as 90.')
    if not isinstance(rounds, int) or rounds < 1:
        raise FocusError(f'{name}: rounds is {rounds}. Give a whole number, 1 or more.')


def upsample(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize BxHxW maps bilinearly, with pixel centres placed as OpenCV places them."""
    return F.interpolate(maps[:, None], size, mode='bilinear', align_corners=False)[:, 0]


def salient_regions(maps: Tensor, percentile: float) -> Tensor:
    """Mark the pixels above each map's percentile. A flat or non-finite map has none."""
    values = maps.flatten(1)
    count = values.shape[1]
    # torch.quantile would sort every pixel; only the top ones matter.
    top_count = count - math.floor((count - 1) * percentile / 100)
    threshold = values.topk(top_count, sorted=False).values.amin(1, keepdim=True)
    low, peak = values.amin(1, keepdim=True), values.amax(1, keepdim=True)
    noise = FLAT_TOLERANCE * torch.maximum(low.abs(), peak.abs())
    varies = peak - low > noise  # False for NaN and infinity too.
    # A painted map can have its percentile on a plateau at the peak, with nothing above it.
    threshold = torch.minimum(threshold, peak - noise)
    return ((values > threshold) & varies).reshape(maps.shape)


def bounding_boxes(regions: Tensor) -> Tensor:
    """Return Bx1x4 boxes around BxHxW regions. An empty region gets an empty box."""
    left, right = _extent(regions.any(1))
    top, bottom = _extent(regions.any(2))
    return torch.stack([left, top, right, bottom], -1)[:, None]


def _extent(occupied: Tensor) -> tuple[Tensor, Tensor]:
    length = occupied.shape[1]
    positions = torch.arange(length, device=occupied.device)
    stop = torch.where(occupied, positions + 1, 0).amax(1)
    start = torch.where(occupied, positions, length).amin(1)
    return torch.minimum(start, stop), stop


def component_boxes(regions: Tensor) -> Tensor:
    """Return BxKx4 boxes around the 8-connected components, padded with empty boxes.

    The labelling runs on the host.
    """
    found = [
        ndimage.find_objects(ndimage.label(region, structure=[[1] * 3] * 3)[0])
        for region in regions.cpu().numpy()
    ]
    most = max(1, *map(len, found))
    boxes = [
        [(x.start, y.start, x.stop, y.stop) for y, x in parts] + [(0,) * 4] * (most - len(parts))
        for parts in found
    ]
    return torch.tensor(boxes, device=regions.device)


def sample_rectangles(boxes: Tensor, generator: torch.Generator | None) -> Tensor:
    """Sample a centre inside each box, and sides no longer than the box's.

    A rectangle may reach beyond its box. That of an empty box is empty.
    """
    corner, sides = boxes[..., :2], boxes[..., 2:] - boxes[..., :2]
    uniform = torch.rand((2, *sides.shape), generator=generator, device=boxes.device)
    offset, shortfall = (uniform * sides).long()
    new_sides = sides - shortfall
    start = corner + offset - new_sides // 2
    return torch.cat([start, start + new_sides], -1)


def paint(rectangles: Tensor, height: int, width: int) -> Tensor:
    """Turn BxKx4 rectangles into BxHxW masks of their union."""
    left, top, right, bottom = rectangles[..., None].unbind(-2)
    ys = torch.arange(height, device=rectangles.device)
    xs = torch.arange(width, device=rectangles.device)
    rows, columns = (ys >= top) & (ys < bottom), (xs >= left) & (xs < right)
    # The product counts the rectangles over each pixel without a BxKxHxW array.
    return rows.mT.float() @ columns.float() > 0


def random_masks(regions: Tensor, generator: torch.Generator | None, per_component: bool) -> Tensor:
    """Return the BxHxW pixels to hide, given the BxHxW pixels that may hold a lesion."""
    boxes = component_boxes(regions) if per_component else bounding_boxes(regions)
    return paint(sample_rectangles(boxes, generator), *regions.shape[1:])
