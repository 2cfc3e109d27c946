import pytest
from mmpretrain.models import ConvNeXt, ResNet, VisionTransformer

from focus_plugin.checkpoints import check_fit
from focus_plugin.errors import FocusError


def resnet(depth, **more):
    return ResNet(depth, stem_channels=4, base_channels=4, **more)


def vit(layers):
    arch = dict(embed_dims=8, num_layers=layers, num_heads=1, feedforward_channels=8)
    return VisionTransformer(arch, img_size=16, patch_size=8)


@pytest.mark.parametrize(('model', 'file'), [(18, 34), (34, 18), (50, 101)])
def test_another_depth_is_refused(model, file):
    with pytest.raises(FocusError, match='does not fit'):
        check_fit(resnet(model), resnet(file).state_dict(), 'w.pth')


def test_a_network_cut_short_takes_its_first_layers():
    stages = dict(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(2,))
    for short, whole in (resnet(18, **stages), resnet(18)), (vit(3), vit(12)):
        # A safetensors file lists its weights by name, so that layer 10 precedes layer 2.
        check_fit(short, dict(sorted(whole.state_dict().items())), 'w.pth')
        assert set(short.state_dict()) < set(whole.state_dict())


def test_the_norms_of_other_outputs_are_no_other_depth():
    arch = dict(depths=[1] * 4, channels=[4] * 4)
    weights = ConvNeXt(arch, out_indices=(0, 1, 2, 3)).state_dict()
    check_fit(model := ConvNeXt(arch), weights, 'w.pth')
    assert 'norm0.weight' in set(weights) - set(model.state_dict())
