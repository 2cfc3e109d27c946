"""Finding and decoding image files. Nothing here imports MM or torch."""

from .digests import content_digest
from .finding import find_images, natural_key, strip_image_suffix
from .intensities import DEFAULT_SCALING, LEGACY_SCALING
from .reading import (
    any_colour,
    display_size,
    has_colour,
    image_size,
    read_image,
    resize,
    write_png,
)

__all__ = [
    'DEFAULT_SCALING',
    'LEGACY_SCALING',
    'any_colour',
    'content_digest',
    'display_size',
    'find_images',
    'has_colour',
    'image_size',
    'natural_key',
    'read_image',
    'resize',
    'strip_image_suffix',
    'write_png',
]
