_base_ = ['_simclr_imagenet.py']

description = (
    'When does guidance help? SimCLR from ImageNet weights on the knees as they are, with the '
    "paper's three kinds of views, milder guided views, and a centred blob as the control."
)
fractions = [0.1, 1.0]
subsets = 3
finetune_fractions = [1.0]
finetune_options = {'train_cfg.max_epochs': 15}

_mild = {'FocusViews.crop.max_zoom': 1.3, 'FocusViews.cutout.size': (32, 64)}
_unmasked = {**_mild, 'FocusViews.mask': None}
_focus = 'simclr_focus_knee'
arms = dict(
    searched=dict(config='simclr_searched_knee'),
    mild=dict(config=_focus, options=_unmasked, protocols=['probe', 'finetune']),
    focus=dict(config=_focus),
    default=dict(config='simclr_default_knee'),
    mild_upright=dict(config=_focus, options={**_unmasked, 'FocusViews.degrees': 10}),
    mild_soft=dict(config=_focus, options={**_mild, 'FocusViews.mask.soft': True}),
    mild_centre=dict(config=_focus, options={**_unmasked, 'LoadGazeMap.control': 'centre'}),
    mild_unguided=dict(config=_focus, options={**_unmasked, 'FocusViews.guided': False}),
    imagenet=dict(protocols=['probe', 'finetune']),
    mild_grm=dict(
        pretrained='mild',
        protocols=['finetune'],
        finetune_options={'custom_hooks': [dict(type='GuidedRandomMaskHook')]},
    ),
)
question = ('mild', 'mild_unguided')
