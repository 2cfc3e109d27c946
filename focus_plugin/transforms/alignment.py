"""Keep `gaze_map` aligned with `img` through any pipeline, or say which step lost it.

A sample with gaze carries a stamp of its image. Every step on such a sample passes through
`_run`: a geometric step is replayed on the map with the same random draws, a photometric one
renews the stamp, and any other that changes the image replaces the stamp with its own name, which
the next step that needs the gaze reports. Samples without gaze take the stock path.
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
Step = TypeVar('Step')
_UNKNOWN = 'A step'
_VISION_WRAPPER = 'TorchVisonTransformWrapper'  # sic, in MMPretrain


def _identity(step_type: Any) -> str:
    return f'{step_type.__module__}.{step_type.__qualname__}'


def register_geometric(step_type: Step) -> Step:
    """Declare a class that moves pixels, so that it is replayed on the map.

    It gets the map as a float32 H x W `img`. Its random draws must not depend on pixel values,
    and it must pad with 0 or keep its padding value in `pad_val`.
    """
    GEOMETRIC.add(_identity(step_type))
    return step_type


def register_photometric(step_type: Step) -> Step:
    """Declare a class that leaves every pixel where it is."""
    PHOTOMETRIC.add(_identity(step_type))
    return step_type


def _stamp_of(image: Any) -> tuple | None:
    if not isinstance(image, (np.ndarray, Image.Image)):
        return None
    pixels = np.ascontiguousarray(image)
    return pixels.shape, xxh3_64_intdigest(pixels.data)


def _renew(results: dict) -> None:
    image = results.get('img')
    if isinstance(image, np.ndarray) and image.ndim == 3 and not image.flags.c_contiguous:
        # Stock steps leave reversed views, which NumPy copies fastest a channel at a time.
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
    """The step that moved the image without the map, if one has."""
    stamp = results.get(STAMP)
    if isinstance(stamp, str):
        return stamp
    current = _stamp_of(results.get('img'))
    # A map that was set by hand has no stamp, and is taken at its word.
    return None if current is not None and results.get(STAMP, current) == current else _UNKNOWN


def aligned_gaze(results: dict, step_name: str) -> np.ndarray:
    """The float32 map at the image's size, for a step that is about to rely on it."""
    if GAZE not in results:
        raise FocusError(
            f'{step_name} needs `gaze_map`. Put LoadGazeMap right after the image loader.'
        )
    if not isinstance(results.get('img'), np.ndarray):
        raise FocusError(
            f'{step_name} needs one image as a NumPy array, and got '
            f'{type(results.get("img")).__name__}. Put it inside MultiView, not after it, and '
            'before any step that makes a tensor or a PIL image.'
        )
    if culprit := _lost_by(results):
        raise FocusError(
            f'{culprit} changed the image in a way that the gaze cannot follow, so {step_name} '
            f'would protect the wrong pixels. Move it after {step_name}, or declare its class '
            'with `register_geometric` or `register_photometric` from focus_plugin.transforms.'
        )
    return _fitted(results[GAZE], results['img'])


def _for_maps(step: Any, large: bool) -> Any:
    """A copy of the step, private random state included, that pads with 0 and interpolates."""
    twin = copy.deepcopy(step)
    vision = type(step).__name__ == _VISION_WRAPPER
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


def _replay(step: Any, results: dict, gaze: np.ndarray) -> np.ndarray | None:
    """Run the step on the map, then rewind every generator for its run on the image."""
    image = results['img']
    stand_in: Any = gaze.copy()
    if isinstance(image, Image.Image):
        stand_in = Image.fromarray(gaze)
    elif type(step).__name__ == 'RandomTranslatePad':  # insists on a channel axis
        stand_in = gaze[..., None]
    # Plain values only: the step may change arrays, such as boxes, in place.
    sample = {k: v for k, v in results.items() if isinstance(v, (str, int, float, tuple))}
    sample.pop(STAMP, None)
    states: Any = np.random.get_state(), random.getstate(), torch.get_rng_state()
    try:
        moved = _for_maps(step, max(gaze.shape) > 512)({**sample, 'img': stand_in})
    finally:
        name, key, *rest = states[0]
        np.random.set_state((name, key.tolist(), *rest))  # a list is read 15 times as fast
        random.setstate(states[1])
        torch.set_rng_state(states[2])
    if not isinstance(moved, dict) or not isinstance(moved['img'], (np.ndarray, Image.Image)):
        return None
    return np.asarray(moved['img'])


