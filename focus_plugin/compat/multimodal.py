"""MMPretrain's multimodal models crash on import with transformers 5, and take the rest along.

It can go when MMPretrain supports transformers 5.
"""

from typing import Any


def apply(dependency: Any) -> None:
    if dependency.WITH_MULTIMODAL and dependency.satisfy_requirement('transformers>=5.0.0'):
        dependency.WITH_MULTIMODAL = False
