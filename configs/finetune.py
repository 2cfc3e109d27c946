# A classifier for any labelled images. The classes, the channels and the kind of label come from
# the data. `--backbone` takes other weights: a checkpoint, or hf://timm/NAME.
_base_ = ['_base_/runtime.py']

model = dict(
    type='ImageClassifier',
    backbone=dict(
        type='ResNet',
        depth=50,
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet50.tv_in1k'),
    ),
    neck=dict(type='GlobalAveragePooling'),
    head=dict(
        type='LinearClsHead',
        num_classes='auto',
        in_channels=2048,
        loss=dict(type='CrossEntropyLoss'),
    ),
)
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)

load = dict(type='LoadMedicalImage', channels='auto', max_side=448)
pad = dict(type='Pad', pad_to_square=True)  # so that resizing keeps the aspect ratio
train_pipeline = [
    load,
    pad,
    dict(
        type='Rotate',
        magnitude_range=(0, 15),
        magnitude_std='inf',
        prob=1.0,
        pad_val=0,
        interpolation='bilinear',
    ),
    dict(
        type='RandomResizedCrop',
        scale=224,
        crop_ratio_range=(0.6, 1.0),
        aspect_ratio_range=(1.0, 1.0),
    ),
    dict(type='RandomFlip', prob=0.5),  # set prob=0 where a class depends on the side
    dict(type='ColorJitter', brightness=0.3, contrast=0.3, saturation=0.2, hue=0.02),
    dict(type='PackInputs'),
]
test_pipeline = [
    load,
    pad,
    dict(type='Resize', scale=(224, 224), interpolation='area'),
    dict(type='PackInputs'),
]

loader = dict(
    batch_size=32, num_workers=8, persistent_workers=True, collate_fn=dict(type='default_collate')
)
dataset = dict(type='MedicalImageDataset', data_root='data/images')
train_dataloader = dict(
    **loader,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(**dataset, split='train', pipeline=train_pipeline),
)
val_dataloader = dict(
    **loader,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(**dataset, split='val', pipeline=test_pipeline),
)
test_dataloader = dict(
    val_dataloader, dataset=dict(**dataset, split='test', pipeline=test_pipeline)
)
del load, pad, loader, dataset

val_evaluator = [dict(type='DiagnosticMetric')]
test_evaluator = val_evaluator
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=30, val_interval=1)
val_cfg = dict()
test_cfg = dict()

optim_wrapper = dict(
    type='AutoAmpOptimWrapper', optimizer=dict(type='AdamW', lr=3e-4, weight_decay=0.05)
)
auto_scale_lr = dict(enable=False, base_batch_size=32)
param_scheduler = dict(type='WarmupCosineLR', warmup=0.05, by_epoch=False)
default_hooks = dict(checkpoint=dict(interval=10, save_best='scores/selection', rule='greater'))