def _describe(step: Any) -> tuple[str, str]:
    """The step's exact class, and the name that a config gives it."""
    if type(step).__name__ == _VISION_WRAPPER:
        return _identity(type(step.t)), f'torchvision/{type(step.t).__name__}'
    named = step if hasattr(step, '__qualname__') else type(step)
    return _identity(named), named.__name__


def _run(step: Any, call: Callable[[dict], Any], results: dict) -> Any:
    """Run one step on a sample that carries gaze."""
    if getattr(step, 'keeps_gaze_aligned', False):
        return call(results)
    if culprit := _lost_by(results):
        results[STAMP] = culprit
        return call(results)
    if STAMP not in results:
        _renew(results)

    identity, name = _describe(step)
    moved = None
    if type(step) is mmcv.transforms.RandomFlip:  # it records its draw, which saves a replay
        moved = _fitted(results[GAZE], results['img'])
        output = call(results)
        if output['flip']:
            moved = mmcv.imflip(moved, output['flip_direction'])
    elif identity in GEOMETRIC:
        # Taken out meanwhile, so that a step inside this one is not replayed again.
        gaze = results.pop(GAZE)
        moved = _replay(step, results, _fitted(gaze, results['img']))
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


def _call_transform(step: BaseTransform, results: Any) -> Any:
    if isinstance(results, dict) and GAZE in results:
        return _run(step, step.transform, results)
    return step.transform(results)


def _leaves(step: Any) -> Iterator[Any]:
    """The steps inside any containers, in order."""
    inner = step if isinstance(step, (list, tuple)) else getattr(step, 'transforms', None)
    if inner is None:
        yield step
        return
    for child in inner if isinstance(inner, (list, tuple)) else [inner]:
        yield from _leaves(child)


def _moves(step: Any) -> bool:
    return _describe(step)[0] in GEOMETRIC or hasattr(step, 'resize')  # RandomResize holds one


def _check_order(compose: Any) -> None:
    """A map covers the image as it is in its file, so nothing may move it before the map loads."""
    moved_by = None
    for step in compose.transforms:
        leaves = list(_leaves(step))
        loaders = [i for i, leaf in enumerate(leaves) if getattr(leaf, 'loads_gaze', False)]
        for leaf in leaves[: loaders[0]] if loaders else leaves:
            identity, name = _describe(leaf)
            loads = name.startswith('Load') or (leaf is compose.transforms[0] and not _moves(leaf))
            if not loads and identity not in PHOTOMETRIC:
                moved_by = moved_by or name
        if loaders and moved_by:
            raise FocusError(
                f'{moved_by} comes before LoadGazeMap, so the map could not follow it. Put '
                'LoadGazeMap right after the image loader, or, if the step moves no pixels, '
                'declare its class with `register_photometric` from focus_plugin.transforms.'
            )
        if loaders:
            break
    compose._order_checked = True


def _call_in_order(compose: Any, results: Any) -> Any:
    """Both `Compose` classes' loop, which also watches steps that are plain callables."""
    if '_order_checked' not in vars(compose):
        _check_order(compose)
    for step in compose.transforms:
        watched = type(step).__call__ is _call_transform
        if not watched and isinstance(results, dict) and GAZE in results:
            results = _run(step, step, results)
        else:
            results = step(results)
        if results is None:
            return None
    return results


# At import, which a spawned worker repeats when it unpickles any of our steps.
BaseTransform.__call__ = _call_transform
mmengine.dataset.Compose.__call__ = _call_in_order
mmcv.transforms.Compose.transform = _call_in_order
mmcv.transforms.Compose.keeps_gaze_aligned = True
