import pytest
import torch
from mmengine.registry import DefaultScope
from mmpretrain.registry import MODELS

from focus_plugin.errors import FocusError
from focus_plugin.models.cam import ClassActivationMapper
from focus_plugin.ops.guided_boxes import upsample

POOL = dict(type='GlobalAveragePooling')
VIT = dict(embed_dims=16, num_layers=2, num_heads=2, feedforward_channels=32)
SWIN = dict(embed_dims=8, depths=[1, 1, 1], num_heads=[1, 1, 2])


def classifier(backbone, channels, neck=POOL, head='LinearClsHead'):
    head = dict(type=head, num_classes=3, in_channels=channels)
    return dict(type='ImageClassifier', backbone=backbone, neck=neck, head=head)


def timm(name, **options):
    return dict(type='TimmClassifier', model_name=name, num_classes=3, **options)


RESNET = classifier(dict(type='ResNet', depth=18, base_channels=8, stem_channels=8), 64)
STOCK_VIT = classifier(
    dict(type='VisionTransformer', arch=VIT), 16, None, 'VisionTransformerClsHead'
)
TIMM_VIT = dict(img_size=(96, 128), embed_dim=16, depth=2, num_heads=2)


def build(config):
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        return MODELS.build(config)


def images(count=2):
    return torch.randn(count, 3, 96, 128, generator=torch.Generator().manual_seed(1))


# The scores of these are linear in the pooled features, so a map's mean is a score less its bias.
POOLED = {
    'resnet': (RESNET, 'backbone', (3, 4)),
    'densenet': (
        classifier(
            dict(type='DenseNet', arch=dict(growth_rate=4, depths=[1] * 4, init_channels=8)), 8
        ),
        'backbone',
        (3, 4),
    ),
    'inception': (
        dict(
            type='ImageClassifier',
            backbone=dict(type='InceptionV3', num_classes=3),
            head=dict(type='ClsHead'),
        ),
        'backbone.Mixed_7c',
        (1, 2),
    ),
    'swin': (
        classifier(dict(type='SwinTransformer', arch=SWIN, out_indices=(1, 2), window_size=3), 32),
        'backbone',
        (6, 8),
    ),
    'timm-backbone': (
        classifier(dict(type='TIMMBackbone', model_name='test_resnet'), 96),
        'backbone',
        (3, 4),
    ),
    'timm-swin': (
        timm('swin_tiny_patch4_window7_224', img_size=(96, 128), embed_dim=6, depths=[1] * 4),
        'model.norm',
        (3, 4),
    ),
    'timm-pooled-vit': (
        timm('vit_tiny_patch16_224', global_pool='avg', fc_norm=False, reg_tokens=4, **TIMM_VIT),
        'model.norm',
        (6, 8),
    ),
}
OTHERS = {
    'convnext': (
        classifier(dict(type='ConvNeXt', arch=dict(depths=[1] * 4, channels=[8] * 4)), 8, None),
        'backbone.stages.3',
        (3, 4),
    ),
    'vit': (STOCK_VIT, 'backbone.layers.1.ln1', (6, 8)),
    'timm-vit': (timm('vit_tiny_patch16_224', **TIMM_VIT), 'model.blocks.1.norm1', (6, 8)),
    'timm-deit': (
        timm('deit_tiny_distilled_patch16_224', **TIMM_VIT),
        'model.blocks.1.norm1',
        (6, 8),
    ),
}


@pytest.mark.parametrize('name', [*POOLED, *OTHERS])
def test_finds_the_layer(name):
    config, layer_name, grid = {**POOLED, **OTHERS}[name]
    model = build(config)
    mapper = ClassActivationMapper(model)
    maps, scores = mapper(images())
    assert mapper.layer_for(images()).name == layer_name
    assert maps.shape == (2, *grid)
    assert (maps.flatten(1).std(1) > 0).all()
    if name in POOLED:
        bias = [m for m in model.modules() if isinstance(m, torch.nn.Linear)][-1].bias
        best, predicted = scores.max(1)
        torch.testing.assert_close(maps.mean((1, 2)), best - bias[predicted], atol=1e-5, rtol=1e-4)


def test_equals_the_papers_formula_for_the_predicted_or_a_given_class():
    model, inputs = build(RESNET).eval(), images(4)
    with torch.no_grad():
        all_maps = torch.einsum('ck,bkyx->bcyx', model.head.fc.weight, model.backbone(inputs)[0])
        predicted = model(inputs).argmax(1)
    mapper = ClassActivationMapper(model.train())
    torch.testing.assert_close(mapper(inputs)[0], all_maps[range(4), predicted])
    weights = torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0.3, 0.7], [1, 0, 1]])
    expected = torch.einsum('bc,bcyx->byx', weights, all_maps)
    torch.testing.assert_close(mapper(inputs, weights)[0], expected)


