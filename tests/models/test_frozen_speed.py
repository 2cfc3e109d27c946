"""The shortcuts of frozen networks on a CPU leave their features as they are."""

import pytest
import torch
from mmpretrain.models import ResNet
from torch import nn

from focus_plugin import TimmNetwork
from focus_plugin.models import timm_network
from focus_plugin.models.folding import folded


class Bypass(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)

    def forward(self, images):
        features = self.conv(images)
        return (features + self.norm(features),)


def norms(network):
    return [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]


@pytest.mark.parametrize(
    ('build', 'left'),
    [
        (lambda: ResNet(50, base_channels=4, stem_channels=4, out_indices=(2, 3)), 0),
        (lambda: TimmNetwork('test_resnet', out_layers=[2, 4]), 0),
        (Bypass, 1),
    ],
)
@torch.no_grad()
def test_folding_changes_neither_the_outputs_nor_the_network(build, left):
    torch.manual_seed(0)
    (network := build()).eval()
    for norm in (before := norms(network)):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.uniform_(0.5, 1)
    fast, images = folded(network, torch.randn(1, 3, 32, 32)), torch.randn(2, 3, 48, 48)
    assert len(norms(fast)) == left and norms(network) == before
    torch.testing.assert_close(fast(images), network(images), rtol=1e-4, atol=1e-4)


def test_only_frozen_bfloat16_attention_leaves_the_fused_kernel(monkeypatch):
    monkeypatch.setattr(timm_network, 'has_amx', bool)
    network, images = TimmNetwork('test_vit', out_layers=['last']).eval(), torch.randn(2, 3, 64, 64)
    attention, (exact,) = network.timm_model.blocks[0].attn, network(images)
    with torch.autocast('cpu', torch.bfloat16):
        with torch.no_grad():
            (fast,) = network(images)
        assert not attention.fused_attn and (fast - exact).norm() < 0.03 * exact.norm()
        network(images)
        assert attention.fused_attn
