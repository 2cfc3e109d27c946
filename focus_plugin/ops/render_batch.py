"""Render a batch of views with torch, on the device that the batch is on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import affine_grid, grid_sample

from .views import PlannedViews

# Where a view's row of numbers holds its sampling matrix, source size and colour mix.
_MATRIX, _SOURCE_SIZE, _COLOUR, _REST = slice(0, 6), slice(6, 8), slice(8, 11), slice(11, None)


class PlannedBatch(NamedTuple):
    sources: torch.Tensor  # B x H x W x C, each in the top left corner
    masks: torch.Tensor  # B x H x W
    numbers: torch.Tensor  # views x B x a row of numbers
    size: tuple[int, int]
    mixes_colours: bool

    def to(self, device: torch.device) -> 'PlannedBatch':
        sources, masks, numbers = (part.to(device, non_blocking=True) for part in self[:3])
        return self._replace(sources=sources, masks=masks, numbers=numbers)


def stack_plans(samples: Sequence[PlannedViews]) -> PlannedBatch:
    """Pack images of any sizes and dtypes, and their plans, into three tensors."""
    images = [np.atleast_3d(sample.source) for sample in samples]
    height, width, channels = np.max([image.shape for image in images], axis=0)
    # Not every device has uint16 or float64, and float32 holds 16-bit intensities exactly.
    dtype = np.uint8 if all(image.dtype == np.uint8 for image in images) else np.float32
    sources = np.zeros((len(images), height, width, channels), dtype)
    masks = np.zeros(sources.shape[:3], np.uint8)
    rows = []
    for index, (image, sample) in enumerate(zip(images, samples, strict=True)):
        down, across = image.shape[:2]
        sources[index, :down, :across] = image
        for frame, gain, bias, colour, box, mask in sample.plans:
            if mask is not None:
                masks[index, :down, :across] = mask
            rest = gain, bias, *sample.limits, *(box or (0, 0, 0, 0)), mask is not None
            rows.append((*frame, across, down, *(colour or (1, 0, 0)), *rest))
    numbers = np.array(rows)

    # A frame maps the source's unit square to the view's. torch needs the inverse, from -1..1
    # over the view to -1..1 over the padded source.
    frames = numbers[:, _MATRIX].reshape(-1, 2, 3)
    filled = numbers[:, _SOURCE_SIZE] / (width, height)
    inverse = np.linalg.inv(frames[:, :, :2]) * filled[:, :, None]
    shift = inverse @ (1 - 2 * frames[:, :, 2:]) - 1
    numbers[:, _MATRIX] = np.concatenate([inverse, shift], axis=2).reshape(-1, 6)
    by_view = numbers.reshape(len(samples), -1, numbers.shape[1]).transpose(1, 0, 2)
    return PlannedBatch(
        torch.from_numpy(sources),
        torch.from_numpy(masks),
        torch.from_numpy(by_view.astype(np.float32, 'C')),
        samples[0].size,
        mixes_colours=bool(channels == 3 and numbers[:, _COLOUR][:, 1:].any()),
    )


def _box(edges: Sequence[torch.Tensor | int], height: int, width: int, device: Any) -> torch.Tensor:
    """B x 1 x H x W: True inside each image's left, top, right, bottom."""
    left, top, right, bottom = edges
    x, y = torch.arange(width, device=device), torch.arange(height, device=device)[:, None]
    return ((x >= left) & (x < right)) & ((y >= top) & (y < bottom))


def render_batch(batch: PlannedBatch) -> list[torch.Tensor]:
    """For each view, a B x C x h x w tensor of float32 intensities."""
    sources = batch.sources.permute(0, 3, 1, 2).float()
    masks = batch.masks[:, None] / 255
    count, channels, height, width = sources.shape
    device, views = sources.device, []
    with torch.autocast(device.type, enabled=False):  # half precision would shift pixels
        for numbers in batch.numbers:
            columns = numbers.T[..., None, None, None]
            gain, bias, black, white, *box, masked = columns[_REST]
            mixed = sources
            if batch.mixes_colours:
                own, second, third = columns[_COLOUR]
                mixed = own * sources + second * sources.roll(-1, 1) + third * sources.roll(-2, 1)
            whole = _box((0, 0, *columns[_SOURCE_SIZE]), height, width, device)
            jittered = (mixed * gain + bias).clamp_(black, white)
            shown = jittered.mul_(torch.where(masked > 0, masks, whole))
            matrices = numbers[:, _MATRIX].reshape(-1, 2, 3)
            grid = affine_grid(matrices, [count, channels, *batch.size], align_corners=False)
            view = grid_sample(shown, grid, align_corners=False)
            views.append(view.masked_fill_(_box(box, *batch.size, device), 0))
    return views
