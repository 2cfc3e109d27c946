"""timm networks as backbones. timm's tiny test networks stand in for weights from the hub."""

import numpy as np
import pytest
import timm
import torch
from mmengine.config import Config
from safetensors.torch import save_file

from focus_plugin import checkpoints
from focus_plugin.apis.backbone import apply_backbone
from focus_plugin.apis.cam import write_cams
from focus_plugin.apis.train import load_config, train
from focus_plugin.errors import FocusError
from focus_plugin.evaluation.inference import load_batches, run_network
from focus_plugin.images import write_png
from focus_plugin.models.backbones import load_backbone
from focus_plugin.models.preprocessing import Preprocessing
from focus_plugin.models.stored import as_checkpoint, build_module
from focus_plugin.models.timm_network import TimmNetwork
from focus_plugin.shipped import find_config
from tests import tiny
from tests.study_support import PRETRAIN, save_untrained

VIT, CONVNEXT = 'test_vit.r160_in1k', 'test_convnext.r160_in1k'
CPU = torch.device('cpu')


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves random weights for any timm name, and returns the network that holds them."""

    def network(name):
        torch.manual_seed(0)
        return timm.create_model(name).eval()

    def download(name):
        save_file(network(name.rpartition('/')[2]).state_dict(), tmp_path / 'hub.safetensors')
        return str(tmp_path / 'hub.safetensors')

    monkeypatch.setattr(checkpoints, '_download', download)
    return network


def test_a_hub_name_brings_the_network_and_its_normalisation(hub, tmp_path):
    bgr = np.random.default_rng(0).integers(256, size=(160, 160, 3), dtype=np.uint8)
    write_png(tmp_path / 'a.png', bgr)
    backbone = load_backbone(f'hf://timm/{VIT}', 'resnet50', size=160).with_layers(['middle', 6])
    backbone.module.cpu()
    batches = load_batches([tmp_path / 'a.png'], backbone.preprocessing, CPU, None)
    ((_, (middle, last)),) = run_network(backbone.module, batches, CPU, mixed_precision=False)

    network = hub(VIT)
    inputs = torch.tensor(bgr).flip(-1).permute(2, 0, 1)[None] / 127.5 - 1
    after_block_4 = network.blocks[:4](network._pos_embed(network.patch_embed(inputs)))
    for found, tokens in [
        (middle, network.norm(after_block_4)),
        (last, network.forward_features(inputs)),
    ]:
        expected = tokens[:, 1:].reshape(1, 10, 10, 64).permute(0, 3, 1, 2)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_any_size_works_or_the_only_size_is_named():
    images = torch.rand(1, 3, 70, 130)
    assert TimmNetwork(VIT, [2])(images)[0].shape == (1, 64, 4, 8)
    with pytest.raises(FocusError, match='takes only 160 x 160 px'):
        TimmNetwork(VIT, dynamic_img_size=False)(images)
    with pytest.raises(FocusError, match='layers 1 to 6'):
        TimmNetwork(VIT, [0])


@pytest.mark.parametrize(
    ('name', 'layers'),
    [(VIT, 'blocks.1 blocks.2'), ('test_resnet', 'layer2 layer3'), (CONVNEXT, 'stages.1 stages.2')],
)
def test_only_the_layers_between_the_frozen_and_the_deepest_are_trained(name, layers):
    backbone = TimmNetwork(name, out_layers=[1, 3], frozen_stages=1).train()
    before = {key: value.clone() for key, value in backbone.timm_model.state_dict().items()}
    frozen, deepest = backbone(torch.rand(2, 3, 64, 64))
    assert not frozen.requires_grad
    deepest.square().sum().backward()
    prefixes = tuple(layers.split())
    for key, parameter in backbone.timm_model.named_parameters():
        assert parameter.requires_grad == (parameter.grad is not None) == key.startswith(prefixes)
    for key, value in backbone.timm_model.state_dict().items():
        assert key.startswith(prefixes) or torch.equal(value, before[key])


def test_chosen_layers_of_a_checkpoint_survive_in_a_classifier(tmp_path):
    model = save_untrained(tmp_path / 'pre.pth', 'simclr_searched_knee', PRETRAIN)
    backbone = load_backbone(tmp_path / 'pre.pth').with_layers(['middle'])
    head = dict(type='LinearClsHead', num_classes=2, in_channels=32)
    settings = dict(type='ImageClassifier', backbone=backbone.settings, head=head)
    classifier = build_module(settings)
    classifier.backbone = backbone.module
    torch.save(as_checkpoint(classifier, settings, backbone.preprocessing), tmp_path / 'probe.pth')
    again = load_backbone(tmp_path / 'probe.pth')
    assert again.preprocessing == backbone.preprocessing
    images = torch.rand(1, 3, 32, 32)
    model.backbone.out_indices = (2,)
    torch.testing.assert_close(again.module.cpu()(images), model.backbone(images))


def test_plain_weights_whose_mean_is_uncertain_are_refused(tmp_path):
    save_file({'a': torch.zeros(1)}, tmp_path / 'plain.safetensors')
    with pytest.raises(FocusError, match='differ in their normalisation'):
        load_backbone(tmp_path / 'plain.safetensors', 'vit_base_patch16_224')


@pytest.mark.parametrize(
    'name', ['simclr_focus_knee', 'byol_focus_knee', 'mocov2_focus_knee', 'linear_probe_knee']
)
def test_a_name_makes_any_recipe_fit(name):
    config = load_config(name, cfg_options=tiny.BACKBONE)
    apply_backbone(config, f'hf://timm/{VIT}')
    once = config.to_dict()
    apply_backbone(config)
    assert config.to_dict() == once
    assert config.data_preprocessor.mean == config.data_preprocessor.std == [127.5] * 3
    rates = config.optim_wrapper.to_dict()
    assert rates == load_config('finetune_vit').optim_wrapper.to_dict()
    model = build_module(config.model)
    features = model.backbone(torch.rand(2, 3, 50, 50))
    if name.startswith('linear'):
        assert model.head(features).shape == (2, 5)
        assert not any(parameter.requires_grad for parameter in model.backbone.parameters())
    else:
        assert model.neck(features)[0].shape == (2, config.model.neck.out_channels)


def test_a_backbone_that_the_weights_fit_stays_as_it_is():
    config = load_config('simclr_focus_knee')
    before = config.model.to_dict()
    apply_backbone(config, 'hf://timm/resnet50.tv_in1k')
    del config.model.backbone.init_cfg
    assert config.model == before
    apply_backbone(config, 'hf://timm/resnet18')
    assert config.model.backbone.init_cfg.checkpoint == 'hf://timm/resnet18.tv_in1k'
    assert (config.model.backbone.depth, config.model.neck.in_channels) == (18, 512)
    assert config.model.backbone.norm_cfg.type == 'SyncBN'


@pytest.mark.parametrize(
    ('changes', 'weights', 'stays'),
    [
        (dict(num_stages=3, strides=(1, 2, 1), dilations=(1, 1, 2), out_indices=(2,)), 18, True),
        (dict(in_channels=1), 18, True),
        ({}, 34, False),
        (dict(depth=34), 18, False),
    ],
)
def test_a_variant_of_the_weights_network_stays_and_another_depth_does_not(changes, weights, stays):
    backbone = dict(type='ResNet', depth=18) | changes
    config = Config(dict(model=dict(backbone=backbone)))
    apply_backbone(config, f'hf://timm/resnet{weights}')
    del config.model.backbone.init_cfg
    assert config.model.backbone == (backbone if stays else dict(type='ResNet', depth=weights))


def test_settings_by_hand_are_kept():
    options = {'optim_wrapper.optimizer.lr': 0.5, 'model.backbone.frozen_stages': 2}
    options |= {'data_preprocessor.mean': [1] * 3}
    config = load_config('finetune', cfg_options=options, backbone=f'hf://timm/{VIT}')
    assert (config.optim_wrapper.optimizer.lr, config.model.backbone.frozen_stages) == (0.5, 2)
    assert config.data_preprocessor.mean == [1] * 3
    # Its ResNet-50 weights are then refused, and do not bring their network back in silence.
    assert load_config('finetune', cfg_options=tiny.BACKBONE).model.backbone.depth == 18


def test_inherited_weights_do_not_undo_a_config_files_depth(hub, knees, tmp_path, capsys):
    base, file = str(find_config('finetune')), tmp_path / 'mine.py'
    file.write_text(
        f'_base_ = [{base!r}]\nmodel = dict(backbone=dict(depth=18), head=dict(in_channels=512))'
    )
    with pytest.raises(FocusError, match='does not fit'):
        train(load_config(file, knees / 'images', None, tmp_path / 'run', tiny.RUN))
    capsys.readouterr()
    named = {'model.backbone.init_cfg.checkpoint': 'hf://timm/resnet34'}
    assert load_config(file, cfg_options=named).model.backbone.depth == 34
    assert 'The backbone is now ResNet 34, not ResNet 18' in capsys.readouterr().out


def test_a_hub_transformer_goes_from_pre_training_through_grm_to_maps(hub, knees, tmp_path):
    def run(name, backbone, options):
        options |= tiny.RUN | {'train_cfg.max_epochs': 1, 'train_dataloader.batch_size': 10}
        roots = knees / 'images', knees / 'maps', tmp_path / name
        train(load_config(name, *roots, options, backbone))
        return str(tmp_path / name / 'epoch_1.pth')

    pretrained = run('simclr_focus_vit', f'hf://timm/{VIT}', {'FocusViews.scale': 40})
    published, trained = hub(VIT).state_dict(), tiny.weights(pretrained)
    changed = {
        name.partition('.norm')[0]
        for name, value in published.items()
        if '.norm1.' in name and not torch.equal(value, trained[f'backbone.timm_model.{name}'])
    }
    assert changed == {'blocks.4', 'blocks.5'}

    sizes = {'RandomResizedCrop.scale': 40, 'Resize.scale': (40, 40)}
    classifier = run('finetune_grm', pretrained, sizes | {'val_dataloader.num_workers': 0})
    backbone = load_backbone(classifier)
    assert (backbone.settings['model_name'], backbone.preprocessing.std) == (VIT, [127.5] * 3)
    written = write_cams([classifier], knees / 'images/val/0', tmp_path / 'cams')
    assert list(written.values()) == [(3, 0)]


def test_a_padded_image_and_its_map_reach_the_same_place(tmp_path):
    image = np.zeros((40, 80), np.uint8)
    image[20:30, 10:30] = 255
    write_png(tmp_path / 'a.png', image)
    views = [dict(type='FocusViews', keep_ratio=True)]
    preprocessing = Preprocessing(views, [0], [1], False).resized(32)
    (batch,) = load_batches([tmp_path / 'a.png'], preprocessing, CPU, None)
    (placement,), seen = batch.placements, batch.images[0, 0].numpy() / 255
    assert seen.shape == (32, 32) and seen.sum() == pytest.approx(4 * 8)
    np.testing.assert_allclose(placement.to_input(image / 255, (32, 32)), seen, atol=0.01)
    back = placement.to_image(seen, (16, 32))
    np.testing.assert_allclose(back, seen[:16], atol=0.01)
