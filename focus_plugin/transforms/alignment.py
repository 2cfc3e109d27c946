"""Keep `gaze_map` aligned with `img` through any pipeline, or name the transform that lost it.

A sample with gaze carries a stamp, which is a hash of its image. Every transform on such a sample
goes through `_run`. A geometric transform is replayed on the map with the same random numbers. A
photometric one renews the stamp. Any other that changes the image replaces the stamp with its own
name, which the next transform that needs the gaze reports. Samples without gaze are not touched.
"""

import copy
import random
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import mmcv
import mmcv.transforms
import mmengine.dataset
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from PIL import Image
from torchvision.transforms import InterpolationMode
from xxhash import xxh3_64_intdigest

from ..errors import FocusError
from ..images import resize
from .upstream import GEOMETRIC, PHOTOMETRIC

GAZE, STAMP = 'gaze_map', 'gaze_stamp'
Declared = TypeVar('Declared')
_CONTAINERS = BaseTransform, mmengine.dataset.Compose
_UNKNOWN = 'A transform'
_VISION_WRAPPER = 'TorchVisonTransformWrapper'  # sic, in MMPretrain


def _identity(transform_type: Any) -> str:
    return f'{transform_type.__module__}.{transform_type.__qualname__}'


def register_geometric(transform_type: Declared) -> Declared:
    """Declare a transform that moves pixels, so that it is replayed on the gaze map.

    The transform gets the map as a float32 height x width `img`. Its random choices must not
    depend on pixel values, and it must pad with 0 or keep its padding value in `pad_val`.

    Args:
        transform_type: The exact class, or the function. Declare it in the module that defines
            it, so that spawned workers know it too.

    Example:
        >>> @register_geometric
        ... def mirror(results):
        ...     return {**results, 'img': results['img'][:, ::-1]}
    """
    GEOMETRIC.add(_identity(transform_type))
    return transform_type


def register_photometric(transform_type: Declared) -> Declared:
    """Declare a transform that leaves every pixel where it is, so that the map stays valid.

    Args:
        transform_type: The exact class, or the function.

    Example:
        >>> @register_photometric
        ... def invert(results):
        ...     return {**results, 'img': 255 - results['img']}
    """
    PHOTOMETRIC.add(_identity(transform_type))
    return transform_type


def _stamp_of(image: Any) -> tuple | None:
    if not isinstance(image, (np.ndarray, Image.Image)):
        return None
    pixels = np.ascontiguousarray(image)
    return pixels.shape, xxh3_64_intdigest(pixels.data)


def _renew(results: dict) -> None:
    image = results.get('img')
    if isinstance(image, np.ndarray) and image.ndim == 3 and not image.flags.c_contiguous:
        # Built-in transforms leave reversed views, which NumPy copies fastest a channel at a time.
        results['img'] = np.empty(image.shape, image.dtype)
        for channel in range(image.shape[2]):
            results['img'][..., channel] = image[..., channel]
    results[STAMP] = _stamp_of(results.get('img'))


def _image_size(image: Any) -> tuple[int, int]:
    return (image.height, image.width) if isinstance(image, Image.Image) else image.shape[:2]


def _fitted(gaze: Any, image: Any) -> np.ndarray:
    gaze = np.ascontiguousarray(gaze, np.float32)
    return resize(gaze[..., 0] if gaze.ndim == 3 else gaze, *_image_size(image))


def set_gaze(results: dict, gaze: np.ndarray) -> None:
    """Attach a map that covers the sample's image as it is now."""
    results[GAZE] = _fitted(gaze, results['img'])
    _renew(results)


def _lost_by(results: dict) -> str | None:
    """The transform that moved the image without the map, if one has."""
    stamp = results.get(STAMP)
    if isinstance(stamp, str):
        return stamp
    current = _stamp_of(results.get('img'))
    # A map that was set by hand has no stamp, and is trusted.
    return None if current is not None and results.get(STAMP, current) == current else _UNKNOWN


def aligned_gaze(results: dict, needed_by: str) -> np.ndarray:
    """The float32 map at the image's size, for a transform that is about to rely on it."""
    if GAZE not in results:
        raise FocusError(
            f'{needed_by} needs `gaze_map`. Put LoadGazeMap right after the image loader.'
        )
    if not isinstance(results.get('img'), np.ndarray):
        raise FocusError(
            f'{needed_by} needs one image as a NumPy array, and got '
            f'{type(results.get("img")).__name__}. Put it inside MultiView, not after it, and '
            'before any transform that makes a tensor or a PIL image.'
        )
    if culprit := _lost_by(results):
        raise FocusError(
            f'{culprit} changed the image in a way that the gaze cannot follow, so {needed_by} '
            f'would protect the wrong pixels. Move it after {needed_by}, or declare its class '
            'with `register_geometric` or `register_photometric` from focus_plugin.'
        )
    return _fitted(results[GAZE], results['img'])


def _for_maps(transform: Any, large: bool) -> Any:
    """A copy of the transform, private random state included, that pads with 0 and interpolates."""
    twin = copy.deepcopy(transform)
    vision = type(transform).__name__ == _VISION_WRAPPER
    settings = vars(twin.t if vision else twin)
    wanted: dict[str, Any] = {
        'padding_mode': 'constant',
        'backend': 'cv2',
        'pad_cfg': {'type': 'Pad'},
    }
    wanted['pad_val'] = {'img': 0} if isinstance(settings.get('pad_val'), dict) else 0
    wanted['fill'] = 0
    if vision or isinstance(settings.get('interpolation'), InterpolationMode):
        wanted['interpolation'] = InterpolationMode.BILINEAR
    elif isinstance(settings.get('interpolation'), (str, tuple)):
        wanted['interpolation'] = 'area' if large else 'bilinear'  # or a small peak could vanish
    settings.update({name: value for name, value in wanted.items() if name in settings})
    return twin


