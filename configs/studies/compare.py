# Does guidance help on my data? docs/tutorial.md explains the arms and the report.
description = (
    'Frozen features are pooled by their plain mean and, where there are maps, by a learnt map. '
    'That comparison is fixed beforehand. Controls test whether any map would have done as well.'
)
weights = 'hf://timm/vit_small_patch14_dinov2.lvd142m'
size = 224
layers = ['auto']  # for every frozen arm alike, whatever the weights
seeds = [0]
subsets = 3
fractions = [0.1, 1.0]
keep_best = True

# The arms of --full train a ResNet-18 at 128 px, which a CPU does in minutes.
_trained = dict(weights='imagenet', backbone='resnet18', layers=None)
finetune_fractions = [1.0]
finetune_options = {
    'ResNet.depth': 18,
    'model.head.in_channels': 512,
    'RandomResizedCrop.scale': 128,
    'Resize.scale': (128, 128),
    'train_cfg.max_epochs': 20,
}
options = {
    'ResNet.depth': 18,
    'ResNet.frozen_stages': 2,
    'model.neck.in_channels': 512,
    'model.neck.hid_channels': 512,
    'model.head.temperature': 0.2,
    'FocusViews.scale': 128,
    'LoadGazeMap.allow_missing': True,
    'train_dataloader.batch_size': 32,
    'train_cfg.max_epochs': 10,
    'optim_wrapper': dict(
        _delete_=True,
        type='AutoAmpOptimWrapper',
        optimizer=dict(type='AdamW', lr=5e-4, weight_decay=0.05),
    ),
    'auto_scale_lr.enable': False,
    'default_hooks.knn': None,
}
_finetuned = dict(**_trained, protocols=['finetune'], needs=['full'])
_pretrained = dict(**_trained, config='simclr_focus', size=128, needs=['full', 'maps'])
_control = dict(pool='gaze', needs=['maps', 'map folder'])

arms = dict(
    plain=dict(title='plain pooling'),
    guided=dict(title='guided pooling', pool='gaze', needs=['maps']),
    mean_map=dict(title='the mean map', control='mean', **_control),
    shuffled=dict(title='shuffled maps', control='shuffled', **_control),
    centre=dict(title='a centred blob', control='centre', pool='gaze', needs=['maps', 'template']),
    finetune=dict(title='fine-tuning', finetune='finetune', **_finetuned),
    grm=dict(title='fine-tuning with Guided Random Mask', finetune='finetune_grm', **_finetuned),
    unguided_views=dict(
        title='pre-training on unguided views', options={'FocusViews.guided': False}, **_pretrained
    ),
    focus_views=dict(title='pre-training on Focus views', **_pretrained),
)
compare = [
    *[('guided', other) for other in ('plain', 'mean_map', 'shuffled', 'centre')],
    ('grm', 'finetune'),
    ('focus_views', 'unguided_views'),
]
