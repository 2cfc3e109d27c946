"""Overlays and contact sheets, as BGR uint8 arrays."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..images import resize

_GAP = 4
_CAPTION_HEIGHT = 20
_LINE_HEIGHT = 16
_BACKGROUND = 250
_INK = 40
_BAR_WIDTH, _LEGEND_WIDTH = 14, 52


def _as_bgr(image: np.ndarray) -> np.ndarray:
    image = np.clip(image, 0, 255).astype(np.uint8).reshape(*image.shape[:2], -1)
    return np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)))


def overlay(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Colour a 0-255 image where a 0-1 map, of any resolution, is high."""
    image = _as_bgr(image)
    heat = np.clip(resize(heat.astype(np.float32), *image.shape[:2]), 0, 1)
    colours = cv2.applyColorMap(np.rint(heat * 255).astype(np.uint8), cv2.COLORMAP_TURBO)
    opacity = 0.55 * np.sqrt(heat)[..., None]
    return np.rint(image * (1 - opacity) + colours * opacity).astype(np.uint8)


@cache
def _font() -> ImageFont.FreeTypeFont:
    """OpenCV's and Pillow's own fonts lack accents, Greek and Cyrillic."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), 'fonts', 'ttf', 'DejaVuSans.ttf'), 12)


def _write(sheet: np.ndarray, text: str, left: int, top: int, width: int) -> None:
    """Write each line of `text`, without its start if it is too long."""
    for number, line in enumerate(text.encode(errors='replace').decode().splitlines()):
        while len(line) > 3 and _font().getlength(line) > width:
            line = '..' + line[3:]
        ink = Image.new('L', (width, _LINE_HEIGHT))
        ImageDraw.Draw(ink).text((0, 0), line, 255, _font())
        y = top + number * _LINE_HEIGHT
        grey = _BACKGROUND - np.asarray(ink) / 255 * (_BACKGROUND - _INK)
        sheet[y : y + _LINE_HEIGHT, left : left + width] = grey[..., None]


def contact_sheet(
    rows: Sequence[Sequence[tuple[np.ndarray, str]]], tile: int = 160, title: str = ''
) -> np.ndarray:
    """Lay out rows of (image, caption), each image fitted into a square of `tile` pixels.

    A caption may have several lines.
    """
    lines = max(len(caption.splitlines()) for row in rows for _, caption in row) or 1
    across, down = tile + _GAP, tile + _CAPTION_HEIGHT + (lines - 1) * _LINE_HEIGHT + _GAP
    top = _GAP + (_CAPTION_HEIGHT + _GAP if title else 0)
    shape = (top + down * len(rows), _GAP + across * max(map(len, rows)), 3)
    sheet = np.full(shape, _BACKGROUND, np.uint8)
    _write(sheet, ' '.join(title.splitlines()), _GAP, _GAP + 2, shape[1] - 2 * _GAP)
    for row_index, row in enumerate(rows):
        for column, (image, caption) in enumerate(row):
            factor = tile / max(image.shape[:2])
            height, width = (max(1, round(side * factor)) for side in image.shape[:2])
            y, x = top + row_index * down + tile, _GAP + column * across
            sheet[y - height : y, x : x + width] = resize(_as_bgr(image), height, width)
            _write(sheet, caption, x, y + 3, tile)
    return sheet


def with_colour_bar(sheet: np.ndarray, height: int = 128) -> np.ndarray:
    """Add the scale of `overlay`, as it looks on mid-grey, to the right of a sheet."""
    legend = np.full((len(sheet), _LEGEND_WIDTH, 3), _BACKGROUND, np.uint8)
    height = min(height, len(sheet) - 2 * _GAP)
    top, left = (len(sheet) - height) // 2, _BAR_WIDTH + _GAP
    ramp = np.linspace(1, 0, height)[:, None].repeat(_BAR_WIDTH, axis=1)
    legend[top : top + height, :_BAR_WIDTH] = overlay(np.full_like(ramp, 128), ramp)
    for text, y in (('high', top), ('low', top + height - _LINE_HEIGHT)):
        _write(legend, text, left, y, _LEGEND_WIDTH - left)
    return np.hstack([sheet, legend])
