# GazePooling on knees, in three epochs on a CPU. The network sees only the band of the joint,
# which halves the cost at full resolution.
_base_ = ['gaze_pooling_vit.py']

load = dict(type='LoadMedicalImage', channels='auto', max_side=448)
band = dict(type='CenterCrop', crop_size=(224, 126))
train_pipeline = [
    load,
    dict(type='LoadGazeMap', gaze_root='data/knee_joint.png', allow_missing=True),
    dict(
        type='RandomResizedCrop',
        scale=224,
        crop_ratio_range=(0.8, 1.0),
        aspect_ratio_range=(0.9, 1.1),
    ),
    band,
    dict(type='RandomFlip', prob=0.5),
    dict(type='ColorJitter', brightness=0.2, contrast=0.2),
    dict(type='PackInputsWithGaze'),
]
test_pipeline = [
    load,
    dict(type='Resize', scale=(224, 224), interpolation='area'),
    band,
    dict(type='PackInputs'),
]
train_dataloader = dict(batch_size=16, dataset=dict(data_root='data/knee', pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(data_root='data/knee', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(data_root='data/knee', pipeline=test_pipeline))
del load, band

train_cfg = dict(max_epochs=3)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))