def _replay(transform: Any, results: dict, gaze: np.ndarray) -> np.ndarray | None:
    """Run the transform on the map, then rewind every generator for its run on the image."""
    image = results['img']
    stand_in: Any = gaze.copy()
    if isinstance(image, Image.Image):
        stand_in = Image.fromarray(gaze)
    elif type(transform).__name__ == 'RandomTranslatePad':  # insists on a channel axis
        stand_in = gaze[..., None]
    # Plain values only: the transform may change arrays, such as boxes, in place.
    sample = {k: v for k, v in results.items() if isinstance(v, (str, int, float, tuple))}
    sample.pop(STAMP, None)
    states: Any = np.random.get_state(), random.getstate(), torch.get_rng_state()
    try:
        moved = _for_maps(transform, max(gaze.shape) > 512)({**sample, 'img': stand_in})
    finally:
        name, key, *rest = states[0]
        np.random.set_state((name, key.tolist(), *rest))  # a list is read 15 times as fast
        random.setstate(states[1])
        torch.set_rng_state(states[2])
    if not isinstance(moved, dict) or not isinstance(moved['img'], (np.ndarray, Image.Image)):
        return None
    return np.asarray(moved['img'])


def _describe(transform: Any) -> tuple[str, str]:
    """The transform's exact class, and the name that a config gives it."""
    if type(transform).__name__ == _VISION_WRAPPER:
        return _identity(type(transform.t)), f'torchvision/{type(transform.t).__name__}'
    named = transform if hasattr(transform, '__qualname__') else type(transform)
    return _identity(named), named.__qualname__.rpartition('.')[2]


def _run(transform: Any, call: Callable[[dict], Any], results: dict) -> Any:
    """Run one transform on a sample that carries gaze."""
    if getattr(transform, 'keeps_gaze_aligned', False):
        return call(results)
    if culprit := _lost_by(results):
        results[STAMP] = culprit
        return call(results)
    if STAMP not in results:
        _renew(results)

    identity, name = _describe(transform)
    moved = None
    if type(transform) is mmcv.transforms.RandomFlip:  # it records its choice, which saves a replay
        moved = _fitted(results[GAZE], results['img'])
        output = call(results)
        if output['flip']:
            moved = mmcv.imflip(moved, output['flip_direction'])
    elif identity in GEOMETRIC:
        # Taken out meanwhile, so that a transform inside this one is not replayed again.
        gaze = results.pop(GAZE)
        moved = _replay(transform, results, _fitted(gaze, results['img']))
        output = call(results)
        if isinstance(output, dict):
            output[GAZE] = gaze
    else:
        output = call(results)

    if isinstance(output, dict) and GAZE in output:
        if moved is not None and moved.shape[:2] == _image_size(output['img']):
            set_gaze(output, moved)
        elif identity in PHOTOMETRIC:
            _renew(output)
        elif _lost_by(output) == _UNKNOWN:
            output[STAMP] = name
    return output


def _has_gaze(results: Any) -> bool:
    return isinstance(results, dict) and GAZE in results


def _call_transform(self: BaseTransform, results: Any) -> Any:
    if _has_gaze(results):
        return _run(self, self.transform, results)
    return self.transform(results)


def leaves(transform: Any, parents: tuple = ()) -> Iterator[Any]:
    """The transforms inside any containers, in order. No code of a user's class is run."""
    if isinstance(transform, (list, tuple)):
        children = transform
    elif isinstance(transform, _CONTAINERS) and 'transforms' in vars(transform):
        children = [vars(transform)['transforms']]
    else:
        yield transform
        return
    for child in children:
        if id(child) not in parents:
            yield from leaves(child, (*parents, id(transform)))


def _moves(transform: Any) -> bool:
    return _describe(transform)[0] in GEOMETRIC or hasattr(
        transform, 'resize'
    )  # RandomResize holds one


def _check_order(compose: Any) -> None:
    """A map covers the image as it is in its file, so nothing may move it before the map loads."""
    transforms = list(leaves(compose))
    loaders = [i for i, leaf in enumerate(transforms) if getattr(type(leaf), 'loads_gaze', False)]
    for leaf in transforms[: loaders[0]] if loaders else ():
        identity, name = _describe(leaf)
        loads = name.startswith('Load') or (leaf is compose.transforms[0] and not _moves(leaf))
        if not loads and identity not in PHOTOMETRIC:
            raise FocusError(
                f'{name} comes before LoadGazeMap, so the map could not follow it. Put '
                'LoadGazeMap right after the image loader, or, if the transform moves no pixels, '
                'declare its class with `register_photometric` from focus_plugin.'
            )
    compose._order_checked = True


def _call_in_order(self: Any, results: Any) -> Any:
    """The loop of both `Compose` classes, which also watches plain callables."""
    if '_order_checked' not in vars(self):
        _check_order(self)
    for transform in self.transforms:
        if _has_gaze(results) and type(transform).__call__ is not _call_transform:
            results = _run(transform, transform, results)
        else:
            results = transform(results)
        if results is None:
            return None
    return results


def _call_pipeline(self: Any, data: Any) -> Any:
    return _call_in_order(self, data)  # MMEngine names the argument `data`, and MMCV `results`


# This runs on import, which a spawned worker repeats when it unpickles one of our transforms.
BaseTransform.__call__ = _call_transform
mmengine.dataset.Compose.__call__ = _call_pipeline
mmcv.transforms.Compose.transform = _call_in_order
mmcv.transforms.Compose.keeps_gaze_aligned = True
