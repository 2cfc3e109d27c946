"""For each repair, the smallest use that crashes without it. Prints the errors as JSON."""

import inspect
import json
import sys
from importlib.util import find_spec
from pathlib import Path

if sys.argv[1] == 'plugin':
    import focus_plugin  # noqa: F401

import mmcv
import mmpretrain
import numpy as np
import torch
from mmengine.config import Config
from mmengine.logging import HistoryBuffer
from mmengine.optim import AmpOptimWrapper
from mmengine.runner import CheckpointLoader, Runner
from mmpretrain.datasets import ColorJitter
from mmpretrain.evaluation import Accuracy
from mmpretrain.models import AlexNet
from mmpretrain.models.utils import SelfSupDataPreprocessor


def external_configs():
    Path('a.py').write_text("_base_ = ['focus_plugin::byol_focus_knee.py']")
    Config.fromfile('a.py', import_custom_modules=False)


def external_configs_without_pkg_resources():
    if find_spec('pkg_resources') and sys.argv[1] == 'upstream':
        raise LookupError('pkg_resources is installed, so this environment cannot tell')
    Path('b.py').write_text("_base_ = ['mmpretrain::resnet/resnet18_8xb32_in1k.py']")
    Config.fromfile('b.py')


def config_bom():
    Path('c.py').write_text('a = 1', encoding='utf-8-sig')
    Config.fromfile('c.py')


def injected_scope():
    collate = dict(type='default_collate', _scope_='mmpretrain')
    next(iter(Runner.build_dataloader(dict(dataset=[1], sampler=[0], collate_fn=collate))))


def checkpoint_loading():
    torch.save({'message_hub': HistoryBuffer([1.0], [1])}, 'a.pth')
    CheckpointLoader.load_checkpoint('a.pth')


def cpu_amp():
    AmpOptimWrapper(optimizer=torch.optim.SGD([torch.ones(1)], lr=1))


def hue():
    if np.__version__ < '2' and sys.argv[1] == 'upstream':
        raise LookupError('NumPy 1 is installed, so this environment cannot tell')
    mmcv.adjust_hue(np.zeros((2, 2, 3), np.uint8), -0.1)


def multimodal():
    """transformers is no dependency, so this reads the import that its version 5 breaks."""
    source = Path(inspect.getfile(mmpretrain)).parent / 'models/multimodal/blip/language_model.py'
    imports = source.read_text().partition('from transformers.modeling_utils import')[2][:300]
    if 'apply_chunking_to_forward' in imports and sys.argv[1] == 'upstream':
        raise ImportError('apply_chunking_to_forward')


def high_bit_depth():
    ColorJitter(brightness=0.4)({'img': np.zeros((2, 2, 1), np.uint16)})


def selfsup_batches():
    preprocessor = SelfSupDataPreprocessor(mean=[0] * 3, std=[1] * 3, to_rgb=True)
    preprocessor({'inputs': [torch.zeros(2, 1, 4, 4)], 'data_samples': None})


def flatten_view():
    AlexNet(num_classes=2)(torch.zeros(2, 3, 224, 224).to(memory_format=torch.channels_last))


def top_k():
    result = dict(pred_score=torch.tensor([0.2, 0.8]), gt_label=torch.tensor([1]))
    Accuracy(topk=(1, 5)).compute_metrics([result])


errors = {}
for name, use in list(globals().items()):
    if inspect.isfunction(use) and use.__module__ == '__main__':
        try:
            use()
        except Exception as error:
            errors[name] = f'{type(error).__name__}: {error}'
Path('errors.json').write_text(json.dumps(errors))
