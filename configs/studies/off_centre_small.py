# Make the data with:
# focus off-centre ... --canvas 1.5 --size 256 --out data/knee_off_centre_small
_base_ = ['_small.py']

description = (
    'A constructed test, not clinical data, at a size that a CPU can run: each knee lies '
    'off-centre on a canvas of bone patches. SimCLR with ResNet-18 at 128 px, for three epochs '
    'from ImageNet weights, with the first two stages frozen.'
)
data_root = 'data/knee_off_centre_small/images'
gaze_root = 'data/knee_off_centre_small/maps'
size = 128

_focus = {'FocusViews.scale': 128, 'FocusViews.cutout.size': (18, 64)}
arms = dict(
    searched=dict(options={'FocusViews.scale': 128, 'FocusViews.cutout.size': (27, 27)}),
    default=dict(options={'RandomResizedCrop.scale': 128}),
    **{arm: dict(options=_focus) for arm in ('focus', 'centre', 'unguided')},
)
question = ('focus', 'unguided')
