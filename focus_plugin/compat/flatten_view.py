"""VGG and AlexNet flatten their features with `view`, which fails on a channels-last batch.

It can go when they use `flatten`.
"""

from typing import Any

from wrapt import wrap_function_wrapper


def _contiguous(module: Any, args: tuple, features: Any) -> Any:
    return features.contiguous()


def _build(upstream: Any, backbone: Any, args: tuple, kwargs: dict) -> None:
    upstream(*args, **kwargs)
    if backbone.num_classes > 0:
        backbone.features[-1].register_forward_hook(_contiguous)


def apply(backbones: Any) -> None:
    for kind in (backbones.VGG, backbones.AlexNet):
        wrap_function_wrapper(kind, '__init__', _build)
