"""Tiny configs and checkpoints for the tests of probes, studies and exports."""

import torch

from focus_plugin.apis.train import load_config
from tests import tiny

SHORT = {'train_cfg.max_epochs': 1, 'train_dataloader.batch_size': 10}
PRETRAIN = tiny.options('simclr_focus_knee') | SHORT
FINETUNE = tiny.options('finetune_knee') | SHORT


def in_this_process(runs, jobs):
    """Stands for `run_locally`, whose workers would each import torch again."""
    for run in runs:
        run.perform()
        yield run


def save_untrained(path, name, options, **meta):
    """A checkpoint as training writes it, with random weights and BatchNorm statistics."""
    from mmengine.registry import init_default_scope
    from mmpretrain.registry import MODELS

    init_default_scope('mmpretrain')
    config = load_config(name, cfg_options=options)
    torch.manual_seed(0)
    model = MODELS.build({**config.model, 'data_preprocessor': config.data_preprocessor}).eval()
    for key, tensor in model.state_dict().items():
        if key.endswith(('running_var', 'bn2.weight')):
            tensor.uniform_(0.5, 1.5)
    torch.save(dict(state_dict=model.state_dict(), meta=dict(cfg=config.pretty_text, **meta)), path)
    return model
