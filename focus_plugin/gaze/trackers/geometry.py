"""From an export's coordinates to fractions of the image."""

import math
from dataclasses import dataclass

import numpy as np

from ...errors import FocusError
from .options import CLICK_SIGMA, PAPER_SIGMA, ImportOptions
from .readings import Export, RowStatus, drop, is_kept

# Tracking noise may put a fraction a little outside 0-1, and a glance away puts a few far outside.
LARGEST_FRACTION = 2.0
FEWEST_TO_JUDGE = 10


@dataclass
class _Display:
    """Where each row's image lay on the screen. Arrays are (rows, 2), x first; NaN is unknown."""

    origin: np.ndarray
    size: np.ndarray
    screen: np.ndarray


def _pair(export: Export, first: str, second: str) -> np.ndarray:
    if not {first, second} <= set(export.rows):
        return np.broadcast_to(np.nan, (len(export.rows), 2))
    return export.rows[[first, second]].to_numpy(float)


def _fill(values: np.ndarray, fallback: np.ndarray | tuple[float, ...] | None) -> np.ndarray:
    return values if fallback is None else np.where(np.isnan(values), fallback, values)


def _is_unknown(export: Export, values: np.ndarray) -> bool:
    return bool(np.isnan(values[is_kept(export.rows)]).any())


def _need_screen(export: Export, screen: np.ndarray) -> None:
    if _is_unknown(export, screen):
        raise FocusError(
            f"{export.path} does not give the screen's size in pixels. Give --screen WIDTHxHEIGHT."
        )


def _display(export: Export, image_size: np.ndarray, options: ImportOptions) -> _Display:
    screen = _fill(_pair(export, 'screen_width', 'screen_height'), options.screen)
    size = _pair(export, 'width', 'height')
    origin = np.where(np.isnan(size), np.nan, _pair(export, 'left', 'top'))
    if not _is_unknown(export, origin):
        return _Display(origin, size, screen)

    if options.placement is None:
        also = '--screen WIDTHxHEIGHT and ' if _is_unknown(export, screen) else ''
        raise FocusError(
            f'{export.path} does not say where on the screen the image was. Give '
            f'{also}--placement fit, centre, stretch or LEFT,TOP,WIDTH,HEIGHT.'
        )
    if isinstance(options.placement, tuple):
        given_origin, given_size = np.reshape(options.placement, (2, 2))
    else:
        _need_screen(export, screen)
        fitted = image_size * (screen / image_size).min(axis=1, keepdims=True)
        given_size = {'fit': fitted, 'centre': image_size, 'stretch': screen}[options.placement]
        given_origin = (screen - given_size) / 2
    return _Display(
        _fill(origin, given_origin), np.where(np.isnan(origin), given_size, size), screen
    )


def _shown_size(export: Export, image_size: np.ndarray, options: ImportOptions) -> np.ndarray:
    if {'width', 'height'} <= set(export.rows):
        return _pair(export, 'width', 'height')
    if export.format != 'miceye':
        return _display(export, image_size, options).size
    if options.shown_height is None:
        raise FocusError(
            f'{export.path} does not say how high the image was shown. Give --shown-height '
            'PIXELS, which is 800 unless MicEye was set otherwise.'
        )
    beyond = is_kept(export.rows) & (export.rows['y'] > options.shown_height).to_numpy()
    if beyond.any():
        raise FocusError(
            f'{export.first_place(beyond)}: gaze lies below {options.shown_height:g} px, where '
            'MicEye would have clamped it. Correct --shown-height.'
        )
    # The recorder's window is a whole number of pixels wide.
    return np.floor(image_size * options.shown_height / image_size[:, 1:] + 1e-6)


def _are_declared(export: Export, options: ImportOptions) -> bool:
    return bool(options.format or export.coordinates == options.coordinates)


def stated_size(export: Export, stored_size: np.ndarray) -> np.ndarray:
    """The size that image pixels refer to: the original's if it is known, else the file's."""
    size = _pair(export, 'width', 'height')
    return np.where(size > 0, size, stored_size)


