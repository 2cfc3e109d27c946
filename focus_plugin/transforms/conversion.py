"""Convert arrays, PIL images and tensors to what the transforms work on, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..errors import FocusError
from ..gaze.maps import same_aspect
from ..images import resize
from ..ops.gaze_kept import peak_of

AnyImage = np.ndarray | Image.Image | torch.Tensor
_OPENCV_DTYPES = (np.uint8, np.uint16, np.int16, np.float32, np.float64)
_MAX_CHANNELS = 4


def _pixels_of(image: Any, name: str) -> np.ndarray:
    """An H x W or H x W x C array with the same intensities and channel order."""
    if isinstance(image, Image.Image):
        # Palette indices and alpha are not intensities, so they cannot be interpolated or jittered.
        if image.mode[0] not in 'IF':
            image = image.convert('L' if image.mode in ('1', 'L', 'LA') else 'RGB')
        pixels = np.asarray(image)
    elif isinstance(image, torch.Tensor):
        tensor = image.detach().cpu()
        pixels = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        pixels = pixels.transpose(1, 2, 0) if pixels.ndim == 3 else pixels
    elif isinstance(image, np.ndarray):
        pixels = image
    else:
        raise FocusError(
            f'`{name}` must be a NumPy array, a PIL image or a tensor, not '
            f'{type(image).__name__}. Read the file first, and check that reading succeeded.'
        )
    if pixels.ndim not in (2, 3) or not pixels.size or np.prod(pixels.shape[2:]) > _MAX_CHANNELS:
        raise FocusError(
            f'`{name}` has shape {tuple(np.shape(image))}. Give one image with at most '
            f'{_MAX_CHANNELS} channels: height x width x channels for an array, and channels x '
            'height x width for a tensor.'
        )
    return pixels


def to_array(image: AnyImage) -> tuple[np.ndarray, Callable[[np.ndarray], Any]]:
    """An array for OpenCV, and a function that gives such an array the image's type again."""
    pixels = _pixels_of(image, 'image')
    dtype = pixels.dtype.newbyteorder('=')

    def restore(result: np.ndarray) -> AnyImage:
        if result.dtype != dtype and dtype.kind in 'iu':
            result = np.rint(result).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        result = result.astype(dtype, copy=False)
        if isinstance(image, Image.Image):
            return Image.fromarray(result)
        if isinstance(image, torch.Tensor):
            channels_first = result.transpose(2, 0, 1) if result.ndim == 3 else result
            return torch.from_numpy(channels_first.copy()).to(image.device, image.dtype)
        return result.copy() if np.may_share_memory(result, image) else result

    return np.ascontiguousarray(pixels, dtype if dtype in _OPENCV_DTYPES else np.float32), restore


def to_plane(gaze_map: AnyImage | None) -> np.ndarray:
    """A map or a label as an H x W array of its own dtype."""
    if isinstance(gaze_map, Image.Image) and gaze_map.mode == 'P':
        return np.asarray(gaze_map)  # in a label, the palette indices are the classes
    pixels = np.atleast_3d(_pixels_of(gaze_map, 'gaze_map'))
    if pixels.shape[2] > 1 and (pixels != pixels[..., :1]).any():
        raise FocusError('`gaze_map` has colours. Give one channel that is high where the gaze is.')
    return pixels[..., 0]


def to_map(gaze_map: AnyImage | None, image_shape: tuple[int, ...]) -> np.ndarray:
    """A float32 map from 0 to 1, of the image's height and width."""
    if isinstance(gaze_map, Image.Image) and gaze_map.mode == 'P':
        gaze_map = gaze_map.convert('L')
    gaze = np.ascontiguousarray(to_plane(gaze_map), np.float32)
    (height, width), (image_height, image_width) = gaze.shape, image_shape[:2]
    # A square map may be a template, which is stretched over images of any shape.
    if height != width and not same_aspect(gaze.shape, image_shape):
        raise FocusError(
            f'`gaze_map` is {width} x {height}, which is not the aspect ratio of the image '
            f'({image_width} x {image_height}). A map must cover its whole image, so call `apply` '
            'before any transform that crops or transposes the image.'
        )
    if (peak := peak_of(gaze)) > 1:
        gaze = gaze / np.float32(peak)
    return resize(gaze, image_height, image_width)
