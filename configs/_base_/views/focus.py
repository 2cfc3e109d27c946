# The paper's gaze-guided views.
_base_ = ['../pretrain_knee.py']

train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type='LoadMedicalImage', channels=1, max_side=448),
            dict(type='LoadGazeMap', gaze_root='data/knee_gaze'),
            dict(
                type='FocusViews',
                scale=224,
                crop=dict(max_zoom=2.0, keep=0.8),
                cutout=dict(size=(32, 112), keep=0.9, prob=1.0),
                mask=dict(ratio=0.8, prob=0.5),
            ),
            dict(type='PackInputs'),
        ]
    )
)
