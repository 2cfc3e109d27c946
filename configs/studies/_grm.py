# Both tables of Hu et al. 2022, for one data set: GRM against plain training, cutout and mixup.
description = 'Four networks, each trained plainly, with cutout, with mixup and with GRM.'
protocols = ['finetune']
fractions = [1.0]
seeds = [0, 1, 2]

_networks = ['inception_v3', 'resnet50', 'densenet121', 'vit']
_off = {'GuidedRandomMaskHook.prob': 0}
_methods = dict(
    plain=_off,
    cutout={**_off, 'Cutout.prob': 1},
    mixup={**_off, 'model.train_cfg.augments': dict(type='Mixup', alpha=0.2)},
    grm={},
)
compare = [
    (f'{network}_grm', f'{network}_{method}')
    for network in _networks
    for method in ('plain', 'cutout', 'mixup')
]
