"""The one batch runner: image files go through a network, with loading spread over the cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ..errors import FocusError
from ..files import PathLike
from ..heap import freed_memory_kept
from ..models.input_geometry import Placement, Shape, trace
from ..models.precision import fastest_dtype
from ..models.preprocessing import Preprocessing
from ..models.stored_pipeline import LOADER, UPSTREAM_LOADER, build_stored_pipeline
from ..parallel import overlapped, process_count
from ..seeding import random_state_kept, seed_all

Output = TypeVar('Output')


@dataclass(frozen=True)
class Batch:
    """B x C x H x W images in main memory, as the pipeline leaves them."""

    images: Tensor
    placements: list[Placement]
    preprocessing: Preprocessing

    def inputs(self, device: torch.device) -> Tensor:
        return self.preprocessing.normalise(self.images.to(device, non_blocking=True))


class _ImageFiles(Dataset):
    def __init__(self, paths: Sequence[PathLike], preprocessing: Preprocessing) -> None:
        self.paths = paths
        self.load = build_stored_pipeline(preprocessing.pipeline[:1])
        self.transforms = build_stored_pipeline(preprocessing.pipeline[1:])
        # A user's own loader may not be safe in threads.
        known = preprocessing.pipeline[0]['type'] in (LOADER, UPSTREAM_LOADER)
        self._each: Callable = overlapped if known else map
        names = {transform['type'] for transform in preprocessing.pipeline[1:]}
        self.may_be_random = not names <= {
            'Resize',
            'ResizeEdge',
            'Pad',
            'CenterCrop',
            'PackGazeInputs',
        }

    def __len__(self) -> int:
        return len(self.paths)

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Tensor, Shape]]:
        samples = [dict(img_path=str(self.paths[index])) for index in indices]
        return [self._prepared(sample) for sample in self._each(self.load, samples)]

    def _prepared(self, sample: dict) -> tuple[Tensor, Shape]:
        shape = sample['img'].shape
        sample = self.transform(sample)
        if 'inputs' in sample:  # The gaze predictor's pipeline resizes as it packs.
            return sample['inputs'], shape
        return torch.from_numpy(np.atleast_3d(sample['img']).transpose(2, 0, 1).copy()), shape

    def transform(self, sample: dict) -> dict:
        if not self.may_be_random:
            return self.transforms(sample)
        # A random transform must give the same result each time, and move maps as it moves images.
        with random_state_kept():
            seed_all(0)
            return self.transforms(sample)


def _stacked(samples: list[tuple[Tensor, Shape]]) -> list[tuple[Tensor, list[Shape]]]:
    """One stack for each run of images of the same shape."""
    runs = [list(run) for _, run in groupby(samples, lambda sample: sample[0].shape)]
    return [(torch.stack([s[0] for s in run]), [s[1] for s in run]) for run in runs]


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


def load_batches(
    paths: Sequence[PathLike],
    preprocessing: Preprocessing,
    device: torch.device,
    title: str | None,
    batch_size: int | None = None,
) -> Iterator[Batch]:
    """The images in the order of `paths`. A `title` asks for a progress bar."""
    batch_size = batch_size or (16 if device.type == 'cpu' else 128)
    workers = process_count(len(paths) // batch_size)
    files = _ImageFiles(paths, preprocessing)
    loader = DataLoader(
        files,
        batch_size,
        collate_fn=_stacked,
        # On a CPU the network needs the cores.
        num_workers=workers // 4 if device.type == 'cpu' else workers,
        pin_memory=device.type == 'cuda',
        # Else the loader uses the global generator, which would change a training run.
        generator=torch.Generator(),
    )
    affine = cache(partial(trace, files.transform))
    whole, divisor = preprocessing.whole_image, preprocessing.pad_size_divisor
    with tqdm(desc=title, total=len(paths), leave=False, disable=None if title else True) as bar:
        for stacks in loader:
            for images, shapes in stacks:
                padded = tuple(side + -side % divisor for side in images.shape[2:])
                placements = [
                    Placement(tuple(s[:2]), padded, None if whole else partial(affine, tuple(s)))
                    for s in shapes
                ]
                yield Batch(images, placements, preprocessing)
                bar.update(len(images))


def run_network(
    network: Callable[[Tensor], Output],
    batches: Iterable[Batch],
    device: torch.device,
    mixed_precision: bool = True,
) -> Iterator[tuple[Batch, Output]]:
    """Each batch with the network's output for its normalised images, without gradients.

    `mixed_precision` uses 16 bits on a device that computes them faster.
    """
    dtype = getattr(torch, fastest_dtype())
    mixed = mixed_precision and dtype != torch.float32
    with freed_memory_kept() if device.type == 'cpu' else nullcontext():
        for batch in batches:
            inputs = batch.inputs(device).contiguous(memory_format=torch.channels_last)
            # Searching for the best convolutions takes longer than one pass saves.
            searching, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
            try:
                with (
                    torch.no_grad(),
                    torch.autocast(device.type, dtype) if mixed else nullcontext(),
                ):
                    output = network(inputs)
            finally:
                torch.backends.cudnn.benchmark = searching
            yield batch, output


def check_finite(outputs: Tensor, source: object) -> None:
    if not torch.stack(outputs.aminmax()).isfinite().all():
        raise FocusError(f'{source} gives NaN or infinite outputs. Use an earlier checkpoint.')
