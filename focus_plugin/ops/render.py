"""Drawing one view with OpenCV."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..images import resize
from .placement import Window
from .views import ViewPlan

Fill = float | Sequence[float]


def crop(image: np.ndarray, window: Window, size: tuple[int, int]) -> np.ndarray:
    """An upright window, resized, with zeros where it reaches past the image."""
    left, top, across, down = window[:4]
    height, width = image.shape[:2]
    part = image[max(top, 0) : top + down, max(left, 0) : left + across]
    if part.shape[:2] != (down, across):
        pads = -top, top + down - height, -left, left + across - width
        part = cv2.copyMakeBorder(part, *(max(0, pad) for pad in pads), cv2.BORDER_CONSTANT)
    return resize(part, *size).reshape(*size, *image.shape[2:]).copy()


def apply_mask(image: np.ndarray, mask: np.ndarray, fill: Fill = 0) -> np.ndarray:
    """Blend towards `fill` where the mask is below 255."""
    if image.dtype == np.uint8 and fill == 0:
        masks = cv2.cvtColor(mask, cv2.COLOR_GRAY2BGR) if image.shape[2:] == (3,) else mask
        return cv2.multiply(image, masks, scale=1 / 255).reshape(image.shape)
    shown = (mask / np.float32(255)).reshape(*mask.shape, *(1,) * (image.ndim - 2))
    blended = image * shown + np.asarray(fill, np.float32) * (1 - shown)
    return (np.rint(blended) if image.dtype.kind in 'iu' else blended).astype(image.dtype)


def _warp(pixels: np.ndarray, frame: tuple[float, ...], size: tuple[int, int]) -> np.ndarray:
    """Resample into a view of `size`, with zeros outside the source."""
    (height, width), (down, across) = pixels.shape[:2], size
    a, b, c, d, e, f = frame
    a, b, d, e = a * across / width, b * across / height, d * down / width, e * down / height
    # OpenCV counts from a pixel's centre, a frame from its corner.
    matrix = [[a, b, c * across + (a + b - 1) / 2], [d, e, f * down + (d + e - 1) / 2]]
    return cv2.warpAffine(pixels, np.array(matrix), (across, down))


def _render_view(source: np.ndarray, plan: ViewPlan, size: tuple[int, int]) -> np.ndarray:
    view = source
    if (plan.gain, plan.bias) != (1, 0):
        view = cv2.addWeighted(source, plan.gain, source, 0, plan.bias)  # saturates whole numbers
        if source.dtype.kind == 'f' and source.min() >= 0:  # levels, not normalised values
            np.clip(view, 0, max(255, source.max()), out=view)
    if plan.mask is not None:
        view = apply_mask(view.reshape(source.shape), plan.mask)
    view = _warp(view, plan.frame, size).reshape(*size, *source.shape[2:])
    if plan.box:
        left, top, right, bottom = plan.box
        view[top:bottom, left:right] = 0
    return view


def render_views(
    source: np.ndarray, plans: list[ViewPlan], size: tuple[int, int]
) -> list[np.ndarray]:
    if source.dtype == np.uint8 and source.shape[2:] == (3,):
        blue, green, red = cv2.split(source)
        if blue.tobytes() == green.tobytes() == red.tobytes():  # a radiograph: draw it once
            return [cv2.cvtColor(_render_view(blue, p, size), cv2.COLOR_GRAY2BGR) for p in plans]
    return [_render_view(source, plan, size) for plan in plans]
