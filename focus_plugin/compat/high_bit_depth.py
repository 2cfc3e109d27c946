"""`ColorJitter` and `GaussianBlur` go through Pillow, which takes only three uint8 channels.

Other images get the same operations in floating point. It can go when those transforms do that.
"""

from typing import Any

import cv2
import numpy as np
from wrapt import wrap_function_wrapper


def _pillow_takes(image: Any) -> bool:
    return not isinstance(image, np.ndarray) or (
        image.dtype == np.uint8 and image.shape[2:] == (3,)
    )


def _opencv_takes(image: np.ndarray, transform: Any) -> bool:
    needs_colour = any(
        value is not None for value in (transform.contrast, transform.saturation, transform.hue)
    )
    return transform.backend != 'pillow' and (np.atleast_3d(image).shape[2] > 1 or not needs_colour)


def _jitter(upstream: Any, transform: Any, args: tuple, kwargs: dict) -> dict:
    results = args[0] if args else kwargs['results']
    image = results['img']
    if _pillow_takes(image) or _opencv_takes(image, transform):
        return upstream(results)
    whole = image.dtype.kind in 'iu'
    top = np.iinfo(image.dtype).max if whole else 255
    colour = image.shape[2:] == (3,)
    values = image.astype(np.float32)
    order, *factors = transform._rand_params()
    for index in order:  # brightness, contrast, saturation, hue
        if (factor := factors[index]) is None or (index > 1 and not colour):
            continue
        if index == 3:
            hsv = cv2.cvtColor(values, cv2.COLOR_BGR2HSV)
            hsv[..., 0] = (hsv[..., 0] + 360 * factor) % 360
            values = cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)
            continue
        grey = cv2.cvtColor(values, cv2.COLOR_BGR2GRAY)[..., None] if colour else values
        neutral = (0, grey.mean(), grey)[index]
        values = np.clip(neutral + np.float32(factor) * (values - neutral), 0, top)
    results['img'] = (np.rint(values) if whole else values).astype(image.dtype)
    return results


def _blur(upstream: Any, transform: Any, args: tuple, kwargs: dict) -> dict:
    results = args[0] if args else kwargs['results']
    image = results['img']
    if _pillow_takes(image) or (image.dtype == np.uint8 and image.shape[2:] != (1,)):
        return upstream(results)
    if not transform.random_disable():
        radius = transform.random_magnitude() if transform.radius is None else transform.radius
        if radius > 0:
            results['img'] = cv2.GaussianBlur(image, (0, 0), radius).reshape(image.shape)
    return results


def apply(transforms: Any) -> None:
    wrap_function_wrapper(transforms.ColorJitter, 'transform', _jitter)
    wrap_function_wrapper(transforms.GaussianBlur, 'transform', _blur)
