# Make the data with `focus off-centre ... --out data/knee_off_centre`.
_base_ = ['_simclr_imagenet.py']

description = (
    'A constructed test, not clinical data: each knee lies off-centre on a larger canvas of bone '
    'patches, with its map moved along. SimCLR from ImageNet weights.'
)
data_root = 'data/knee_off_centre/images'
gaze_root = 'data/knee_off_centre/maps'
arms = dict(
    imagenet=dict(),
    default=dict(config='simclr_default_knee'),
    searched=dict(config='simclr_searched_knee'),
    **{
        control: dict(config='simclr_focus_knee', options={'LoadGazeMap.control': control})
        for control in ('centre', 'shuffled')
    },
    unguided=dict(config='simclr_focus_knee', options={'FocusViews.guided': False}),
    focus=dict(config='simclr_focus_knee'),
)
question = ('focus', 'unguided')
