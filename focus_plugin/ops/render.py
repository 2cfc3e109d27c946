"""Render views with OpenCV."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..images import resize
from .gaze_kept import Frame
from .placement import Window
from .views import PlannedViews, ViewPlan

Fill = float | Sequence[float]
# OpenCV's fastest way to scale colour is a matrix, provided that it is not exactly diagonal.
_ALMOST_NO_MIX = 1.0, 1e-5, 1e-5


def crop(image: np.ndarray, window: Window, size: tuple[int, int]) -> np.ndarray:
    """An upright window, resized, with zeros where it reaches past the image."""
    left, top, across, down = window[:4]
    height, width = image.shape[:2]
    part = image[max(top, 0) : top + down, max(left, 0) : left + across]
    if part.shape[:2] != (down, across):
        pads = -top, top + down - height, -left, left + across - width
        part = cv2.copyMakeBorder(part, *(max(0, pad) for pad in pads), cv2.BORDER_CONSTANT)
    resized = resize(part, *size).reshape(*size, *image.shape[2:])
    return resized.copy() if part.shape[:2] == size else resized


def apply_mask(image: np.ndarray, mask: np.ndarray, fill: Fill = 0) -> np.ndarray:
    """Blend towards `fill` where the mask is below 255."""
    if image.dtype == np.uint8 and image.shape[2:] in ((), (1,), (3,)) and not np.any(fill):
        masks = cv2.cvtColor(mask, cv2.COLOR_GRAY2BGR) if image.shape[2:] == (3,) else mask
        if cv2.sumElems(mask)[0] == 255 * cv2.countNonZero(mask):  # all or nothing
            return cv2.bitwise_and(image, masks).reshape(image.shape)
        return cv2.multiply(image, masks, scale=1 / 255).reshape(image.shape)
    shown = (mask / np.float32(255)).reshape(*mask.shape, *(1,) * (image.ndim - 2))
    blended = image * shown + np.asarray(fill, np.float32) * (1 - shown)
    return (np.rint(blended) if image.dtype.kind in 'iu' else blended).astype(image.dtype)


def _pixel_matrix(frame: Frame, shape: tuple[int, ...], size: tuple[int, int]) -> Frame:
    """From the pixels of a source of `shape` to those of a view of `size`."""
    (height, width), (down, across) = shape[:2], size
    a, b, c, d, e, f = frame
    a, b, d, e = a * across / width, b * across / height, d * down / width, e * down / height
    # OpenCV counts from a pixel's centre, a frame from its corner.
    return a, b, c * across + (a + b - 1) / 2, d, e, f * down + (d + e - 1) / 2


def _warp(pixels: np.ndarray, matrix: Frame, size: tuple[int, int]) -> np.ndarray:
    """Resample into a view of `size`, with zeros outside the source."""
    if pixels.shape[2:] == (3,) and pixels.dtype == np.uint8:  # OpenCV warps four channels faster
        padded = cv2.cvtColor(pixels, cv2.COLOR_BGR2BGRA)
        return cv2.cvtColor(_warp(padded, matrix, size), cv2.COLOR_BGRA2BGR)
    warped = cv2.warpAffine(pixels, np.array(matrix).reshape(2, 3), size[::-1])
    return warped.reshape(size + pixels.shape[2:])


def _reach(a: float, b: float, c: float, shape: tuple[int, ...], limit: int) -> tuple[int, int]:
    """The range of `a * x + b * y + c` over an image and the rim that interpolation blends in."""
    middle = (a * (shape[1] - 1) + b * (shape[0] - 1)) / 2 + c
    half = (abs(a) * (shape[1] + 1) + abs(b) * (shape[0] + 1)) / 2
    return max(int(middle - half), 0), min(int(middle + half) + 1, limit)


def _warp_part(
    part: np.ndarray, x: int, y: int, matrix: Frame, size: tuple[int, int]
) -> np.ndarray:
    """`_warp` for a source that is zero but for `part` at x, y. Only that part is rendered."""
    a, b, c, d, e, f = matrix
    c, f = c + a * x + b * y, f + d * x + e * y
    left, right = _reach(a, b, c, part.shape, size[1])
    top, bottom = _reach(d, e, f, part.shape, size[0])
    view = np.zeros(size + part.shape[2:], part.dtype)
    if left < right and top < bottom:
        shifted = a, b, c - left, d, e, f - top
        view[top:bottom, left:right] = _warp(part, shifted, (bottom - top, right - left))
    return view


def _jitter(pixels: np.ndarray, plan: ViewPlan, limits: tuple[float, float]) -> np.ndarray:
    in_colour = pixels.shape[2:] == (3,)
    if plan.gain == 1 and plan.bias == 0 and not (plan.colour and in_colour):
        return pixels
    if in_colour and (plan.colour or pixels.dtype == np.uint8):
        a, b, c = (plan.gain * weight for weight in plan.colour or _ALMOST_NO_MIX)
        matrix = [a, b, c, plan.bias], [c, a, b, plan.bias], [b, c, a, plan.bias]
        changed = cv2.transform(pixels, np.array(matrix))
    else:
        changed = cv2.addWeighted(pixels, plan.gain, pixels, 0, plan.bias)
    if pixels.dtype.kind == 'f':  # OpenCV has already clipped integers
        np.clip(changed, *limits, out=changed)
    return changed.reshape(pixels.shape)


def _render_view(
    source: np.ndarray, limits: tuple[float, float], plan: ViewPlan, size: tuple[int, int]
) -> np.ndarray:
    matrix = _pixel_matrix(plan.frame, source.shape, size)
    if plan.mask is None:
        view = _warp(_jitter(source, plan, limits), matrix, size)
    else:
        x, y, across, down = cv2.boundingRect(plan.mask)
        shown = np.s_[y : y + (down or 1), x : x + (across or 1)]
        part = apply_mask(_jitter(source[shown], plan, limits), plan.mask[shown])
        view = _warp_part(part, x, y, matrix, size)
    if plan.box:
        left, top, right, bottom = plan.box
        view[top:bottom, left:right] = 0
    return view


def _as_grey(image: np.ndarray) -> np.ndarray | None:
    """The one channel of a radiograph that is stored as three."""
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        return None
    if len(set(image[len(image) // 2, image.shape[1] // 2].tolist())) > 1:
        return None
    blue, green, red = cv2.split(image)
    return blue if blue.tobytes() == green.tobytes() == red.tobytes() else None


def render_views(planned: PlannedViews) -> list[np.ndarray]:
    source, limits, plans, size = planned
    grey = _as_grey(source)
    views = [_render_view(source if grey is None else grey, limits, plan, size) for plan in plans]
    return views if grey is None else [cv2.cvtColor(view, cv2.COLOR_GRAY2BGR) for view in views]


def planar(view: np.ndarray) -> np.ndarray:
    """The same H x W x C pixels, stored a channel at a time, so that packing copies nothing."""
    if view.shape[2:] != (3,):
        return view
    channels = np.empty((3, *view.shape[:2]), view.dtype)
    cv2.split(view, list(channels))
    return channels.transpose(1, 2, 0)
