"""The two pictures of `focus demo`."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from .preview import Tile

_GREYS = 64
_GOOD, _BAD, _NEUTRAL = '#0072b2', '#d55e00', '#888888'  # also distinct for colour-blind readers


def _show(axes: Axes, bgr: np.ndarray) -> None:
    axes.imshow(np.broadcast_to(bgr, (*bgr.shape[:2], 3))[..., ::-1])
    axes.set(xticks=[], yticks=[])


def _save(figure: Figure, path: Path) -> None:
    """Save with a palette, for a small file. Colours get their own part, or they would fade."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3]
    coloured = np.ptp(pixels, axis=2) > 0
    colours = Image.fromarray(pixels[coloured][None]).quantize(256 - _GREYS)
    indices = pixels[..., 0] // (256 // _GREYS)
    indices[coloured] = _GREYS + np.asarray(colours)[0]
    greys = np.linspace(0, 255, _GREYS, dtype=np.uint8).repeat(3).tolist()
    image = Image.fromarray(indices)
    image.putpalette([*greys, *(colours.getpalette() or ())])
    image.save(path, optimize=True)


def write_views_figure(path: Path, rows: Sequence[Sequence[Tile]]) -> None:
    """Show rows of `Preview`, which hold an image, its gaze, and as many views of each kind."""
    views = (len(rows[0]) - 2) // 2
    groups = {
        'A synthetic image and its gaze': range(2),
        'Focus views keep the nodule': range(2, 2 + views),
        'Unguided views can lose it': range(2 + views, 2 + 2 * views),
    }
    figure = Figure((1.5 * len(rows[0]), 1.65 * len(rows) + 0.4), layout='constrained')
    panels: Any = figure.subfigures(1, 3, wspace=0.04, width_ratios=[2, views, views])
    for panel, (title, columns) in zip(panels, groups.items(), strict=True):
        panel.suptitle(title, fontsize=13)
        tiles = [row[column] for row in rows for column in columns]
        for axes, tile in zip(panel.subplots(len(rows), len(columns)).flat, tiles, strict=True):
            _show(axes, tile.image)
            if tile.kept is None:
                axes.set_xlabel(' ')  # so that the rows line up
                continue
            colour = _BAD if tile.kept < 0.5 else 'black'
            axes.set_xlabel(f'{tile.kept:.0%} of the gaze', color=colour)
            axes.spines[:].set(color=colour, linewidth=3 if colour == _BAD else 1)
    _save(figure, path)


def write_result_figure(
    path: Path,
    examples: Sequence[tuple[str, np.ndarray, np.ndarray]],
    scores: Mapping[str, Mapping[str, Any]],
    chance: float,
) -> None:
    """Show each class's name, image and overlay, beside the scores. The last score is guided."""
    figure = Figure((12, 3.9), layout='constrained')
    panels: Any = figure.subfigures(1, 2, wspace=0.05, width_ratios=[4, 3])
    left, right = panels
    left.suptitle('Synthetic test images, and where the guided classifier looks', fontsize=13)
    for (top, bottom), (name, image, looked_at) in zip(
        left.subplots(2, len(examples)).T, examples, strict=True
    ):
        top.set_title(name)
        _show(top, image)
        _show(bottom, looked_at)

    right.suptitle('Test accuracy (%)', fontsize=13)
    axes = right.subplots()
    colours = [_NEUTRAL] * (len(scores) - 1) + [_GOOD]
    titles = [textwrap.fill(title, 15) for title in scores]
    bars = axes.bar(titles, [score['mean'] for score in scores.values()], color=colours)
    axes.bar_label(bars, fmt='%.0f', fontsize=14, padding=2)
    axes.axhline(chance, color='black', linestyle='--')
    axes.set(ylim=(0, 110))
    axes.set_yticks([0, chance, 50, 75, 100], ['0', 'chance', '50', '75', '100'])
    axes.spines[['top', 'right']].set_visible(False)
    _save(figure, path)
