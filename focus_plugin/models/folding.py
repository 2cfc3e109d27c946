"""Folding a frozen network's BatchNorm layers into its convolutions."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

_TOLERANCE = 1e-3


def _pairs(network: nn.Module, example: Tensor) -> tuple[dict[str, str], tuple[Tensor, ...]]:
    """For each BatchNorm that takes a convolution's output, that convolution; and the outputs."""
    names = {module: name for name, module in network.named_modules()}
    pairs: dict[str, str] = {}
    latest: list = [None, None]

    def note(module: nn.Module, inputs: tuple, output: Tensor) -> None:
        if type(module) is nn.Conv2d:
            latest[:] = names[module], output
        elif inputs[0] is latest[1] and module.running_mean is not None:
            pairs[names[module]] = latest[0]

    kinds = nn.Conv2d, nn.BatchNorm2d
    hooks = [module.register_forward_hook(note) for module in names if type(module) in kinds]
    try:
        return pairs, network(example)
    finally:
        for hook in hooks:
            hook.remove()


@torch.no_grad()
def folded(network: Any, example: Tensor) -> nn.Module:
    """A faster copy of a backbone in eval mode, if it gives the same outputs for `example`.

    It does not where a convolution's output also bypasses its BatchNorm.
    """
    if not any(type(module) is nn.BatchNorm2d for module in network.modules()):
        return network
    pairs, expected = _pairs(network, example)
    if not pairs:
        return network
    twin = copy.deepcopy(network)
    for norm, conv in pairs.items():
        fused = fuse_conv_bn_eval(network.get_submodule(conv), network.get_submodule(norm))
        twin.set_submodule(conv, fused)
        twin.set_submodule(norm, nn.Identity())
    outputs = zip(twin(example), expected, strict=True)
    same = all((ours - theirs).norm() <= _TOLERANCE * theirs.norm() for ours, theirs in outputs)
    return twin.to(memory_format=torch.channels_last) if same else network
