"""Synthetic knee radiographs with simulated gaze, for the demo and the tests."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from ..files import PathLike
from ..images import write_png

GRADES = 5


def _soft(inside: np.ndarray, edge: float = 0.008) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(inside / edge)


def draw_phantom(grade: int, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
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
    fixations = np.column_stack([points, rng.uniform(150, 450, len(points)).round()])
    return np.rint(image.clip(0, 1) * 255).astype(np.uint8), fixations


def write_phantoms(
    root: PathLike, counts: Mapping[str, int], size: int = 96, seed: int = 0
) -> dict[str, np.ndarray]:
    """Write `root/split/grade/*.png`. Returns each image's fixations by its relative path."""
    rng = np.random.default_rng(seed)
    fixations: dict[str, np.ndarray] = {}
    for split, count in counts.items():
        for index in range(count):
            name = f'{split}/{index % GRADES}/phantom{len(fixations):05d}.png'
            image, fixations[name] = draw_phantom(index % GRADES, size, rng)
            write_png(Path(root, name), image)
    return fixations
