"""Drawing a batch of views with torch, on whatever device it is on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import affine_grid, grid_sample

from .views import ViewPlan


class PlannedViews(NamedTuple):
    """One image, with 0-255 levels, and the views to draw from it."""

    source: np.ndarray
    plans: list[ViewPlan]
    size: tuple[int, int]


class PlannedBatch(NamedTuple):
    sources: torch.Tensor  # B x H x W x C, each in the top left corner
    masks: torch.Tensor  # B x H x W
    numbers: torch.Tensor  # V x B x 15: sampling matrix, gain, bias, box, source size, masked
    size: tuple[int, int]

    def to(self, device: torch.device) -> 'PlannedBatch':
        sources, masks, numbers = (part.to(device, non_blocking=True) for part in self[:3])
        return PlannedBatch(sources, masks, numbers, self.size)


def stack_plans(samples: Sequence[PlannedViews]) -> PlannedBatch:
    """Pack images of any sizes and their plans into three tensors."""
    images = [np.atleast_3d(sample.source) for sample in samples]
    height, width, channels = np.max([image.shape for image in images], axis=0)
    sources = np.zeros((len(images), height, width, channels), images[0].dtype)
    masks = np.zeros(sources.shape[:3], np.uint8)
    rows = []
    for index, (image, sample) in enumerate(zip(images, samples, strict=True)):
        down, across = image.shape[:2]
        sources[index, :down, :across] = image
        for frame, gain, bias, box, mask in sample.plans:
            if mask is not None:
                masks[index, :down, :across] = mask
            rows.append(
                (*frame, gain, bias, *(box or (0, 0, 0, 0)), across, down, mask is not None)
            )
    numbers = np.array(rows)

    # A frame goes from the source's unit square to the view's; torch wants the way back, from
    # -1..1 over the view to -1..1 over the padded source.
    frames = numbers[:, :6].reshape(-1, 2, 3)
    back = np.linalg.inv(frames[:, :, :2]) * (numbers[:, 12:14] / (width, height))[:, :, None]
    shift = back @ (1 - 2 * frames[:, :, 2:]) - 1
    numbers[:, :6] = np.concatenate([back, shift], axis=2).reshape(-1, 6)
    by_view = numbers.reshape(len(samples), -1, 15).transpose(1, 0, 2).astype(np.float32, 'C')
    tensor = torch.from_numpy
    return PlannedBatch(tensor(sources), tensor(masks), tensor(by_view), samples[0].size)


def _box(edges: Sequence[torch.Tensor | int], height: int, width: int, device: Any) -> torch.Tensor:
    """B x 1 x H x W: True inside each image's left, top, right, bottom."""
    left, top, right, bottom = edges
    x, y = torch.arange(width, device=device), torch.arange(height, device=device)[:, None]
    return ((x >= left) & (x < right)) & ((y >= top) & (y < bottom))


def render_batch(batch: PlannedBatch) -> list[torch.Tensor]:
    """For each view, B x C x h x w float32 levels."""
    sources = batch.sources.permute(0, 3, 1, 2).float()
    masks = batch.masks[:, None] / 255
    count, channels, height, width = sources.shape
    device, views = sources.device, []
    with torch.autocast(device.type, enabled=False):  # half precision would shift pixels
        for numbers in batch.numbers:
            gain, bias, *box, across, down, masked = numbers[:, 6:].T[..., None, None, None]
            shown = torch.where(
                masked > 0, masks, _box((0, 0, across, down), height, width, device)
            )
            levels = (sources * gain + bias).clamp_(0, 255).mul_(shown)
            matrices = numbers[:, :6].reshape(-1, 2, 3)
            grid = affine_grid(matrices, [count, channels, *batch.size], align_corners=False)
            view = grid_sample(levels, grid, align_corners=False)
            views.append(view.masked_fill_(_box(box, *batch.size, device), 0))
    return views
