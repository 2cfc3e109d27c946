"""Synthetic knees and chest slices with simulated gaze, for the demo and the tests."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from ..files import PathLike
from ..images import write_png

GRADES = 5
NODULES = 'solid', 'hollow', 'hazy', 'spiky'


def _soft(inside: np.ndarray, edge: float = 0.008) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(inside / edge)


def _finish(
    image: np.ndarray, points: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The image as uint8, and the points with a duration each."""
    fixations = np.column_stack([points, rng.uniform(150, 450, len(points)).round()])
    return np.rint(image.clip(0, 1) * 255).astype(np.uint8), fixations


def render_knee(grade: int, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 knee, and fixations (x, y, duration_ms) on its joint space and lesions.

    A higher grade narrows one side of the joint and adds small bright lesions.
    """
    centre_x, centre_y = 0.5 + rng.uniform(-0.1, 0.1), 0.5 + rng.uniform(-0.16, 0.16)
    half_width, side = rng.uniform(0.24, 0.28), rng.choice([-1, 1])
    rows, columns = np.mgrid[:size, :size]
    x, y = (columns + 0.5) / size - centre_x, (rows + 0.5) / size - centre_y

    narrowing = grade / (GRADES - 1) * (0.65 + 0.35 * np.tanh(side * x / 0.06))
    gap = rng.uniform(0.038, 0.044) * (1 - 0.9 * narrowing)
    notch = 0.035 * np.exp(-((x / 0.045) ** 2))
    rounding = 0.05 * np.minimum(np.abs(x) / half_width, 2) ** 8
    outline = half_width * (0.5 + 0.5 * np.exp(-((y / 0.24) ** 2))) - np.abs(x)
    femur = _soft(-y - gap - notch - rounding)
    tibia = _soft(y - gap + 0.6 * notch - 0.4 * rounding)
    bone = (femur + tibia) * _soft(outline)
    texture = cv2.GaussianBlur(rng.normal(size=(size, size)), (0, 0), max(0.6, size / 160))
    image = 0.08 + 0.2 * _soft(half_width + 0.1 - np.abs(x), 0.04)
    image += bone * (0.34 + 0.1 * np.exp(-np.abs(y) / 0.1) + 0.025 * texture / texture.std())

    targets = [(-0.55 * half_width, 0.0), (0.55 * half_width, 0.0)]
    for _ in range(grade):
        spot = side * half_width * rng.uniform(0.35, 0.95), rng.choice([-1, 1]) * 0.06
        image += 0.25 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / 0.016**2)
        targets.append(spot)
    image = image * rng.uniform(0.85, 1.15) + rng.normal(0, 0.012, image.shape)

    points = np.repeat(targets, 4, axis=0) + np.array([centre_x, centre_y])
    points = (points + rng.normal(0, (0.035, 0.02), points.shape)).clip(0.02, 0.98) * size
    return _finish(image, points, rng)


def _nodule(kind: str, radius: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """A nodule's opacity from 0 to 1, in polar coordinates where its edge is at radius 1."""
    if kind == 'solid':
        return _soft(0.85 - radius, 0.15)
    if kind == 'hollow':
        return _soft(0.24 - np.abs(radius - 0.85), 0.12)
    if kind == 'hazy':
        return 0.5 * _soft(1.1 - radius, 0.35)
    return _soft(0.4 + 1.1 * np.cos(2.5 * angle) ** 4 - radius, 0.15)


def render_chest(label: int, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 chest slice, and fixations (x, y, duration_ms) around its one nodule.

    The label is the nodule's shape and changes nothing else. The nodule lies anywhere in a lung.
    """
    y, x = (np.mgrid[:size, :size] + 0.5) / size - 0.5

    def ellipse(centre: Sequence[float], half_axes: Sequence[float]) -> np.ndarray:
        radius = np.hypot((x - centre[0]) / half_axes[0], (y - centre[1]) / half_axes[1])
        return _soft((1 - radius) * min(half_axes))

    half_axes = rng.uniform((0.15, 0.27), (0.18, 0.32))
    centres = np.array([(-0.21, -0.01), (0.21, -0.01)]) + rng.normal(0, 0.006, (2, 2))

    def point_in_lung(reach: float) -> np.ndarray:
        angle, distance = rng.uniform(0, math.tau), reach * math.sqrt(rng.random())
        return rng.choice(centres) + distance * half_axes * (math.cos(angle), math.sin(angle))

    vessels = np.zeros((size, size))
    for _ in range(rng.integers(10, 40)):
        radius = rng.uniform(0.006, 0.016)
        half_lengths = rng.permutation([radius, radius * rng.uniform(1, 2.5)]).tolist()
        vessels = np.maximum(vessels, ellipse(point_in_lung(0.95).tolist(), half_lengths))
    centre = point_in_lung(0.62)
    offset = (x - centre[0] + 1j * (y - centre[1])) * np.exp(1j * rng.uniform(0, math.tau))
    distance = np.abs(offset) / rng.uniform(0.048, 0.06)
    vessels *= 0.7 * _soft(distance - 1.5, 0.2)
    opacity = np.maximum(vessels, _nodule(NODULES[label], distance, np.angle(offset)))

    lungs = sum(ellipse(lung, half_axes.tolist()) for lung in centres)
    image = 0.55 * ellipse((0, 0), rng.uniform((0.46, 0.4), (0.49, 0.45)).tolist())
    image += lungs * (0.62 * opacity - 0.45) + 0.4 * ellipse((0, 0.29), (0.055, 0.05))
    image = image * rng.uniform(0.9, 1.1) + rng.normal(0, 0.02, image.shape)

    points = (centre + 0.5 + rng.normal(0, 0.022, (10, 2))) * size
    return _finish(image, points, rng)


_ORGANS: dict[str, tuple[Callable, Sequence]] = {
    'knee': (render_knee, range(GRADES)),
    'chest': (render_chest, NODULES),
}


def write_phantoms(
    root: PathLike, counts: Mapping[str, int], size: int = 96, seed: int = 0, organ: str = 'knee'
) -> dict[str, np.ndarray]:
    """Write `root/split/class/*.png`. Returns each image's fixations by its relative path."""
    render, classes = _ORGANS[organ]
    rng = np.random.default_rng(seed)
    fixations: dict[str, np.ndarray] = {}
    for split, count in counts.items():
        for index in range(count):
            label = index % len(classes)
            name = f'{split}/{classes[label]}/phantom{len(fixations):05d}.png'
            image, fixations[name] = render(label, size, rng)
            write_png(Path(root, name), image)
    return fixations
