# Gaze-guided views for any images. They keep the aspect ratio, and jitter any colour.
_base_ = ['../pretrain.py']

train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type='LoadMedicalImage', channels='auto', max_side=448),
            dict(type='LoadGazeMap', gaze_root='data/maps'),
            dict(
                type='FocusViews',
                scale=224,
                keep_ratio=True,
                saturation=0.2,
                hue=0.02,
                crop=dict(max_zoom=2.0, keep=0.8),
                cutout=dict(keep=0.9, prob=1.0),  # sides of 32 to 112 px at this scale
                mask=dict(ratio=0.8, prob=0.5),
            ),
            dict(type='PackInputs'),
        ]
    )
)
