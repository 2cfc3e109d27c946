# The paper's best views without gaze, from its sweeps of zoom and cutout.
_base_ = ['../pretrain_knee.py']

train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type='LoadMedicalImage', channels='auto', max_side=448),
            dict(
                type='FocusViews',
                scale=224,
                guided=False,
                crop=dict(min_zoom=1.2, max_zoom=1.2),
                cutout=dict(size=(48, 48), prob=1.0),
                mask=None,
            ),
            dict(type='PackInputs'),
        ]
    )
)