def _check_not_resized(
    export: Export, points: np.ndarray, size: np.ndarray, options: ImportOptions
) -> None:
    """Gaze in the pixels of a larger original would land in the wrong place, or beside it."""
    kept = is_kept(export.rows)
    is_beyond = kept & (points > size).any(axis=1)
    # REFLACX also gives the part of the original that was on the screen.
    was_larger = kept & (_pair(export, 'xmax', 'ymax') > 1.05 * size).any(axis=1)
    is_mostly_beyond = is_beyond.sum() > max(kept.sum() / 2, FEWEST_TO_JUDGE)
    if was_larger.any() or (is_mostly_beyond and not _are_declared(export, options)):
        where = was_larger if was_larger.any() else is_beyond
        width, height = size[where.argmax()]
        raise FocusError(
            f'{export.first_place(where)}: the gaze does not fit an image of {width:g} x '
            f'{height:g} px. If the images are resized copies, give an --image-table with the '
            "originals' image_width and image_height. For screen pixels, give --coordinates."
        )


def _check_units(export: Export, points: np.ndarray, options: ImportOptions) -> None:
    reach = np.abs(points[is_kept(export.rows)]).max(axis=1, initial=0)
    if not reach.any() or _are_declared(export, options):
        return
    seen = 'fractions' if np.median(reach[reach > 0]) < LARGEST_FRACTION else 'pixels'
    if not export.coordinates.endswith(seen):
        option = '--coordinates' if export.format == 'plain' else '--format'
        raise FocusError(
            f'{export.path} was read as {export.format}, in {export.coordinates}, but its '
            f'values look like {seen}. Say which with {option}.'
        )


def to_image_fractions(
    export: Export, image_size: np.ndarray, stored_size: np.ndarray, options: ImportOptions
) -> None:
    """Make `x` and `y` run from 0 to 1 across the image, and add each row's `sigma`.

    Args:
        export: Rows of gaze.
        image_size: Each row's image as a screen shows it, as (width, height), or NaN.
        stored_size: The same in the file's own pixels, which may not be square.
        options: Those of the import.
    """
    rows = export.rows
    points = _pair(export, 'x', 'y')
    drop(rows, ~np.isfinite(points).all(axis=1), RowStatus.INVALID)
    _check_units(export, points, options)
    display = None
    if export.coordinates.startswith('screen'):
        display = _display(export, image_size, options)
        if export.coordinates == 'screen-fractions':
            _need_screen(export, display.screen)
            points = points * display.screen
        # A tracker that loses the eyes or clamps its output reports the screen's edge.
        on_edge = (points == 0) | (points == display.screen)
        drop(rows, on_edge.any(axis=1), RowStatus.ON_BORDER)
        points, size = points - display.origin, display.size
    elif export.coordinates == 'shown-pixels':
        size = _shown_size(export, image_size, options)
    elif export.coordinates == 'image-pixels':
        size = stated_size(export, stored_size)
        _check_not_resized(export, points, size, options)
    else:
        size = np.ones((1, 2))
    rows[['x', 'y']] = points / np.where(size > 0, size, np.nan)
    drop(rows, rows['x'].isna() | rows['y'].isna(), RowStatus.INVALID)
    rows['sigma'] = _sigma(export, display, options)


def _sigma(export: Export, display: _Display | None, options: ImportOptions) -> float | np.ndarray:
    """The Gaussian's width as a fraction of the image's height."""
    if not (options.sigma_degrees and options.distance_cm):
        return options.sigma or (PAPER_SIGMA if export.guidance == 'gaze' else CLICK_SIGMA)
    sigma_cm = 2 * options.distance_cm * math.tan(math.radians(options.sigma_degrees) / 2)
    if options.image_height_cm:
        return sigma_cm / options.image_height_cm
    if display is None or options.screen_height_cm is None:
        raise FocusError(
            f'{export.path} does not say how much of the screen the image took. '
            'Give --image-height-cm instead of --screen-height-cm.'
        )
    _need_screen(export, display.screen)
    heights = np.where(display.size[:, 1] > 0, display.size[:, 1], np.nan)
    return sigma_cm / options.screen_height_cm * display.screen[:, 1] / heights
