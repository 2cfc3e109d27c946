"""The base classes of this package's transforms."""

import inspect
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform

from ..errors import FocusError
from .conversion import AnyImage, to_array, to_map


class Transform(BaseTransform):
    """A transform that names unknown arguments, and whose `repr` shows its arguments."""

    def __new__(cls, *args: object, **kwargs: object) -> 'Transform':
        transform = super().__new__(cls)
        signature = inspect.signature(cls.__init__)
        try:
            given = signature.bind_partial(transform, *args, **kwargs)
        except TypeError as error:
            known = ', '.join(list(signature.parameters)[1:])
            raise FocusError(f'{cls.__name__} {error}. It takes {known}.') from error
        given.apply_defaults()
        transform._arguments = dict(list(given.arguments.items())[1:])
        return transform

    def __repr__(self) -> str:
        arguments = ', '.join(f'{name}={value!r}' for name, value in self._arguments.items())
        return f'{type(self).__name__}({arguments})'


class GuidedTransform(Transform):
    """A transform that a map guides, in an MM pipeline or through `apply`."""

    def make_sample(self, pixels: np.ndarray, gaze_map: AnyImage | None) -> dict:
        return dict(img=pixels, gaze_map=to_map(gaze_map, pixels.shape))

    def apply(self, image: AnyImage, gaze_map: AnyImage) -> Any:
        """Transform one image, outside an MM pipeline.

        Args:
            image: A height x width x channels array, a PIL image or a channels x height x width
                tensor. It is not modified.
            gaze_map: A one-channel map that covers the whole image, of any of those types, at
                any resolution and with any peak value.

        Returns:
            A new image of the same type and dtype.
        """
        pixels, restore = to_array(image)
        return restore(self.transform(self.make_sample(pixels, gaze_map))['img'])
