_base_ = ['_knee.py']

description = (
    'Did the gaze help, or only the centring? BYOL with Focus views, guided by a centred blob, '
    "the mean map, another image's map, or the image's own. With one template for all images, "
    'the last three are the same.'
)
arms = dict(
    searched=dict(config='byol_searched_knee'),
    **{
        control: dict(config='byol_focus_knee', options={'LoadGazeMap.control': control})
        for control in ('centre', 'mean', 'shuffled')
    },
    gaze=dict(config='byol_focus_knee'),
)
question = ('gaze', 'shuffled')
