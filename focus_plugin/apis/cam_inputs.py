"""Images as a stored classifier sees them, and the way back to the whole image."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from mmengine.config import Config

from ..errors import FocusError
from ..files import PathLike
from ..images import read_image, resize
from ..models.stored_pipeline import build_stored_pipeline, scoring_steps
from ..transforms.alignment import aligned_gaze, set_gaze

MAP_SIDE = 256


@dataclass(frozen=True)
class SeenImage:
    picture: np.ndarray  # The whole image, at the size of its map.
    inputs: np.ndarray  # CxHxW, after the test pipeline.
    to_inputs: np.ndarray  # The 2x3 affine from pixels of `picture` to those of `inputs`.

    def over_picture(self, heat: np.ndarray) -> np.ndarray:
        """Move a map of the inputs onto the whole image. What was cropped away is 0."""
        _, height, width = self.inputs.shape
        size = self.picture.shape[1::-1]
        heat = cv2.resize(heat, (width, height))
        back = cv2.WARP_INVERSE_MAP
        seen = cv2.warpAffine(np.ones_like(heat), self.to_inputs, size, flags=back)
        return seen * cv2.warpAffine(
            heat,
            self.to_inputs,
            size,
            flags=back | cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )


class SeenImages(torch.utils.data.Dataset):
    """Runs the test pipeline of a checkpoint's config on image files."""

    def __init__(self, paths: Sequence[Path], config: Config, checkpoint: PathLike) -> None:
        if not (pipeline := scoring_steps(config)):
            raise FocusError(
                f'{checkpoint} has no test or validation pipeline to prepare images with. '
                'Give the checkpoint of a classifier that was trained with one.'
            )
        loader, *steps = pipeline
        self.paths = paths
        self.loader_name = loader['type']
        self.load = build_stored_pipeline([loader])
        self.prepare = build_stored_pipeline(steps)
        self.affines: dict[tuple[int, ...], np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> SeenImage:
        sample, picture = self._load(self.paths[index])
        size = sample['img'].shape[:2]
        factor = MAP_SIDE / max(size)
        picture = resize(picture, *(max(1, round(side * factor)) for side in size))
        if size not in self.affines:
            self.affines[size] = self._trace(sample, *picture.shape[:2])
        inputs = np.atleast_3d(self._prepare(sample)['img']).transpose(2, 0, 1)
        return SeenImage(picture, np.ascontiguousarray(inputs), self.affines[size])

    def _load(self, path: Path) -> tuple[dict, np.ndarray]:
        sample = self.load(dict(img_path=str(path)))
        # Other loaders may give levels that are not for the eye.
        return sample, sample['img'] if self.loader_name == 'LoadMedicalImage' else read_image(path)

    def _prepare(self, sample: dict) -> dict:
        # Should a step be random, it must move the image as it moved the traced ramps.
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)
        return self.prepare({**sample, 'img': sample['img'].copy()})

    def _trace(self, sample: dict, height: int, width: int) -> np.ndarray:
        """Find where the steps put each pixel, by sending its coordinates through as gaze."""
        rows, columns = sample['img'].shape[:2]
        ys, xs = np.indices((rows, columns), np.float32) + 0.5
        moved = []
        for ramp in (np.ones_like(xs), xs / columns, ys / rows):
            carrier = dict(sample)
            set_gaze(carrier, ramp)
            moved.append(aligned_gaze(self._prepare(carrier), 'focus cam'))
        cover, x_shares, y_shares = moved
        inside = cover > 0.999
        ys, xs = np.nonzero(inside)
        origins = np.stack(
            [x_shares[inside] * width - 0.5, y_shares[inside] * height - 0.5, np.ones(len(xs))], 1
        )
        return np.linalg.lstsq(origins, np.stack([xs, ys], 1), rcond=None)[0].T
