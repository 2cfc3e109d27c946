_base_ = ['_small.py']

description = (
    'The guidance study at a size that a CPU can run: SimCLR with ResNet-18 at 96 px, for three '
    'epochs from ImageNet weights, with the first two stages frozen.'
)
size = 96

_focus = {'FocusViews.scale': 96, 'FocusViews.cutout.size': (14, 48)}
_mild = {
    'FocusViews.scale': 96,
    'FocusViews.crop.max_zoom': 1.3,
    'FocusViews.cutout.size': (14, 27),
    'FocusViews.mask': None,
}
arms = dict(
    searched=dict(options={'FocusViews.scale': 96, 'FocusViews.cutout.size': (21, 21)}),
    default=dict(options={'RandomResizedCrop.scale': 96}),
    **{arm: dict(options=_focus) for arm in ('focus', 'centre', 'unguided')},
    mild=dict(config='simclr_focus_knee', options=_mild),
    mild_unguided=dict(config='simclr_focus_knee', options={**_mild, 'FocusViews.guided': False}),
)
question = ('focus', 'unguided')
