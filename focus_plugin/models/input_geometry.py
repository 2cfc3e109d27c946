"""Moving maps between a whole image and the part of it that a network sees."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ..images import resize
from ..transforms.alignment import aligned_gaze, set_gaze

Shape = tuple[int, ...]


def trace(transforms: Callable[[dict], dict], shape: Shape) -> np.ndarray:
    """The 2 x 3 affine by which `transforms` move an image of this shape.

    It maps coordinates from 0 to 1 across the image to pixels of the result. It is found by
    sending the coordinates through the transforms as gaze.
    """
    rows, columns = shape[:2]
    ys, xs = np.indices((rows, columns), np.float32) + 0.5
    moved = []
    for ramp in (np.ones_like(xs), xs / columns, ys / rows):
        sample = dict(img=np.zeros(shape, np.uint8), img_shape=shape[:2], ori_shape=shape[:2])
        set_gaze(sample, ramp)
        moved.append(aligned_gaze(transforms(sample), 'a map of the whole image'))
    cover, x_origins, y_origins = moved
    inside = cover > 0.999
    ys, xs = np.nonzero(inside)
    origins = np.stack([x_origins[inside], y_origins[inside], np.ones(len(xs))], 1)
    return np.linalg.lstsq(origins, np.stack([xs, ys], 1), rcond=None)[0].T


@dataclass(frozen=True)
class Placement:
    """Where one image lies in a network's input."""

    image_shape: Shape  # The height and width as loaded, so after `max_side`.
    input_shape: Shape
    # Calls `trace`, which is slow and seldom needed. None if the image fills the input.
    affine: Callable[[], np.ndarray] | None = None

    def to_input(self, heat: np.ndarray, shape: Shape) -> np.ndarray:
        """Move a map of the whole image onto a grid of `shape` over the input."""
        heat = heat.astype(np.float32)
        if self.affine:
            heat = self._warp(resize(heat, *self.image_shape), self.image_shape, self.input_shape)
        return resize(heat, *shape)

    def to_image(self, heat: np.ndarray, shape: Shape) -> np.ndarray:
        """Move a map of the input onto the whole image at `shape`. What was cropped is 0."""
        heat = heat.astype(np.float32)
        if not self.affine:
            return resize(heat, *shape)
        return self._warp(resize(heat, *self.input_shape), shape, shape, cv2.WARP_INVERSE_MAP)

    def _warp(self, heat: np.ndarray, image: Shape, result: Shape, flags: int = 0) -> np.ndarray:
        assert self.affine
        height, width = image
        from_pixels = [[1 / width, 0, 0.5 / width], [0, 1 / height, 0.5 / height], [0, 0, 1]]
        matrix, size = self.affine() @ np.array(from_pixels), result[::-1]
        seen = cv2.warpAffine(np.ones_like(heat), matrix, size, flags=flags)
        flags |= cv2.INTER_LINEAR
        return seen * cv2.warpAffine(
            heat, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
