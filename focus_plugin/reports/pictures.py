"""Overlays and contact sheets, as BGR uint8 arrays."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..images import resize

_GAP = 4
_CAPTION_HEIGHT = 20
_PAPER = 250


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


def _write(sheet: np.ndarray, text: str, left: int, baseline: int, width: int) -> None:
    font, size = cv2.FONT_HERSHEY_SIMPLEX, 0.42
    while len(text) > 3 and cv2.getTextSize(text, font, size, 1)[0][0] > width:
        text = '..' + text[3:]
    cv2.putText(sheet, text, (left, baseline), font, size, (40, 40, 40), 1, cv2.LINE_AA)


def contact_sheet(
    rows: Sequence[Sequence[tuple[np.ndarray, str]]], tile: int = 160, title: str = ''
) -> np.ndarray:
    """Lay out rows of (image, caption), each image fitted into a square of `tile` pixels."""
    across, down = tile + _GAP, tile + _CAPTION_HEIGHT + _GAP
    top = _GAP + (_CAPTION_HEIGHT + _GAP if title else 0)
    shape = (top + down * len(rows), _GAP + across * max(map(len, rows)), 3)
    sheet = np.full(shape, _PAPER, np.uint8)
    _write(sheet, title, _GAP, _CAPTION_HEIGHT - 2, shape[1] - 2 * _GAP)
    for row_index, row in enumerate(rows):
        for column, (image, caption) in enumerate(row):
            factor = tile / max(image.shape[:2])
            height, width = (max(1, round(side * factor)) for side in image.shape[:2])
            y, x = top + row_index * down + tile, _GAP + column * across
            sheet[y - height : y, x : x + width] = resize(_as_bgr(image), height, width)
            _write(sheet, caption, x, y + _CAPTION_HEIGHT - 6, tile)
    return sheet
