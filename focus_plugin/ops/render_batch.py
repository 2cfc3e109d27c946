"""Drawing a batch of views with torch, on whatever device it is on."""

from collections.abc import Sequence
from typing import NamedTuple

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
    numbers: torch.Tensor  # V x B x 15: sampling matrix, gain, bias, box, source size, mask index
    masks: torch.Tensor  # M x h x w; the first hides nothing


def stack_plans(samples: Sequence[PlannedViews]) -> PlannedBatch:
    """Pack images of any sizes and their plans into three tensors."""
    images = [np.atleast_3d(sample.source) for sample in samples]
    height, width, channels = np.max([image.shape for image in images], axis=0)
    sources = np.zeros((len(images), height, width, channels), images[0].dtype)
    masks = [np.full(samples[0].size, 255, np.uint8)]
    rows = []
    for source, image, sample in zip(sources, images, samples, strict=True):
        down, across = image.shape[:2]
        source[:down, :across] = image
        for frame, gain, bias, box, mask in sample.plans:
            if mask is not None:
                masks.append(mask)
            mask_index = 0 if mask is None else len(masks) - 1
            rows.append((*frame, gain, bias, *(box or (0, 0, 0, 0)), across, down, mask_index))
    numbers = np.array(rows)

    # A frame goes from the source's unit square to the view's; torch wants the way back, from
    # -1..1 over the view to -1..1 over the padded source.
    frames = numbers[:, :6].reshape(-1, 2, 3)
    back = np.linalg.inv(frames[:, :, :2]) * (numbers[:, 12:14] / (width, height))[:, :, None]
    shift = back @ (1 - 2 * frames[:, :, 2:]) - 1
    numbers[:, :6] = np.concatenate([back, shift], axis=2).reshape(-1, 6)
    by_view = numbers.reshape(len(samples), -1, 15).transpose(1, 0, 2).astype(np.float32, 'C')
    return PlannedBatch(*map(torch.from_numpy, (sources, by_view, np.stack(masks))))


def _within(start: torch.Tensor | int, end: torch.Tensor, length: int) -> torch.Tensor:
    positions = torch.arange(length, device=end.device)
    return (positions >= start) & (positions < end)


def render_batch(batch: PlannedBatch) -> list[torch.Tensor]:
    """For each view, B x C x h x w float32 levels."""
    sources = batch.sources.permute(0, 3, 1, 2).float()
    count, channels, height, width = sources.shape
    down, across = batch.masks.shape[1:]
    views = []
    with torch.autocast(sources.device.type, enabled=False):  # half precision would shift pixels
        for numbers in batch.numbers:
            gain, bias, left, top, right, bottom, used_width, used_height = (
                numbers[:, 6:14].T[:, :, None].unbind()
            )
            levels = (sources * gain[..., None, None] + bias[..., None, None]).clamp_(0, 255)
            used = (
                _within(0, used_height, height)[:, :, None] & _within(0, used_width, width)[:, None]
            )
            matrices = numbers[:, :6].reshape(-1, 2, 3)
            grid = affine_grid(matrices, [count, channels, down, across], align_corners=False)
            view = grid_sample(levels * used[:, None], grid, align_corners=False)
            cut = _within(top, bottom, down)[:, :, None] & _within(left, right, across)[:, None]
            shown = batch.masks[numbers[:, 14].long()].masked_fill(cut, 0)
            views.append(view * (shown[:, None] / 255))
    return views