def token_grid(tokens):
    return tokens[:, 1:].reshape(-1, 6, 8, 16).permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ('config', 'layer', 'reshape'),
    [
        (RESNET, 'backbone.layer4', None),
        (OTHERS['convnext'][0], 'backbone.stages.3', None),
        (STOCK_VIT, 'backbone.layers.1.ln1', token_grid),
    ],
)
@pytest.mark.parametrize(('method', 'reference'), [('cam', 'HiResCAM'), ('gradcam', 'GradCAM')])
def test_agrees_with_pytorch_grad_cam(config, layer, reshape, method, reference):
    library = pytest.importorskip('pytorch_grad_cam')
    model, inputs = build(config), images()
    ours = ClassActivationMapper(model, layer, method)(inputs)[0].relu()
    assert ours.any()
    with getattr(library, reference)(model, [model.get_submodule(layer)], reshape) as theirs:
        expected = torch.from_numpy(theirs(inputs, None))
    ours = upsample(ours, (96, 128))
    ours -= ours.amin((1, 2), keepdim=True)
    ours /= ours.amax((1, 2), keepdim=True) + 1e-12
    torch.testing.assert_close(ours, expected, atol=1e-3, rtol=0)


def test_a_head_that_starts_at_zero_has_a_layer_and_flat_maps():
    model = build(STOCK_VIT)
    model.init_weights()
    mapper = ClassActivationMapper(model)
    assert not mapper(images())[0].any()
    assert mapper.layer_for(images()).name == 'backbone.layers.1.ln1'


def test_leaves_modes_gradients_hooks_and_random_state_alone():
    model, inputs = build(RESNET).train(), images()
    model.backbone.layer2.eval()
    modes, random_state = [m.training for m in model.modules()], torch.get_rng_state()
    ClassActivationMapper(model)(inputs)
    assert [m.training for m in model.modules()] == modes
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(weights.grad is None for weights in model.parameters())
    assert not any(m._forward_hooks for m in model.modules())
    assert torch.is_grad_enabled()


def test_follows_a_change_of_image_size():
    mapper = ClassActivationMapper(build(STOCK_VIT))
    assert mapper(images())[0].shape == (2, 6, 8)
    assert mapper(images().mT)[0].shape == (2, 8, 6)


@pytest.mark.parametrize('layer', ['layer4', 'head.fc', 'backbone.layer4.1.relu'])
def test_a_wrong_layer_lists_the_candidates(layer):
    with pytest.raises(FocusError, match=rf"'{layer}' is not.*backbone\.layer4,"):
        ClassActivationMapper(build(RESNET), layer)(images())


def test_a_layer_that_the_class_token_never_reads_is_refused():
    with pytest.raises(FocusError, match=r'Set target_layer.*backbone\.layers\.1\.ln1'):
        ClassActivationMapper(build(STOCK_VIT), 'backbone.layers.1')(images())


@pytest.mark.parametrize('frozen_stages', [2, 6])
@pytest.mark.parametrize(
    ('out_layers', 'neck', 'layer'),
    [(None, None, 'backbone.timm_model.blocks.5.norm1'), (['last'], POOL, 'backbone')],
)
def test_a_timm_transformer_gives_the_same_map_frozen_or_not(
    out_layers, neck, layer, frozen_stages
):
    def mapper(**options):
        backbone = dict(type='TimmNetwork', model_name='test_vit', out_layers=out_layers, **options)
        head = 'MultiLabelLinearClsHead'
        return ClassActivationMapper(build(classifier(backbone, 64, neck, head)))

    inputs = images()[..., :90, :125]  # No multiple of the patch size.
    frozen = mapper(frozen_stages=frozen_stages)
    maps, _ = frozen(inputs)
    assert frozen.layer_for(inputs).name == layer
    assert maps.shape == (2, 6, 8) and (maps.flatten(1).std(1) > 0).all()
    torch.testing.assert_close(maps, mapper()(inputs)[0])


@pytest.mark.parametrize(('pooled', 'grid'), [([0, 1], (6, 8)), ([0], (6, 8)), ([1], (3, 4))])
def test_with_gaze_pooling_the_map_is_each_regions_part_of_the_score(pooled, grid):
    backbone = dict(RESNET['backbone'], out_indices=(2, 3))
    neck = dict(type='GazePooling', in_channels=[32, 64], pooled_indices=pooled)
    model = build(classifier(backbone, sum((64, 128)[index] for index in pooled), neck))
    mapper = ClassActivationMapper(model)
    maps, scores = mapper(images(), 1)
    assert mapper.layer_for(images()).name == 'backbone'
    assert maps.shape == (2, *grid)
    torch.testing.assert_close(maps.mean((1, 2)), scores[:, 1] - model.head.fc.bias[1])
