# The frameworks' views for natural images, with the rotation that the paper gives every view.
# These are MoCo v2's; BYOL and SimCLR change a few numbers. They leave colour as it is.
_base_ = ['../pretrain_knee.py']

view = [
    dict(
        type='Rotate',
        magnitude_range=(0, 30),
        magnitude_std='inf',
        prob=1.0,
        pad_val=0,
        interpolation='bilinear',
    ),
    dict(type='RandomResizedCrop', scale=224, crop_ratio_range=(0.2, 1.0)),
    dict(type='RandomFlip', prob=0.5),
    dict(
        type='RandomApply',
        transforms=[dict(type='ColorJitter', brightness=0.4, contrast=0.4)],
        prob=0.8,
    ),
    dict(type='GaussianBlur', magnitude_range=(0.1, 2.0), magnitude_std='inf', prob=0.5),
]
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type='LoadMedicalImage', channels='auto', max_side=448),
            dict(type='MultiView', num_views=2, transforms=[view]),
            dict(type='PackInputs'),
        ]
    )
)
