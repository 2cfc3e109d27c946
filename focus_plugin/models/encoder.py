"""What studies still import from here."""

from typing import Any

from .backbones import baseline_weights

__all__ = ['baseline_weights', 'training_images']


def training_images(checkpoint: dict[str, Any]) -> dict[str, str]:
    return checkpoint.get('meta', {}).get('focus', {}).get('images') or {}
