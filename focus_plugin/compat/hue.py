"""mmcv casts a negative hue shift to uint8, which NumPy 2 refuses.

It can go when `adjust_hue` wraps the shift itself.
"""

from typing import Any


class _WrappingShift(float):
    """Scales to a whole number of steps around the hue circle, as NumPy 1's cast did."""

    def __mul__(self, steps: float) -> int:
        return int(float(self) * steps) % 256


def apply(mmcv: Any) -> None:
    upstream = mmcv.adjust_hue

    def adjust_hue(img: Any, hue_factor: float, backend: str | None = None) -> Any:
        return upstream(img, _WrappingShift(hue_factor), backend)

    mmcv.adjust_hue = mmcv.image.adjust_hue = adjust_hue
