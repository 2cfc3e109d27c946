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
                cutout=dict(keep=0.9, prob=1.0),  # sides of 32 to 112 px at this scale
                # keep=0 is the paper's rule: hide 80% of the pixels even where that hides gaze.
                mask=dict(ratio=0.8, prob=0.5, keep=0),
            ),
            dict(type='PackInputs'),
        ]
    )
)
