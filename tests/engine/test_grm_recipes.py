import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from mmpretrain.registry import MODELS
from safetensors.torch import save_file

from focus_plugin.apis.train import load_config, train
from focus_plugin.cli import build_parser, main
from focus_plugin.engine.options import parse_options
from focus_plugin.errors import FocusError
from focus_plugin.images import write_png
from focus_plugin.lineage import Lineage

ROOT = Path(__file__).parents[2]
NETWORKS = ('resnet50', 'densenet121', 'inception_v3', 'vit')
TINY = [
    *('model.backbone.depth=18', 'model.backbone.base_channels=4', 'model.head.in_channels=32'),
    *('model.backbone.stem_channels=4', 'model.backbone.init_cfg=None', 'Resize.scale=(64,64)'),
    *('train_cfg.max_epochs=2', 'train_dataloader.batch_size=8', 'log_level=ERROR'),
    *(f'{split}_dataloader.num_workers=0' for split in ('train', 'val', 'test')),
]


@pytest.fixture(scope='module')
def xrays(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp('xrays'), np.random.default_rng(0)
    for number in range(12):
        for name in (f'NORMAL/IM-{number:04}-0001', f'PNEUMONIA/person{number}_virus_1'):
            path = root / ('train' if number < 9 else 'test') / f'{name}.png'
            write_png(path, rng.integers(0, 256, (40, 50), np.uint8))
    return root


@pytest.mark.parametrize('network', NETWORKS)
@pytest.mark.parametrize(('data', 'classes'), [('oct', 4), ('pneumonia', 2), ('glaucoma', 2)])
def test_every_recipe_is_the_papers(network, data, classes):
    cfg = load_config(f'grm/{network}_{data}')
    assert cfg.model.head.num_classes == cfg.data_preprocessor.num_classes == classes
    if data == 'oct':
        device = 'cpu' if network == 'resnet50' else 'meta'  # ResNet reads a tensor as it builds.
        with DefaultScope.overwrite_default_scope('mmpretrain'), torch.device(device):
            assert MODELS.build(cfg.model).eval()(torch.zeros(1, 3, 96, 96)).shape == (1, classes)
    optimizer = dict(type='AdamW', lr=1e-4) if network == 'vit' else dict(type='Adadelta', lr=1.0)
    assert cfg.optim_wrapper.optimizer == optimizer
    assert cfg.custom_hooks == [dict(type='GuidedRandomMaskHook')]
    assert cfg.val_dataloader.dataset.data_root == f'data/{data}'


@pytest.mark.parametrize(
    ('data', 'name', 'patient'),
    [
        ('pneumonia', 'person12_bacteria_47.jpeg', 'person12_bacteria'),
        ('pneumonia', 'NORMAL2-IM-0587-0001-0002.jpeg', 'NORMAL2-IM-0587'),
        ('pneumonia', 'BACTERIA-1135262-0001.jpeg', 'BACTERIA-1135262'),
        ('oct', 'CNV-1016042-13.jpeg', '1016042'),
    ],
)
def test_the_patterns_find_the_patient(data, name, patient):
    pattern = load_config(f'grm/vit_{data}').val_dataloader.dataset.patient_pattern
    assert re.search(pattern, name)[0] == patient


@pytest.fixture(autouse=True)
def skip_the_survey_of_the_machine(monkeypatch):
    monkeypatch.setattr(Runner, '_log_env', lambda *args: None)


def manual():
    return (ROOT / 'docs/grm.md').read_text()


def test_the_manuals_options_give_four_different_methods(tmp_path, xrays):
    rows = re.findall(r'^\| (GRM|Plain|Cutout|Mixup) \| (?:none|`(.+)`) \|$', manual(), re.M)
    heads = set()
    for method, words in rows:
        options = parse_options(
            [*TINY, 'train_cfg.max_epochs=1', 'CheckpointHook.interval=-1', *words.split()]
        )
        runner = train(
            load_config('grm/resnet50_pneumonia', xrays, None, tmp_path / method, options)
        )
        assert ('train/masked_share' in runner.message_hub.log_scalars) == (method == 'GRM')
        heads.add(runner.model.head.fc.weight[0].sum().item())
    assert len(heads) == 4


def test_the_manuals_commands_parse():
    text = ''.join(re.findall(r'```bash\n(.*?)```', manual(), re.S)).replace('\\\n', '')
    commands = [shlex.split(line)[1:] for line in text.splitlines() if line.startswith('focus ')]
    assert len(commands) == 3
    for words in commands:
        if config := getattr(args := build_parser().parse_args(words), 'config', None):
            load_config(config, cfg_options=parse_options(args.cfg_options))


def test_a_recipe_keeps_its_best_epoch_and_cam_reads_it(tmp_path, xrays):
    train(load_config('grm/resnet50_pneumonia', xrays, None, tmp_path, parse_options(TINY)))
    (best,) = tmp_path.glob('best_scores_selection_*.pth')
    assert main(['cam', str(best), '--images', str(xrays), '--out', str(tmp_path / 'cam')]) == 0
    assert len(list((tmp_path / 'cam/maps').rglob('*.png'))) == 24
    assert len(Lineage.of_maps(tmp_path / 'cam/maps').label_digests) == 16


def test_timm_weights_load_from_a_file_or_are_refused(tmp_path):
    weights = timm.create_model('test_vit').state_dict()
    save_file(weights, tmp_path / 'vit.safetensors')

    def initialised(name):
        init_cfg = dict(type='Pretrained', checkpoint=str(tmp_path / 'vit.safetensors'))
        network = MODELS.build(dict(type='TimmNetwork', model_name=name, init_cfg=init_cfg))
        network.init_weights()
        return network.timm_model.state_dict()

    assert all(torch.equal(value, weights[name]) for name, value in initialised('test_vit').items())
    with pytest.raises(FocusError, match='does not fit'):
        initialised('test_resnet')
    with pytest.raises(FocusError, match='timm has no network'):
        initialised('hf-hub:timm/test_vit')
