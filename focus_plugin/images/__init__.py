"""Finding and decoding image files. Nothing here imports MM or torch."""

from .finding import find_images, natural_key, strip_image_suffix
from .reading import content_digest, image_size, read_image, resize, write_png

__all__ = [
    'content_digest',
    'find_images',
    'image_size',
    'natural_key',
    'read_image',
    'resize',
    'strip_image_suffix',
    'write_png',
]
